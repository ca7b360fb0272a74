//! Decides whether a Pod that runs once, such as a Job's or a Helm hook's, really runs.

use std::sync::atomic::Ordering;

use futures::future::try_join_all;

use super::mirror::insist;
use super::pod::Pod;
use crate::Result;
use crate::cluster::local::sandbox;
use crate::kube::object::{Object, containers, has_token};
use crate::kube::rbac::{self, Rights, account_user};

/// Only a Pod that may write to the API can change what is judged. One that cannot be run leaves a note of the cause.
pub(super) async fn runs(pod: &Pod) -> bool {
    if !pod.node.runs_jobs.load(Ordering::Relaxed) || !has_token(&pod.first) || !may_write(pod).await {
        return false;
    }
    let Err(cause) = get_ready(pod).await else { return true };
    // It names no Job, whose names often differ in each case.
    let note = format!("A Job or hook that may write to the API was only simulated: {cause}");
    pod.node.notes.lock().insert(note);
    false
}

/// Asks the server, since a hook's role is made just before its Pod.
async fn may_write(pod: &Pod) -> bool {
    let version = format!("{}/v1", rbac::GROUP);
    let objects = insist(|| try_join_all(rbac::KINDS.map(|kind| pod.node.api.list(&version, kind, None)))).await;
    let user = account_user(pod.first.namespace().unwrap_or_default(), pod.first.text("/spec/serviceAccountName"));
    Rights::of(&[user], &objects.concat()).may_write()
}

async fn get_ready(pod: &Pod) -> Result<()> {
    let node = &pod.node;
    try_join_all(containers(&pod.first).map(|container| node.tools.images().of_container(container))).await?;
    // With `run:` for every controller, nothing has checked this yet.
    node.sandbox_check.get_or_init(|| sandbox::check(&node.tools)).await.clone()?;
    node.agent().await.map(drop)
}
