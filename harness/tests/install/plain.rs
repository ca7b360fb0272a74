//! Manifests, kustomize and commands on a real control plane.

use futures::FutureExt;
use orphanproof_harness::Error;
use orphanproof_harness::cluster::Provider::{Existing, Local};
use orphanproof_harness::install::Direction::{Rollback, Upgrade};
use orphanproof_harness::kube::api::Propagation::Background;
use orphanproof_harness::kube::object::Object;
use serde_json::json;

use crate::bench::{Bench, kept, printing};
use crate::project::{Project, annotated, config_map, crd, deployment, object, prepared, widget, with};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live run; ci/nightly runs it"]
async fn manifests_install_in_any_order_switch_with_pruning_and_come_back() {
    let project = Project::new();
    let namespace = object("v1", "Namespace", "system");
    let manager = with(deployment("manager"), json!({"metadata": {"namespace": "system"}}));
    let certificate = object("cert-manager.io/v1", "Certificate", "serving");
    let versioned = |version| annotated(crd("Widget"), "version", version);
    let common = [widget("built-in"), certificate.clone(), manager.clone(), namespace];
    let (only_old, only_new) = (config_map("old", ""), config_map("new", ""));
    project.objects("old.yaml", [&common[..], &[only_old.clone(), versioned("1")]].concat());
    let added = [only_new.clone(), versioned("2"), crd("Gadget")];
    project.objects("new/all.yaml", [&common[..], &added].concat());
    project.write("new/kustomization.yaml", "resources: [all.yaml]");
    let release = |step: &str, line| {
        let operator = format!("install: [{step}], controllers: [{{{}}}]", printing(line));
        project.config(&operator, "")
    };
    let config = release("{manifests: old.yaml}", "old-runs");
    let old = prepared(&config, Local).await.unwrap();
    let new = prepared(&release("{kustomize: new}", "new-runs"), Local).await.unwrap();
    let bench = Bench::start().await;
    let mut installer = bench.installer(&config).await;
    let version = async || bench.live("", &crd("Widget")).await["metadata"]["annotations"].take();

    let controllers = installer.install(&old).await.unwrap();
    let workload = &controllers[0].workload;
    assert_eq!(*workload, manager.reference());
    let accounts = bench.api.list("v1", "ServiceAccount", None).await.unwrap();
    assert!(accounts.is_empty(), "the controller manager was started");
    for made in [&widget("built-in"), &certificate, &only_old] {
        assert!(!bench.is_deleted("default", made).await, "{made}");
    }
    bench.cluster.wake_collector().await.unwrap();
    bench.await_log(workload, "old-runs").await;

    installer.switch(&new, Upgrade, true).await.unwrap();
    bench.await_log(workload, "new-runs").await;
    assert!(bench.is_deleted("default", &only_old).await);
    assert_eq!(version().await, json!({"version": "2"}));

    installer.switch(&old, Rollback, false).await.unwrap();
    assert!(bench.is_deleted("default", &only_new).await);
    assert!(!bench.is_deleted("", &crd("Gadget")).await);
    assert_eq!(version().await, json!({"version": "2"}));
    let left = [
        "certificates.cert-manager.io",
        "clusterissuers.cert-manager.io",
        "gadgets.example.com",
        "issuers.cert-manager.io",
    ];
    let left = left.map(|name| format!("CustomResourceDefinition {name}"));
    assert_eq!(kept(&installer), left);

    let first = bench.live("system", &manager).await;
    installer.uninstall().await.unwrap();
    assert!(bench.is_deleted("system", &manager).await);
    assert!(bench.is_deleted("", &crd("Widget")).await);
    installer.install(&old).await.unwrap();
    assert!(!bench.is_deleted("default", &widget("built-in")).await);
    let second = bench.live("system", &manager).await;
    assert!(!second.is_null() && second.uid() != first.uid());

    installer.purge().await.unwrap();
    assert!(bench.is_deleted("", &crd("Gadget")).await);
    assert!(bench.is_deleted("system", &manager).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn commands_prerequisites_and_a_controller_with_no_workload() {
    let project = Project::new();
    project.objects("helper.yaml", [deployment("helper"), crd("Gadget")]);
    project.objects("all.yaml", [deployment("manager"), crd("Widget")]);
    let commands = "{install: kubectl apply -f all.yaml, uninstall: kubectl delete -f all.yaml}";
    let run = format!("controllers: [{{{}}}]", printing("it-runs"));
    let operator = format!("install: [{{command: {commands}}}], {run}");
    let config = project.config(&operator, "prerequisites: [{manifests: helper.yaml}]");
    let bench = Bench::start().await;
    let mut installer = bench.installer(&config).await;

    installer.install_prerequisites().await.unwrap();
    let helper = bench.live("default", &deployment("helper")).await;
    assert_eq!(helper["status"]["availableReplicas"], 1);

    let by_command = prepared(&config, Local).await.unwrap();
    let found = installer.install(&by_command).await.unwrap();
    assert_eq!(found[0].workload.to_string(), "Deployment default/manager");
    bench.await_log(&found[0].workload, "it-runs").await;
    installer.uninstall().await.unwrap();
    assert!(bench.is_deleted("default", &deployment("manager")).await);

    let one_way = format!("install: [{{command: {{install: [sh, -c, ':']}}}}], {run}");
    let bare = prepared(&project.config(&one_way, ""), Local).await.unwrap();
    let hosted = installer.install(&bare).await.unwrap();
    assert!(hosted[0].standalone);
    bench.await_log(&hosted[0].workload, "it-runs").await;
    assert!(kept(&installer).contains(&"Namespace orphanproof-system".into()));

    let failing = one_way.replace("':'", "'echo no luck >&2; exit 1'");
    let failing = prepared(&project.config(&failing, ""), Local).await.unwrap();
    let failure = installer.install(&failing).await.unwrap_err();
    assert!(matches!(&failure, Error::Environment(m) if m.ends_with("no luck")), "{failure}");

    installer.remove_prerequisites().await.unwrap();
    assert!(bench.is_deleted("default", &deployment("helper")).await);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live run; ci/nightly runs it"]
async fn bad_objects_and_other_peoples_objects_are_refused() {
    let project = Project::new();
    let bench = Bench::start().await.shared();
    let config = || project.config("install: [{manifests: [m.yaml, d.yaml]}]", "");
    project.objects("d.yaml", [deployment("manager")]);
    let secret = |data| with(object("v1", "Secret", "s"), json!({"stringData": {"pin": data}}));
    let elsewhere = json!({"metadata": {"namespace": "absent"}});
    let theirs = with(config_map("theirs", "a"), json!({"metadata": {"namespace": "default"}}));
    bench.api.create(&theirs).await.unwrap();
    for (bad, cause) in [
        (config_map("Bad Name", ""), "is invalid"),
        (with(config_map("a", ""), json!({"dat": {}})), ".dat"),
        (with(config_map("a", ""), elsewhere), "absent"),
        (secret(json!(987_654_321)), "pin"),
        (object("other.example/v1", "Thing", "a"), "`prerequisites`"),
        (config_map("theirs", "b"), "leave `install` out"),
    ] {
        project.objects("m.yaml", [bad]);
        let release = prepared(&config(), Existing).await.unwrap();
        let mut installer = bench.installer(&config()).await;
        let refusal = project.refusal(installer.install(&release).await);
        assert!(refusal.starts_with("m.yaml:2: ") && refusal.contains(cause), "{refusal}");
        assert!(!refusal.contains("87654321"), "{refusal}");
        installer.purge().await.unwrap();
    }
    assert_eq!(bench.live("default", &theirs).await["data"]["value"], "a");

    let namespace = object("v1", "Namespace", "shared");
    bench.api.create(&namespace).await.unwrap();
    let twice = json!({"spec": {"template": {"spec": {"containers": [{
        "name": "a", "image": "a", "env": [{"name": "A", "value": "1"}, {"name": "A", "value": "2"}],
    }]}}}});
    project.objects("m.yaml", [namespace.clone(), with(deployment("second"), twice)]);
    let release = prepared(&config(), Existing).await.unwrap();
    let mut installer = bench.installer(&config()).await;
    // Callers may move an installer to a task of its own.
    let task = tokio::spawn(async move {
        installer.install_prerequisites().await?;
        installer.install(&release).await?;
        let controllers = installer.switch(&release, Upgrade, true).await?;
        installer.uninstall().await?;
        installer.purge().await.map(|()| controllers)
    });
    assert_eq!(task.await.unwrap().unwrap().len(), 2);
    assert!(!bench.is_deleted("", &namespace).await);
    assert!(bench.is_deleted("default", &deployment("second")).await);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live run; ci/nightly runs it"]
async fn a_resource_waits_for_its_webhook() {
    let project = Project::new();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/validate", silent.local_addr().unwrap());
    let kind = "ValidatingWebhookConfiguration";
    let webhook = with(
        object("admissionregistration.k8s.io/v1", kind, "widgets"),
        json!({"webhooks": [{
            "name": "widgets.example.com", "sideEffects": "None", "timeoutSeconds": 1,
            "admissionReviewVersions": ["v1"], "clientConfig": {"url": url},
            "rules": [{
                "apiGroups": ["example.com"], "apiVersions": ["v1"],
                "resources": ["widgets"], "operations": ["CREATE"],
            }],
        }]}),
    );
    project.objects("all.yaml", [widget("built-in"), deployment("manager")]);
    let config = project.config("install: [{manifests: all.yaml}]", "");
    let release = prepared(&config, Existing).await.unwrap();
    let bench = Bench::start().await.shared();
    bench.api.create(&webhook).await.unwrap();
    bench.api.create(&crd("Widget")).await.unwrap();
    let probe = with(widget("probe"), json!({"metadata": {"namespace": "default"}}));
    while !(bench.api.create(&probe).await).is_err_and(|e| e.message.contains("calling webhook")) {
        bench.api.delete(&probe.reference(), Background).await.unwrap();
    }

    // The listener never answers. Each call that it sees is one attempt of the installer.
    silent.set_nonblocking(true).unwrap();
    while silent.accept().is_ok() {}
    let listener = tokio::net::TcpListener::from_std(silent).unwrap();
    let lift = async {
        for _ in 0..3 {
            drop(listener.accept().await.unwrap());
        }
        bench.api.delete(&webhook.reference(), Background).await.unwrap();
    };
    let mut installer = bench.installer(&config).await;
    tokio::try_join!(installer.install(&release), lift.map(Ok)).unwrap();
    assert!(!bench.is_deleted("default", &widget("built-in")).await);
}
