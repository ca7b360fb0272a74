//! kind's controller manager, moved from kubelet to the node's systemd so that it restarts at once.
//!
//! kubelet delays each restart of a container more than the last, up to five minutes. A changed
//! manifest avoids that, but is slow too, and puts a new Pod in the journal every time.

use std::time::Duration;

use crate::cluster::engine::nodes::Nodes;
use crate::{Context, Result};

/// The static Pod mounts its files at their paths on the node, so its command line holds there.
/// As the only copy, it need not wait for a Lease.
const TAKE_OVER: &str = r#"
set -euo pipefail
name=kube-controller-manager
until pid=$(pidof -s $name); do sleep 0.1; done
mapfile -d '' -s 1 flags <"/proc/$pid/cmdline"
cp "/proc/$pid/exe" /usr/local/bin/$name
rm /etc/kubernetes/manifests/$name.yaml
while [ -e "/proc/$pid" ]; do sleep 0.1; done
{
    echo '#!/bin/bash'
    printf '%q ' exec /usr/local/bin/$name "${flags[@]}" --leader-elect=false
} >/usr/local/bin/start-$name
cat >/etc/systemd/system/$name.service <<UNIT
[Unit]
StartLimitIntervalSec=300
StartLimitBurst=5
[Service]
ExecStart=/bin/bash /usr/local/bin/start-$name
Restart=always
TimeoutStopSec=1
[Install]
WantedBy=multi-user.target
UNIT
systemctl enable --now $name
"#;

/// Only crashes count towards the start limit.
const RESTART: &str = "systemctl reset-failed kube-controller-manager && \
                       systemctl restart kube-controller-manager";

/// Looks twice, since the unit passes through `failed` when a restart has to kill it.
const AWAIT_FAILURE: &str = r#"
failed() { sleep 2; systemctl is-failed -q kube-controller-manager; }
until failed && failed; do :; done
journalctl -u kube-controller-manager -n 15 -o cat
"#;

/// Takes the controller manager over on `node`, and reports its failure as a breakdown.
pub(super) async fn take_over(nodes: &mut Nodes, node: &str) -> Result<()> {
    let take_over = ["exec", node, "bash", "-c", TAKE_OVER];
    nodes.engine.ask(&take_over).await.context("cannot take over kind's controller manager")?;
    nodes.manager_restart = Some(RESTART);
    let (engine, node) = (nodes.engine.clone(), node.to_owned());
    nodes.watch(async move {
        let watch = ["exec", &node, "bash", "-c", AWAIT_FAILURE];
        match engine.ask_within(Duration::MAX, &watch).await {
            Ok(log) => format!("kube-controller-manager keeps exiting\n{log}"),
            // The node has stopped, and its own watcher says more.
            Err(_) => std::future::pending().await,
        }
    });
    Ok(())
}
