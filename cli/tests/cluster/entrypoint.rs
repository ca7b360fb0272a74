//! Whole runs on controllers that are started with `entrypoint`.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use orphanproof_fixtures::{Project, Switch};
use orphanproof_harness::cluster::ClusterOptions;
use orphanproof_harness::progress::Progress;
use orphanproof_harness::tools::{Tool, Tools};
use rstest::rstest;
use serde_json::json;

use crate::{Desk, PROGRAM, Ran, edit, of_scenarios, with_home};

const CONTROLLER: &str = "deploy/3-controller.yaml";
const ARGS: &str = "          args: ";

/// The reference operator, behind a shell script. `keys` are further keys of its controller.
fn behind_a_script(switches: &[Switch], script: &str, keys: &[&str]) -> Desk {
    let timeouts = Some("{cleanup: 8s}".into());
    let desk = Desk::with(Project { switches: switches.to_vec(), timeouts, ..Project::default() });
    desk.write("start.sh", format!("{script}\nexec '{PROGRAM}' \"$@\"\n"));
    let config = desk.read("orphanproof.yaml");
    let run = config.lines().find(|line| line.trim_start().starts_with("run:")).unwrap();
    // A path that the configuration names stays in sight, even below /tmp.
    let program = format!("env: {}", json!({"PROGRAM": PROGRAM}));
    let keys = [&["entrypoint: [bash, start.sh]", &program], keys].concat();
    edit(&desk, "orphanproof.yaml", run, &format!("      {}", keys.join("\n      ")));
    desk
}

/// The rest of each line that a workload's script began with `saw `. Its files go with it, so it reports in its log.
fn seen_by(desk: &Desk, workload: &str) -> Vec<String> {
    let log = desk.read(&format!("orphanproof-out/logs/widget-system_{workload}.log"));
    log.lines().filter_map(|line| line.strip_prefix("saw ")).map(str::to_owned).collect()
}

fn seen(desk: &Desk) -> Vec<String> {
    seen_by(desk, "widget-controller")
}

async fn bubblewrap() -> Command {
    let tools = Tools::new(&ClusterOptions::default(), Progress::default()).unwrap();
    Command::new(tools.path(Tool::Bubblewrap).await.unwrap())
}

/// Whether any process has this word in its command line.
fn is_running(word: &str) -> bool {
    let lines = std::fs::read_dir("/proc").unwrap().flatten().map(|entry| std::fs::read(entry.path().join("cmdline")));
    lines.flatten().any(|line| String::from_utf8_lossy(&line).contains(word))
}

#[rstest]
#[case::pod("pod", "refused reached", &[])]
#[ignore = "live run; ci/nightly runs it"]
#[case::host_with_a_mount_in_the_project("host", "reached", &["--tmpfs", "mounted"])]
#[tokio::test]
async fn a_process_gets_what_its_pod_would_and_leaves_nothing(
    #[case] network: &str,
    #[case] connections: &str,
    #[case] mounted: &[&str],
) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    let (daemon, mount) = (format!("86400.{port}"), format!("/etc/widget-{port}"));
    // The agent binds port 443 for the API server's Service, with the same rights as the program.
    let service = if network == "pod" { "$(dial kubernetes.default.svc/443)" } else { "" };
    let script = format!(
        "dial() {{ if (: <>/dev/tcp/$1); then echo reached; else echo refused; fi; }}
         echo saw variables $FROM_POD ${{KUBERNETES_SERVICE_HOST:+server}} $PASSED $PLANTED $KUBECONFIG
         echo saw connections $(dial 127.0.0.1/{port}) {service}
         echo saw files $(cat /var/run/secrets/kubernetes.io/serviceaccount/namespace) $(ls {mount})
         echo saw home $(cd; find . -type f | sort) $(tool)
         echo saw state $(cat state ~/state /tmp/state)
         echo saw wrote $(echo it | tee state ~/state /tmp/state src/main.go && rm src/notes && cat state && ls src)
         setsid sleep {daemon} &"
    );
    let keys = [&format!("network: {network}"), "passEnv: [PASSED]", "build: [sh, -c, 'echo made $PLANTED']"];
    let desk = behind_a_script(&[], &script, &keys);
    let container = format!(
        "          env: [{{name: FROM_POD, value: given}}]\n          volumeMounts: [{{name: about, mountPath: {mount}}}]\n{ARGS}"
    );
    edit(&desk, CONTROLLER, ARGS, &container);
    let volume = "{name: about, downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}}";
    edit(&desk, CONTROLLER, "      containers:", &format!("      volumes: [{volume}]\n      containers:"));
    let users = ["src/notes", "src/main.go", "home/notes", "home/.docker/config.json", "home/.local/share/login"];
    users.iter().for_each(|file| desk.write(file, "the user's"));
    desk.write("home/.local/lib/answer", "works");
    desk.write("home/.local/bin/tool", "#!/bin/sh\ncat ~/.local/lib/answer");
    std::fs::set_permissions(desk.path("home/.local/bin/tool"), PermissionsExt::from_mode(0o755)).unwrap();

    // As a user other than root, whoever runs the test.
    let mut command = bubblewrap().await;
    command.args(["--unshare-user", "--uid", "4242", "--gid", "4242", "--dev-bind", "/", "/"]);
    command.args(mounted.iter().map(|word| if word.starts_with('-') { word.into() } else { desk.path(word) }));
    command.args([PROGRAM, "run", "--scenario", "controller-down"]).current_dir(desk.path("."));
    let search_path = format!("{}:/usr/bin:/bin", desk.path("home/.local/bin").display());
    command.envs([("PATH", &*search_path), ("PLANTED", "outside"), ("PASSED", "passed")]).env_remove("GITHUB_ACTIONS");
    Ran::of(with_home(&mut command, &desk)).exits(0);

    let each_start = [
        "variables given server passed",
        &format!("connections {connections}"),
        "files widget-system name",
        "home ./.local/bin/tool ./.local/lib/answer works",
        "state",
        "wrote it it main.go",
    ];
    // Once for each plain lifecycle, and twice in the case of the outage.
    assert_eq!(seen(&desk), each_start.repeat(4));
    assert!(users.iter().all(|file| desk.read(file) == "the user's"));
    assert!(!desk.path("state").exists() && !desk.path("home/state").exists());
    assert!(!Path::new(&mount).exists() && !is_running(&daemon));
    assert!(desk.read("orphanproof-out/logs/build_output.log").ends_with("made outside\n"));
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn replicas_on_two_clusters_bind_one_port_and_are_killed_and_stopped_like_pods() {
    // The server holds the port for as long as the container lives.
    let script = "echo saw $(hostname); python3 -m http.server 8081 2>/dev/null &";
    let desk = behind_a_script(&[Switch::LeaderElection], script, &[]);
    edit(&desk, CONTROLLER, "replicas: 1", "replicas: 2");
    edit(&desk, CONTROLLER, ARGS, &format!("          readinessProbe: {{httpGet: {{port: 8081}}}}\n{ARGS}"));
    desk.write("orphanproof.yaml", desk.read("orphanproof.yaml") + "resilience: {maxPoints: 2}\n");
    let ran = desk.run("run --jobs 2 --scenario controller-down --scenario crash --scenario api-errors").exits(0);
    assert!(!ran.out.contains("of 2 clusters"), "{}", ran.out);
    assert!(!desk.read("orphanproof-out/report.json").contains("replica-not-run"));
    assert!(seen(&desk).len() >= 4);
    let report = desk.json("orphanproof-out/report.json");
    assert_eq!(of_scenarios(&report, "cases").iter().filter(|case| case["faultFired"] == true).count(), 4);
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_process_reaches_anothers_service_by_name_and_gets_its_grace_period() {
    let script = "until python3 -c 'import urllib.request as u; u.urlopen(\"http://helper.widget-system.svc\")'
                  do sleep 0.2; done 2>/dev/null";
    let desk = behind_a_script(&[], script, &[]);
    // The outer shell ends at the signal, before the inner one has shut down.
    desk.write("helper.sh", "(trap 'sleep 0.5; echo saw done; exit' TERM; python3 -m http.server 8080 & wait); :");
    let (metadata, labels) = (json!({"name": "helper", "namespace": "widget-system"}), json!({"app": "helper"}));
    let template =
        json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "helper"}]}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    desk.write(
        "deploy/4-helper.json",
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}),
    );
    let spec = json!({"selector": labels, "ports": [{"port": 80, "targetPort": 8080}]});
    desk.write(
        "deploy/5-service.json",
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}),
    );
    let helper = "  controllers:\n    - {deployment: widget-system/helper, entrypoint: bash helper.sh}\n";
    edit(&desk, "orphanproof.yaml", "  controllers:\n", helper);
    desk.run("run --scenario controller-down").exits(0);
    assert_eq!(seen_by(&desk, "helper").first().unwrap(), "done");
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_rolling_upgrade_never_starts_the_new_program_from_the_old_template() {
    let timeouts = Some("{cleanup: 8s}".into());
    let desk = Desk::with(Project { previous: vec![Vec::new()], timeouts, ..Project::default() });
    let script =
        format!("echo saw $1 $TEMPLATE; shift; (sleep 2; python3 -m http.server 8081) & exec '{PROGRAM}' \"$@\"");
    desk.write("start.sh", script);
    for (folder, release) in [("deploy", "new"), ("v0.1.0", "old")] {
        let config = desk.read("orphanproof.yaml");
        let run = config.lines().find(|line| line.trim_start().starts_with("run:")).unwrap().trim_start();
        let margin = config.lines().find_map(|line| line.strip_suffix(run)).unwrap();
        let keys = format!("entrypoint: [bash, start.sh, {release}]\n{margin}env: {}", json!({"PROGRAM": PROGRAM}));
        desk.write("orphanproof.yaml", config.replacen(run, &keys, 1));
        let file = format!("{folder}/3-controller.yaml");
        edit(&desk, &file, "Recreate", "RollingUpdate");
        let container = format!(
            "env: [{{name: TEMPLATE, value: {release}}}]\n          readinessProbe: {{tcpSocket: {{port: 8081}}}}"
        );
        edit(&desk, &file, ARGS, &format!("          {container}\n{ARGS}"));
    }
    desk.run("run --case upgrade/widget/0-1-0-live").exits(0);
    assert_eq!(BTreeSet::from_iter(seen(&desk)), ["new new", "old old"].map(String::from).into());
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_claim_keeps_its_files_across_pods_and_a_working_folder_in_an_empty_dir_does_not() {
    let desk = behind_a_script(
        &[],
        "echo start >>count; echo $(wc -l <count) $(ls /creds) >>/data/log; echo saw $(cat /data/log)",
        &[],
    );
    let mounts =
        "[{name: data, mountPath: /data}, {name: work, mountPath: /work-folder}, {name: creds, mountPath: /creds}]";
    edit(
        &desk,
        CONTROLLER,
        ARGS,
        &format!("          workingDir: /work-folder\n          volumeMounts: {mounts}\n{ARGS}"),
    );
    let volumes = "      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}, {name: work, emptyDir: {}}, \
                   {name: creds, secret: {secretName: absent, optional: true}}]\n      \
                   initContainers: [{name: render, image: render}]\n      containers:";
    edit(&desk, CONTROLLER, "      containers:", volumes);
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let metadata = json!({"name": "data", "namespace": "widget-system"});
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec});
    desk.write("deploy/2-claim.json", claim);
    desk.run("run --scenario controller-down --jobs 1").exits(0);
    assert_eq!(seen(&desk), ["1", "1 1", "1 1 1", "1 1 1 1"]);
    assert!(desk.read("orphanproof-out/report.json").contains("init-container-skipped"));
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_pod_whose_readiness_probe_fails_never_starts() {
    let desk = behind_a_script(&[], "python3 -m http.server 8081 2>/dev/null &", &[]);
    edit(
        &desk,
        CONTROLLER,
        ARGS,
        &format!("          readinessProbe: {{httpGet: {{port: 8081, path: /readyz}}}}\n{ARGS}"),
    );
    edit(&desk, "orphanproof.yaml", "cleanup: 8s", "startup: 15s");
    desk.run("run").exits(3).says("the readiness probe on port 8081 fails: GET /readyz: 404");
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_controller_that_cannot_start_is_told_once_with_the_key_that_mends_it() {
    let desk = behind_a_script(&[], "echo 'no matches for kind \"Gateway\"'; exit 1", &[]);
    let ran = desk.run("run").exits(3);
    let count = |text| (ran.out.clone() + &ran.err).matches(text).count();
    assert_eq!((count("did not start"), count("`standIns.kinds`")), (1, 1), "{ran:#?}");
}

#[test]
fn a_failed_build_is_a_mistake_of_the_configuration() {
    let desk = behind_a_script(&[], "", &["build: [sh, -c, 'echo main.go:3: undefined; exit 1']"]);
    desk.run("run").exits(2).says("`build` failed").says("main.go:3: undefined");
}

#[tokio::test]
async fn blocked_user_namespaces_are_named_with_their_remedy_and_nothing_runs() {
    let desk = behind_a_script(&[], "", &["build: touch ran"]);
    let blocked = async |subcommand| {
        let mut command = bubblewrap().await;
        command.args(["--unshare-user", "--disable-userns", "--dev-bind", "/", "/", PROGRAM, subcommand]);
        Ran::of(command.current_dir(desk.path(".")))
    };
    blocked("run").await.exits(3).says("needs user namespaces").says("apparmor_restrict_unprivileged_userns=0");
    blocked("doctor").await.exits(0).says("blocked").says("apparmor_restrict_unprivileged_userns=0");
    assert!(!desk.path("ran").exists());
}
