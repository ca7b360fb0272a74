//! Finds a release's controllers in the cluster, once its steps have run.

use serde_json::Value;

use super::controllers::{self, Setting};
use super::step::{self, Step};
use super::{Installer, Prepared, ResolvedController, Site};
use crate::kube::api::Propagation;
use crate::kube::object::{Object, ObjectRef, RUN_LABEL};
use crate::suggest::nearest;
use crate::{Error, Result};

fn find<'a>(workloads: &'a [Value], wanted: &ObjectRef) -> Option<&'a Value> {
    (workloads.iter()).find(|workload| workload.reference() == *wanted)
}

impl Installer {
    /// `before` is the cluster's workloads from before the steps.
    pub(super) async fn adopt_controllers(
        &mut self,
        prepared: &Prepared,
        before: &[Value],
    ) -> Result<Vec<ResolvedController>> {
        let mut patience = self.site.patience();
        let opaque = prepared.steps.iter().any(Step::is_opaque);
        let (controllers, after) = loop {
            let after = self.site.workloads().await?;
            match self.find_controllers(prepared, before, &after) {
                Ok(controllers) => break (controllers, after),
                // A command may only ask for the workload, as one that subscribes in OLM does.
                Err(error) if opaque && self.site.cluster.node().is_none() => {
                    patience.bear(error.to_string()).await?;
                }
                Err(error) => return Err(error),
            }
        };
        self.site.set_processes(&controllers);
        let former = std::mem::replace(&mut self.controllers, controllers.clone());
        for old in former.iter().filter(|old| old.standalone) {
            if !controllers.iter().any(|new| new.workload == old.workload) {
                (self.site.api.delete(&old.workload, Propagation::Background)).await?;
            }
        }
        let mut replaced = std::collections::BTreeSet::new();
        for controller in controllers.iter().filter(|c| c.process.is_some()) {
            if controller.standalone {
                self.site.host(&mut self.operator, controller).await?;
            }
            let Some(live) = find(&after, &controller.workload) else {
                continue;
            };
            // A Pod keeps the process that it began with, and only a new template brings new Pods.
            let kept_pods = find(before, &controller.workload)
                .is_some_and(|old| old["spec"]["replicas"] != 0 && old["spec"]["template"] == live["spec"]["template"]);
            let found_late = !prepared.controllers.contains(controller);
            let changed = !former.contains(controller);
            if (found_late || (kept_pods && changed)) && replaced.insert(&controller.workload) {
                self.site.replace_pods(live).await?;
            }
        }
        Ok(controllers)
    }

    fn find_controllers(
        &self,
        prepared: &Prepared,
        before: &[Value],
        after: &[Value],
    ) -> Result<Vec<ResolvedController>> {
        let mut controllers = if prepared.steps.iter().any(Step::is_opaque) {
            let setting = Setting {
                release: &prepared.release,
                provider: prepared.provider,
                dir: self.config.dir_of(&prepared.release),
                complete: true,
                others: &[],
            };
            let installed = (after.iter()).filter(|w| self.is_installed(w, prepared, before));
            controllers::resolve(&setting, &installed.collect::<Vec<_>>())?
        } else {
            prepared.controllers.clone()
        };
        // A command among the prerequisites may have made the workload.
        for controller in &mut controllers {
            let is_ours = |workload: &Value| !workload["metadata"]["labels"][RUN_LABEL].is_null();
            controller.standalone &= find(after, &controller.workload).is_none_or(is_ours);
        }
        let missing = |c: &&ResolvedController| !c.standalone && find(after, &c.workload).is_none();
        let Some(ResolvedController { workload, .. }) = controllers.iter().find(missing) else {
            return Ok(controllers);
        };
        let others: Vec<_> = after.iter().map(|w| w.reference().to_string()).collect();
        let hint =
            nearest(&workload.to_string(), others.iter().map(|o| &**o)).map(|meant| format!("; did you mean {meant}?"));
        let hint = hint.unwrap_or_default();
        Err(Error::Input(format!("the cluster has no {workload}{hint}")))
    }

    /// Whether a workload belongs to the install, rather than to a sample or to someone else.
    fn is_installed(&self, workload: &Value, prepared: &Prepared, before: &[Value]) -> bool {
        let reference = workload.reference();
        if workload.is_terminating() || step::is_hook(workload) || !workload["metadata"]["labels"][RUN_LABEL].is_null()
        {
            return false;
        }
        let mut listed = prepared.release.controllers.iter();
        let known = listed.any(|c| c.workload.as_ref() == Some(&reference))
            || self.controllers.iter().any(|c| c.workload == reference)
            || find(&prepared.objects, &reference).is_some();
        let mut samples = self.config.samples.iter().chain(&prepared.release.samples);
        let operand = samples.any(|sample| {
            let mut owners = workload.owner_references().iter();
            owners.any(|owner| owner.kind() == sample.owner.object.kind())
        });
        let is_new = !before.iter().any(|old| old.uid() == workload.uid());
        known || (is_new && !operand)
    }
}

impl Site {
    pub(super) async fn workloads(&self) -> Result<Vec<Value>> {
        let mut workloads = self.api.list("apps/v1", "Deployment", None).await?;
        workloads.extend(self.api.list("apps/v1", "StatefulSet", None).await?);
        Ok(workloads)
    }

    pub(super) fn set_processes(&self, controllers: &[ResolvedController]) {
        if let Some(node) = self.cluster.node() {
            node.set_programs(controllers.iter().filter_map(|controller| controller.process.clone()).collect());
        }
    }

    async fn replace_pods(&self, workload: &Value) -> Result<()> {
        let Some(labels) = workload["spec"]["template"]["metadata"]["labels"].as_object() else {
            return Ok(());
        };
        for pod in self.api.list("v1", "Pod", workload.namespace()).await? {
            let own = &pod["metadata"]["labels"];
            if labels.iter().all(|(key, value)| own[key] == *value) {
                (self.api.delete(&pod.reference(), Propagation::Background)).await?;
            }
        }
        Ok(())
    }
}
