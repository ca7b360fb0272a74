//! The UIDs of what a run creates on a shared cluster, kept in that cluster so that they outlive a kill.
//!
//! The run's label cannot tell what is the run's, since people and operators copy labels.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::kube::api::{Api, ApiResult};
use crate::kube::note;
use crate::kube::object::{Object, ObjectRef, RUN_LABEL};

/// The key of the [`note`]s that hold the pages. Their label is the id of the run.
pub(crate) const KEY: &str = "orphanproof.dev/inventory";
/// A page is written whole twice for each object, so it is kept small.
const PAGE_SIZE: usize = 200;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Page {
    run: String,
    uids: BTreeSet<String>,
    /// The objects whose creation has had no answer yet. A kill at that moment loses the UID.
    creating: BTreeSet<ObjectRef>,
}

impl Page {
    /// Whether the run has created this object.
    pub fn lists(&self, object: &Value) -> bool {
        self.uids.contains(object.uid())
            || (object["metadata"]["labels"][RUN_LABEL] == self.run
                && self.creating.iter().any(|name| name.same_place(&object.reference())))
    }
}

/// Whether the object holds a page. It names owners, and is no part of any case.
pub(crate) fn is_page(object: &Value) -> bool {
    object["metadata"]["labels"][KEY].is_string()
}

pub(super) struct Inventory {
    run: String,
    pages: Mutex<Vec<Page>>,
}

impl Inventory {
    pub fn new(run: &str) -> Self {
        Self { run: run.to_owned(), pages: Mutex::default() }
    }

    /// Whether the object is one that the run makes for itself.
    pub fn is_for(&self, object: &Value) -> bool {
        object["metadata"]["labels"][RUN_LABEL] == self.run
    }

    pub async fn has(&self, uid: &str) -> bool {
        self.pages.lock().await.iter().any(|page| page.uids.contains(uid))
    }

    /// Notes the object's name before `creation` is sent, and its UID afterwards.
    pub async fn record(
        &self,
        api: &Api,
        name: ObjectRef,
        creation: impl Future<Output = ApiResult<Value>>,
    ) -> ApiResult<Value> {
        let index = {
            let mut pages = self.pages.lock().await;
            if pages.last().is_none_or(|page| page.uids.len() >= PAGE_SIZE) {
                pages.push(Page { run: self.run.clone(), ..Page::default() });
            }
            pages.len() - 1
        };
        self.write(api, index, |page| _ = page.creating.insert(name.clone())).await?;
        let created = creation.await;
        // After a server error or no answer, the object may be stored all the same.
        if created.as_ref().err().is_none_or(|error| error.code.is_some_and(|code| code < 500)) {
            let settle = |page: &mut Page| {
                page.creating.remove(&name);
                page.uids.extend(created.iter().map(|object| object.uid().to_owned()));
            };
            self.write(api, index, settle).await?;
        }
        created
    }

    async fn write(&self, api: &Api, index: usize, edit: impl FnOnce(&mut Page)) -> ApiResult<()> {
        // The lock is held until the answer, so that an older page cannot overwrite a newer one.
        let page = &mut self.pages.lock().await[index];
        edit(page);
        note::write(api, &format!("orphanproof-run-{}-{index}", self.run), KEY, &self.run, page).await
    }
}
