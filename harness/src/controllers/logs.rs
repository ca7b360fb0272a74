//! What the controllers and Jobs have printed.

use std::collections::BTreeMap;

use super::Controllers;
use crate::kube::api::escape;
use crate::kube::object::{Object, ObjectRef, workload_of};

const LOG_LIMIT: usize = 2 << 20;

impl Controllers {
    /// Copies the logs of real Pods. One that cannot be read is left out: logs decide nothing.
    pub async fn collect_logs(&mut self) {
        for pod in self.pods().iter().filter(|_| self.cluster.node().is_none()) {
            for container in pod.items("/status/containerStatuses") {
                let restarts = container["restartCount"].as_u64().unwrap_or_default();
                for run in restarts.saturating_sub(1)..=restarts {
                    let path = format!(
                        "/api/v1/namespaces/{}/pods/{}/log?container={}&previous={}&tailLines=5000&limitBytes={LOG_LIMIT}",
                        pod.namespace().unwrap_or_default(),
                        pod.name(),
                        escape(container.text("/name")),
                        run < restarts,
                    );
                    let key = format!(
                        "{} {}/{} #{run}",
                        pod.text("/metadata/creationTimestamp"),
                        pod.name(),
                        container.text("/name")
                    );
                    if let (Ok(text), Some(workload)) =
                        (self.api.request_text(http::Request::get(path), Vec::new()).await, workload_of(pod))
                    {
                        self.logs.entry(workload).or_default().insert(key, text);
                    }
                }
            }
        }
    }

    /// What each controller has printed so far, without colours and not yet redacted.
    pub async fn logs(&mut self) -> Vec<(ObjectRef, String)> {
        self.collect_logs().await;
        let text = |workload: &ObjectRef, parts: &BTreeMap<String, String>| match self.cluster.node() {
            Some(node) => node.log(workload),
            None => parts.iter().map(|(key, text)| format!("--- {key}\n{text}")).collect(),
        };
        let plain = |text: String| console::strip_ansi_codes(&text).into_owned();
        self.logs.iter().map(|(workload, parts)| (workload.clone(), plain(text(workload, parts)))).collect()
    }

    /// The same for each Job and hook that the simulated node has run.
    pub fn job_logs(&self) -> Vec<(ObjectRef, String)> {
        let Some(node) = self.cluster.node() else { return Vec::new() };
        node.jobs().into_iter().map(|job| (job.clone(), node.log(&job))).collect()
    }
}
