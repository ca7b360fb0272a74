//! The reference operator with stand-ins.

use super::Desk;

const STAND_INS: &str = "\
standIns:
  kinds: [{apiVersion: example.com/v1, kind: ClusterRoute, scope: Cluster}]
  updates:
    - {kind: ClusterRoute, status: {conditions: [{type: Programmed}]}}
    - {kind: Pod, name: '*-server-*', setLabels: {role: primary}}
    - {kind: Secret, setLabels: {seen: 'yes'}}
";

impl Desk {
    /// Stubs the CRD of ClusterRoute, and updates the operator's, Kubernetes' and the user's objects.
    pub fn use_stand_ins(&self) {
        let crds = self.read("deploy/1-crds.yaml");
        let kept: Vec<_> = crds.split("---\n").filter(|crd| !crd.contains("ClusterRoute")).collect();
        self.write("deploy/1-crds.yaml", kept.join("---\n"));
        self.write("orphanproof.yaml", self.read("orphanproof.yaml") + STAND_INS);
    }

    /// Checks that the report lists all of that as simulated, and that it caused no finding.
    #[track_caller]
    pub fn assert_stand_ins_were_harmless(&self) {
        let report = self.json("orphanproof-out/report.json");
        let simulated = report["runs"][0]["simulated"].as_array().unwrap();
        for (what, kind) in [
            ("stub-crd", "CustomResourceDefinition"),
            ("status-set", "ClusterRoute"),
            ("labels-set", "Pod"),
            ("labels-set", "Secret"),
        ] {
            assert!(simulated.iter().any(|it| it["what"] == what && it["object"]["kind"] == kind), "no {what} {kind}");
        }
        for scenario in report["scenarios"].as_array().unwrap() {
            assert_eq!(scenario["findings"], serde_json::json!([]));
        }
    }
}
