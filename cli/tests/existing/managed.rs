//! What stands between a user and a managed cluster: its policies, and proxies.

use std::net::{TcpListener, TcpStream};

use orphanproof_fixtures::Project;
use orphanproof_harness::kube::object::Object;
use rstest::rstest;
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::desk::Ran;
use crate::site::{Install, Site, eventually};

/// Denies what GKE Autopilot denies: writes to `kube-system`, and webhooks for every resource.
async fn forbid_like_autopilot(site: &Site) {
    let expression = "request.resource.resource == 'configmaps' ? request.namespace != 'kube-system' \
        : !object.webhooks.exists(hook, hook.rules.exists(rule, '*' in rule.apiGroups))";
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"],
        "resources": ["configmaps", "validatingwebhookconfigurations"]});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]});
    let binding = json!({"policyName": "warden", "validationActions": ["Deny"]});
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
        let metadata = json!({"name": "warden"});
        let object =
            json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec});
        site.api.create(&object).await.unwrap();
    }
    let probe = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": "kube-system"}});
    eventually(async || site.api.create_dry(&probe).await.err()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live run; ci/nightly runs it"]
async fn a_cluster_with_autopilots_policies_runs_all_but_the_faults() {
    let site = Site::new(Project::default(), Install::ByTheRun).await;
    forbid_like_autopilot(&site).await;
    let before = site.listing().await;
    site.start("run --disposable --scenario delete,api-errors")
        .ended()
        .await
        .exits(3)
        .says("forbids the fault injector");
    let report = site.desk.json("orphanproof-out/report.json");
    let verdicts = report.items("/scenarios").iter().map(|scenario| scenario.text("/verdict"));
    assert_eq!(Vec::from_iter(verdicts), ["pass", "inconclusive"]);
    assert!(report["runs"][0]["notes"].to_string().contains("The cluster refused the fault injector"));
    site.assert_as_before(&before).await;
}

/// Starts a real proxy that wants a password, and logs each connection to `proxy.log`. Returns its URL.
async fn start_proxy(site: &Site, scheme: &str) -> (Vec<Child>, String) {
    let ports = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()).map(|it| it.local_addr().unwrap().port());
    let [port, tls_port] = ports;
    site.desk.write("proxy.conf", format!("Port {port}\nListen 127.0.0.1\nMaxClients 1000\nBasicAuth me hunter2\n"));
    let keys = site.kubeconfig().with_file_name("apiserver").display().to_string();
    let tls = format!("socat OPENSSL-LISTEN:{tls_port},bind=127.0.0.1,fork,verify=0,cert={keys}.crt,key={keys}.key");
    let lines = match scheme {
        "socks5" => vec![format!("microsocks -i 127.0.0.1 -p {port} -u me -P hunter2")],
        "https" => vec!["tinyproxy -d -c proxy.conf".to_owned(), format!("{tls} TCP:127.0.0.1:{port}")],
        _ => vec!["tinyproxy -d -c proxy.conf".to_owned()],
    };
    let mut children = Vec::new();
    for (line, port) in lines.iter().zip(ports) {
        let log = std::fs::File::options().create(true).append(true).open(site.desk.path("proxy.log")).unwrap();
        let words = shlex::split(line).unwrap();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(site.desk.path("")).stdout(log.try_clone().unwrap()).stderr(log);
        children.push(command.kill_on_drop(true).spawn().expect("ci/test-programs installs the proxies"));
        eventually(async || TcpStream::connect(("127.0.0.1", port)).ok()).await;
    }
    let port = ports[children.len() - 1];
    (children, format!("{scheme}://me:hunter2@127.0.0.1:{port}"))
}

#[rstest]
#[case::environment("http", false, "run --disposable --scenario delete")]
#[case::kubeconfig("http", true, "clean")]
#[case::tls("https", true, "clean")]
#[case::socks("socks5", true, "clean")]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "it needs the proxies of ci/test-programs; ci/nightly runs it"]
async fn a_cluster_is_reached_through_a_proxy(#[case] scheme: &str, #[case] in_kubeconfig: bool, #[case] line: &str) {
    let site = Site::new(Project { helm: true, ..Project::default() }, Install::ByTheRun).await;
    let (_proxies, url) = start_proxy(&site, scheme).await;
    let mut kubeconfig: Value = serde_json::from_slice(&std::fs::read(site.kubeconfig()).unwrap()).unwrap();
    let cluster = &mut kubeconfig["clusters"][0]["cluster"];
    let mut command =
        site.desk.command(&format!("{line} --cluster existing --kubeconfig proxied --context orphanproof"));
    if in_kubeconfig {
        cluster["proxy-url"] = url.into();
    } else {
        // The environment's proxy is not for loopback, and this is another name for this machine.
        cluster["server"] = cluster.text("/server").replace("127.0.0.1", "0.0.0.0").into();
        cluster["tls-server-name"] = "localhost".into();
        command.env("HTTPS_PROXY", url).env("NO_PROXY", "localhost,");
    }
    let server = cluster.text("/server").trim_start_matches("https://").to_owned();
    site.desk.write("proxied", kubeconfig);
    let ran = Ran::of(&mut command).exits(0);
    assert!(!(ran.out + &ran.err).contains("hunter2"));
    // Helm's few connections would not do: the recorder has one for each kind.
    let connections = site.desk.read("proxy.log").matches(&server).count();
    assert!(connections >= if line == "clean" { 1 } else { 50 }, "{connections} connections");
}
