//! Puts a rendered bundle on a cluster, and takes it off.

use serde_json::{Value, json};

use super::RenderedBundle;
use crate::install::Site;
use crate::install::ledger::Ledger;
use crate::kube::api::{ApiResult, absent_as_none};
use crate::kube::object::Object;
use crate::{Context, Result};

impl Site {
    /// A Namespace that exists is left as it is, since it may have labels for Pod security.
    pub(in crate::install) async fn make_namespace(&self, name: &str) -> Result<()> {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        if self.api.get(&namespace.reference()).await?.is_none() {
            self.api.create(&namespace).await.context(format_args!("cannot create the Namespace {name}"))?;
        }
        Ok(())
    }

    pub(in crate::install) async fn make_namespaces(&self, bundle: &RenderedBundle) -> Result<()> {
        for name in bundle.namespaces() {
            self.make_namespace(name).await?;
        }
        Ok(())
    }

    /// Writes as OLM v0 does. Published bundles have stray fields, which this drops and server-side apply would refuse.
    pub(in crate::install) async fn create_or_replace(&self, object: &Value) -> ApiResult<Value> {
        let Some(live) = self.api.get(&object.reference()).await? else { return self.api.create(object).await };
        let mut object = object.clone();
        object["metadata"]["resourceVersion"] = live.resource_version().into();
        self.api.replace(&object).await
    }

    pub(in crate::install) async fn uninstall_bundle(&self, ledger: &Ledger, bundle: &RenderedBundle) -> Result<()> {
        let mut outcome = Ok(());
        // A CRD that stays would otherwise call a conversion webhook that has gone.
        for crd in &bundle.converted {
            let patch = json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}});
            let patched = absent_as_none(self.api.merge(crd, "", &patch).await);
            outcome = outcome.and(patched.map(drop).context(format_args!("cannot change {crd}")));
        }
        let removed = Vec::from_iter(bundle.objects.iter().filter(|manifest| !bundle.keeps(manifest)));
        outcome.and(self.delete_all(ledger, &removed).await)
    }
}
