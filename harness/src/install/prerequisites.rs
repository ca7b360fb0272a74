//! Installs what the operator needs, and waits until it works.

use serde_json::{Value, json};

use super::prepare::Renderer;
use super::step::{self, Step};
use super::{Change, Installer, Site, stubs};
use crate::Result;
use crate::kube::api::Query;
use crate::kube::object::{Object, ObjectRef};

const ADMISSION: &str = "admissionregistration.k8s.io/v1";

/// The kinds whose objects take time to work.
const AWAITED: [(&str, &str); 6] = [
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("apiregistration.k8s.io/v1", "APIService"),
    (ADMISSION, "MutatingWebhookConfiguration"),
    (ADMISSION, "ValidatingWebhookConfiguration"),
];

impl Installer {
    /// Installs the prerequisites and the stub CRDs, and waits until their workloads and webhooks are up.
    pub async fn install_prerequisites(&mut self) -> Result<()> {
        let steps = Renderer::new(&self.site.shell, true).steps(&self.config.prerequisites).await?;
        // A stub waits for the prerequisites if it can, since a command among them may bring the real CRD.
        let (first, last) = stubs::stubs_of(&self.config.stand_ins.kinds)
            .into_iter()
            .partition(|stub| stubs::is_needed_by(stub, &steps));
        self.install_stubs(first).await?;
        self.take_prerequisite_steps(steps).await?;
        self.install_stubs(last).await
    }

    async fn take_prerequisite_steps(&mut self, steps: Vec<Step>) -> Result<()> {
        if steps.is_empty() {
            return Ok(());
        }
        let (site, ledger) = (&self.site, &mut self.prerequisites);
        site.progress.step("installing the prerequisites");
        let remedy = "leave it out of `prerequisites` to use the one that is installed";
        site.claim(ledger, &steps, remedy).await?;
        site.await_departures(ledger, &steps).await?;
        let before = site.awaited_objects().await?;
        site.stand_in_for_cert_manager(ledger, &steps).await?;
        for (index, step) in steps.iter().enumerate() {
            // Helm and commands do not try again when an earlier step's webhook is not up.
            if index > 0 && !matches!(step, Step::Objects(_)) {
                let mut made = site.made_since(&before, &steps).await?;
                made.retain(|object| object.api_version == ADMISSION);
                site.await_working(&made).await?;
            }
            site.take_step(ledger, &Change::fresh(&steps), index).await?;
        }
        site.seal_receipt(ledger).await?;
        let made = site.made_since(&before, &steps).await?;
        site.await_working(&made).await
    }

    /// Removes the prerequisites to the last object, without waiting.
    pub async fn remove_prerequisites(&mut self) -> Result<()> {
        self.site.purge(&mut self.prerequisites).await
    }
}

impl Site {
    async fn awaited_objects(&self) -> Result<Vec<ObjectRef>> {
        let mut found = Vec::new();
        for (api_version, kind) in AWAITED {
            let objects = self.api.list(api_version, kind, None).await?;
            found.extend(objects.iter().map(Object::reference));
        }
        Ok(found)
    }

    async fn made_since(&self, before: &[ObjectRef], steps: &[Step]) -> Result<Vec<ObjectRef>> {
        let all_are_ours = self.cluster.is_exclusive() || steps.iter().any(Step::is_opaque);
        let rendered = |object: &ObjectRef| {
            let mut all = steps.iter().flat_map(Step::objects);
            all.any(|manifest| manifest.object.reference() == *object)
        };
        let mut made = self.awaited_objects().await?;
        made.retain(|object| !before.contains(object) && (all_are_ours || rendered(object)));
        Ok(made)
    }

    pub(super) async fn await_working(&self, objects: &[ObjectRef]) -> Result<()> {
        let mut patience = self.patience();
        for object in objects {
            self.need_controllers().await?;
            while let Some(live) = self.api.get(object).await? {
                let Some(obstacle) = self.obstacle(&live).await else {
                    self.probe_webhooks(&live).await?;
                    break;
                };
                let message = format!("the prerequisite {object} {obstacle}");
                patience.bear(message).await?;
            }
        }
        Ok(())
    }

    async fn obstacle(&self, live: &Value) -> Option<String> {
        let count = |pointer| live.pointer(pointer).and_then(Value::as_u64).unwrap_or(0);
        let (ready, wanted) = match live.kind() {
            "Deployment" | "StatefulSet" => ("/status/availableReplicas", "/spec/replicas"),
            "DaemonSet" => ("/status/numberAvailable", "/status/desiredNumberScheduled"),
            // Nothing runs behind a prerequisite's Service on the local cluster.
            _ if self.cluster.node().is_some() => return None,
            "APIService" => {
                let available = (live.condition("Available")).is_some_and(|c| c["status"] == "True");
                return (!available).then(|| "is not available".into());
            }
            _ => return self.webhook_obstacle(live).await,
        };
        let (ready, wanted) = (count(ready), count(wanted));
        let seen = count("/status/observedGeneration") >= count("/metadata/generation");
        (!seen || ready < wanted).then(|| format!("has {ready} of {wanted} Pods available"))
    }

    async fn webhook_obstacle(&self, configuration: &Value) -> Option<String> {
        for webhook in configuration.items("/webhooks") {
            let service = &webhook["clientConfig"]["service"];
            if service.is_null() {
                continue;
            }
            if webhook.text("/clientConfig/caBundle").is_empty() {
                return Some("has no CA bundle".into());
            }
            let labels = &format!("kubernetes.io/service-name={}", service.text("/name"));
            let query = Query { namespace: Some(service.text("/namespace")), labels, ..Query::default() };
            let slices = self.api.select("discovery.k8s.io/v1", "EndpointSlice", query).await.unwrap_or_default();
            let mut endpoints = slices.iter().flat_map(|slice| slice.items("/endpoints"));
            if !endpoints.any(|endpoint| endpoint["conditions"]["ready"] != false) {
                return Some("has no ready Pod behind its Service".into());
            }
        }
        None
    }

    /// Offers each custom kind that the webhooks watch an empty object, as a dry run.
    async fn probe_webhooks(&self, configuration: &Value) -> Result<()> {
        let webhooks = configuration.items("/webhooks").iter();
        let rules = webhooks.flat_map(|webhook| webhook.items("/rules"));
        let groups: Vec<_> = rules.flat_map(|rule| rule.items("/apiGroups")).collect();
        if groups.is_empty() {
            return Ok(());
        }
        let crds = (self.api).list("apiextensions.k8s.io/v1", "CustomResourceDefinition", None);
        for crd in crds.await? {
            if groups.contains(&&crd["spec"]["group"])
                && let Some(version) = step::served_versions(&crd).first()
            {
                let probe = json!({
                    "apiVersion": version, "kind": crd["spec"]["names"]["kind"],
                    "metadata": {"name": "orphanproof-probe"},
                });
                self.await_admission(&probe).await?;
            }
        }
        Ok(())
    }
}
