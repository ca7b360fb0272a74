//! A cluster with real disks behind it: what a run leaves to their provisioner.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use orphanproof_fixtures::{Project, Switch};
use orphanproof_harness::kube::api::{Api, Propagation};
use orphanproof_harness::kube::object::Object;
use orphanproof_harness::teardown::force::edit_finalizers;
use rstest::rstest;
use serde_json::{Value, json};

use crate::desk::Ran;
use crate::site::{Install, Site};

const ON_VOLUMES: &str = "external-provisioner.volume.kubernetes.io/finalizer";
const ON_CLAIMS: &str = "disks.cloud.test/backup";

/// A controller that holds every claim and volume until it has released what is behind it.
#[derive(Default)]
struct Cloud {
    /// How long a release takes; `None` is for ever.
    delay: Option<Duration>,
    retains_volumes: bool,
    /// Whether the sample needs a claim too.
    serves_a_need: bool,
    /// The UIDs of what it has held, and of what it has let go.
    held: BTreeSet<String>,
    released: BTreeSet<String>,
    terminating_since: BTreeMap<String, Instant>,
}

impl Cloud {
    async fn reconcile(&mut self, site: &Site, object: &Value, finalizer: &str) {
        let (name, uid) = (object.reference(), object.uid().to_owned());
        if !object.is_terminating() && !self.held.contains(&uid) {
            if self.retains_volumes && object.kind() == "PersistentVolume" {
                site.api.merge(&name, "", &json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}})).await.unwrap();
            }
            edit_finalizers(&site.api, &name, |all| all.push(finalizer.to_owned())).await.unwrap();
            self.held.insert(uid);
        } else if object.is_terminating() && object.finalizers().contains(&finalizer) {
            let since = *self.terminating_since.entry(uid.clone()).or_insert_with(Instant::now);
            if self.delay.is_some_and(|delay| since.elapsed() > delay) {
                self.released.insert(uid);
                edit_finalizers(&site.api, &name, |all| all.retain(|it| it != finalizer)).await.unwrap();
            }
        }
    }

    /// Works while an operator that keeps its claim is judged in these scenarios.
    async fn beside_a_run(&mut self, scenarios: &str) -> (Site, Ran) {
        let project = Project { switches: vec![Switch::RetainsClaim], ..Project::default() };
        let site = Site::new(project, Install::Beforehand).await;
        if self.serves_a_need {
            let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "needed"},
                "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}});
            let needs = "samples/credentials.yaml";
            site.desk.write(needs, format!("{}---\n{claim}\n", site.desk.read(needs)));
        }
        let work = async {
            loop {
                for (kind, finalizer) in [("PersistentVolumeClaim", ON_CLAIMS), ("PersistentVolume", ON_VOLUMES)] {
                    for object in site.api.list("v1", kind, None).await.unwrap() {
                        self.reconcile(&site, &object, finalizer).await;
                    }
                }
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        let ran = tokio::select! {
            ran = site.start(&format!("run --disposable --scenario {scenarios}")).ended() => ran,
            never = work => never,
        };
        (site, ran)
    }
}

fn left_behind(site: &Site) -> Vec<String> {
    let report = site.desk.json("orphanproof-out/report.json");
    let notes = report.items("/runs/0/notes").iter().map(|note| note.text("").to_owned());
    notes.filter(|note| note.contains("was left behind")).collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live run; ci/nightly runs it"]
async fn the_provisioner_releases_every_disk_itself() {
    let mut cloud = Cloud { delay: Some(Duration::from_secs(2)), ..Cloud::default() };
    let (site, ran) = cloud.beside_a_run("delete,foreground").await;
    ran.exits(0);
    assert!(cloud.held.len() >= 4, "{:?}", cloud.held);
    assert_eq!(cloud.released, cloud.held);
    assert_eq!(left_behind(&site), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live run; ci/nightly runs it"]
async fn a_retained_volume_keeps_its_provisioners_finalizer_and_is_named() {
    let mut cloud =
        Cloud { delay: Some(Duration::ZERO), retains_volumes: true, serves_a_need: true, ..Cloud::default() };
    let (site, ran) = cloud.beside_a_run("delete,foreground").await;
    let volumes = site.api.list("v1", "PersistentVolume", None).await.unwrap();
    let claims = BTreeSet::from_iter(volumes.iter().map(|volume| volume.text("/spec/claimRef/name")));
    assert_eq!(claims, ["data-sample", "needed"].into());
    assert_eq!(left_behind(&site).len(), volumes.len(), "{:#?}", left_behind(&site));
    volumes.iter().fold(ran.exits(0), |ran, volume| {
        assert!(!volume.is_terminating() && volume.finalizers().contains(&ON_VOLUMES), "{volume}");
        ran.says(volume.name())
    });
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "it waits three minutes for a provisioner that never answers, so ci/nightly runs it"]
async fn a_finalizer_that_its_provisioner_never_removes_survives_the_run_and_is_named() {
    let (site, ran) = Cloud::default().beside_a_run("delete").await;
    ran.exits(3).says("the cluster is not as it was found");
    let claim = site.api.list("v1", "PersistentVolumeClaim", None).await.unwrap().pop().unwrap();
    assert_eq!(claim.finalizers(), [ON_CLAIMS]);
    let note = format!("{} was left behind: it is held by {ON_CLAIMS}", claim.reference());
    assert!(left_behind(&site).iter().any(|it| it.starts_with(&note)), "{:?}", left_behind(&site));
}

/// A part of the operator that keeps a volume for each Widget. It returns if somebody else creates or deletes one.
async fn keep_volumes(site: &Site) -> Value {
    const FINALIZER: &str = "example.com/disk";
    let api = Api::connect(site.kubeconfig(), "disks").await.unwrap();
    let (mut served, mut made) = (BTreeSet::new(), BTreeSet::new());
    let name_for = |widget: &Value| format!("disk-{}-{}", widget.text("/metadata/namespace"), widget.name());
    loop {
        let widgets = Vec::from_iter(site.widgets().await.into_iter().filter(|widget| !widget.is_terminating()));
        for volume in api.list("v1", "PersistentVolume", None).await.unwrap() {
            let is_held = volume.finalizers().contains(&FINALIZER);
            if !made.contains(volume.uid()) || (is_held && volume.is_terminating()) {
                return volume;
            }
            if is_held && !widgets.iter().any(|widget| name_for(widget) == volume.name()) {
                edit_finalizers(&api, &volume.reference(), |all| all.retain(|it| it != FINALIZER)).await.unwrap();
                api.delete(&volume.reference(), Propagation::Background).await.unwrap();
            }
        }
        for widget in widgets.iter().filter(|widget| served.insert(widget.uid().to_owned())) {
            let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume",
                "metadata": {"name": name_for(widget), "finalizers": [FINALIZER]},
                "spec": {"capacity": {"storage": "1Mi"}, "accessModes": ["ReadWriteOnce"],
                    "csi": {"driver": "disks.cloud.test", "volumeHandle": "the-users-disk"}}});
            made.insert(api.create(&volume).await.unwrap().uid().to_owned());
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

#[rstest]
#[case::deleted(&["delete-dependent", "already-gone"], "a volume is not deleted")]
#[case::planted(&["name-collision"], "a volume is not planted")]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "live run; ci/nightly runs it"]
async fn no_scenario_deletes_or_copies_the_operators_volume(#[case] scenarios: &[&str], #[case] reason: &str) {
    let site = Site::new(Project::default(), Install::Beforehand).await;
    let config = site.desk.read("orphanproof.yaml");
    site.desk.write("orphanproof.yaml", config.replacen("operator:\n", "operator:\n  fieldManagers: [disks]\n", 1));
    let cases = Vec::from_iter(scenarios.iter().map(|id| format!("--case {id}/widget/persistentvolume")));
    let ran = tokio::select! {
        ran = site.start(&format!("run --disposable {}", cases.join(" "))).ended() => ran,
        volume = keep_volumes(&site) => panic!("the run has created or deleted {volume}"),
    };
    let report = site.desk.json("orphanproof-out/report.json");
    let asked_for = report.items("/scenarios").iter().filter(|scenario| scenario["id"] != "delete");
    let cases = Vec::from_iter(asked_for.flat_map(|scenario| scenario.items("/cases")));
    assert_eq!(cases.len(), scenarios.len(), "{}\n{}", ran.out, ran.err);
    for case in cases {
        assert!(case["verdict"] == "skipped" && case.text("/reason").contains(reason), "{case}");
    }
}
