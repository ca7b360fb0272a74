//! Recognises in a controller's log why it cannot start, and says which key mends that.

/// How Go, Python, Java, Rust and Node say that a port is taken, in lower case.
pub(super) const PORT_TAKEN: [&str; 3] = ["address already in use", "address in use", "eaddrinuse"];

/// What the clients for Go, Python, Java and Rust print, in lower case, and the advice.
const CAUSES: [(&[&str], &str); 8] = [
    (
        &["error: cannot start ", ": cannot start /"],
        "Its program is missing, or cannot be run. Name the command that makes it under `build`.",
    ),
    (
        &[
            "not running in-cluster",
            "unable to load in-cluster configuration",
            "kubernetes_service_host",
            "service host/port is not set",
            "/var/run/secrets/kubernetes.io/serviceaccount",
        ],
        "It expects to run in a cluster. Use `entrypoint:` in place of `run:`, which gives it the ServiceAccount's \
         files and KUBERNETES_SERVICE_HOST.",
    ),
    (
        &["no matches for kind", "if kind is a crd", "the server could not find the requested resource"],
        "It needs a kind that the cluster does not serve. Install that CRD under `prerequisites`, or declare the kind \
         under `standIns.kinds`.",
    ),
    (
        &PORT_TAKEN,
        "A port that it binds is in use. With `entrypoint:` and `network: pod` it has ports of its own; otherwise give \
         it $(ORPHANPROOF_PORT_1).",
    ),
    (
        &["can't make overlay mount"],
        "The file system of the configuration's folder takes no overlay. Move the project to a local disk, or use `run:`.",
    ),
    (
        &["no module named", "cannot find module", "rustup could not", "locate credentials", "default credentials"],
        "It has an empty home, and few of your variables. Name those that it needs under `passEnv`. An `entrypoint` \
         also sees each file or folder that they, or those under `env`, name.",
    ),
    (
        &["no such file or directory", "filenotfound", "nosuchfileexception", "enoent"],
        "A file that it reads is missing. With `entrypoint:` the container's volumes are at their real paths. For a \
         file of the image or of your home, point it to your copy with `env` or an argument. For one that an init container writes, \
         leave `entrypoint:` out, so that the images run.",
    ),
    (
        &["network is unreachable", "no such host", "name resolution", "unknownhostexception", "dial tcp: lookup"],
        "It dials something outside the cluster, which its own network does not reach. For a local database or an \
         emulator, set `network: host`.",
    ),
];

/// A stack trace may follow the cause.
const LINES_SEARCHED: usize = 100;

/// The advice for the last line of `log` that shows a usual cause.
pub fn advice(log: &str) -> Option<&'static str> {
    log.lines().rev().take(LINES_SEARCHED).map(str::to_lowercase).find_map(|line| {
        let mut causes = CAUSES.iter();
        causes.find(|(signs, _)| signs.iter().any(|sign| line.contains(sign))).map(|(_, advice)| *advice)
    })
}

#[cfg(test)]
mod tests {
    #[rstest::rstest]
    #[case("unable to find leader election namespace: not running in-cluster, please specify it", "in place of `run:`")]
    #[case("open /var/run/secrets/kubernetes.io/serviceaccount/token: no such file or directory", "in place of `run:`")]
    #[case("FileNotFoundError: [Errno 2] No such file or directory: '/etc/demo/config'", "real paths")]
    #[case("listen tcp :8081: bind: address already in use", "`network: pod`")]
    #[case("open a: no such file or directory\nno matches for kind \"Gateway\" in version \"v1\"", "`standIns.kinds`")]
    #[case("dial tcp 10.0.0.1:5432: connect: network is unreachable", "`network: host`")]
    #[case("error: cannot start ./bin/manager: No such file or directory (os error 2)", "`build`")]
    #[case("ModuleNotFoundError: No module named 'kopf'", "`passEnv`")]
    fn a_usual_cause_names_its_key(#[case] log: &str, #[case] key: &str) {
        assert!(super::advice(log).unwrap().contains(key));
    }

    #[test]
    fn another_cause_gets_no_advice() {
        assert_eq!(super::advice("panic: index out of range"), None);
    }
}
