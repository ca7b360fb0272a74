//! The three programs of the control plane, and their flags.
//!
//! They start in the cluster's private folder, so flags name files relative to it.

use std::path::{Path, PathBuf};

use tokio::process::Command;

use super::log::{Log, Logged};
use super::ports::Port;
use super::space;
use crate::Result;
use crate::cluster::AUDIT_POLICY;
use crate::os::machine;
use crate::os::process::last_lines;
use crate::os::write::write_private;
use crate::tools::{Tool, reported_version};

pub(super) const AUDIT_LOG: &str = "audit.log";
pub(super) const TUNNEL_SOCKET: &str = "tunnel.sock";

const ETCD_FLAGS: &[&str] = &[
    "--data-dir=etcd",
    "--unsafe-no-fsync",
    // A lone member still waits out an election before it serves.
    "--heartbeat-interval=40",
    "--election-timeout=200",
    "--enable-grpc-gateway=false",
    "--logger=zap",
    "--log-level=error",
    "--cert-file=etcd.crt",
    "--key-file=etcd.key",
    "--trusted-ca-file=etcd-ca.crt",
    "--client-cert-auth",
    "--peer-cert-file=etcd.crt",
    "--peer-key-file=etcd.key",
    "--peer-trusted-ca-file=etcd-ca.crt",
    "--peer-client-cert-auth",
];

const API_SERVER_FLAGS: &[&str] = &[
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    // Whoever dials a Service stays on this machine.
    "--service-cluster-ip-range=127.96.0.0/16",
    "--egress-selector-config-file=egress.json",
    "--etcd-cafile=etcd-ca.crt",
    "--etcd-certfile=etcd-client.crt",
    "--etcd-keyfile=etcd-client.key",
    "--tls-cert-file=apiserver.crt",
    "--tls-private-key-file=apiserver.key",
    "--client-ca-file=ca.crt",
    "--authorization-mode=RBAC",
    "--service-account-issuer=https://kubernetes.default.svc",
    "--service-account-key-file=tokens.pub",
    "--service-account-signing-key-file=tokens.key",
    "--requestheader-client-ca-file=front-proxy-ca.crt",
    "--requestheader-allowed-names=front-proxy",
    "--requestheader-username-headers=X-Remote-User",
    "--requestheader-group-headers=X-Remote-Group",
    "--requestheader-extra-headers-prefix=X-Remote-Extra-",
    "--proxy-client-cert-file=front-proxy.crt",
    "--proxy-client-key-file=front-proxy.key",
    "--allow-privileged",
    // Only the node lifecycle controller would take that taint off again.
    "--disable-admission-plugins=TaintNodesByCondition",
    "--enable-priority-and-fairness=false",
    "--max-requests-inflight=0",
    "--max-mutating-requests-inflight=0",
    "--profiling=false",
    "--audit-policy-file=audit-policy.yaml",
    "--audit-log-mode=blocking",
    "--audit-log-maxsize=100",
    "--audit-log-maxbackup=2",
];

const CONTROLLER_MANAGER_FLAGS: &[&str] = &[
    "--kubeconfig=controller-manager.kubeconfig",
    "--leader-elect=false",
    "--secure-port=0",
    "--root-ca-file=ca.crt",
    "--service-account-private-key-file=tokens.key",
    "--kube-api-qps=1000",
    "--kube-api-burst=2000",
    // Those left out serve real nodes, or wait for hours. Without a cloud provider, the cloud's do not start anyway.
    "--controllers=*,-node-lifecycle-controller,-node-ipam-controller,-ttl-controller,\
     -persistentvolume-attach-detach-controller,-certificatesigningrequest-approving-controller,\
     -certificatesigningrequest-signing-controller,-certificatesigningrequest-cleaner-controller,\
     -legacy-serviceaccount-token-cleaner-controller",
    "--pvclaimbinder-sync-period=2s",
    // It would make this folder under /usr.
    "--flex-volume-plugin-dir=volume-plugins",
];

/// A program of the control plane.
pub(super) struct Component {
    pub tool: Tool,
    child: Logged,
    log: Log,
    dir: PathBuf,
}

impl Component {
    pub fn etcd(program: &Path, dir: &Path, client: &Port, peer: &Port) -> Result<Self> {
        let (client, peer) = (format!("https://{}", client.address()), format!("https://{}", peer.address()));
        let mut command = command(program, dir, ETCD_FLAGS);
        command.args([
            format!("--listen-client-urls={client}"),
            format!("--advertise-client-urls={client}"),
            format!("--listen-peer-urls={peer}"),
            format!("--initial-advertise-peer-urls={peer}"),
            format!("--initial-cluster=default={peer}"),
        ]);
        Self::spawn(Tool::Etcd, dir, command)
    }

    pub fn api_server(program: &Path, dir: &Path, port: &Port, etcd: &Port, streaming_lists: bool) -> Result<Self> {
        let connection = serde_json::json!({
            "proxyProtocol": "HTTPConnect",
            "transport": {"uds": {"udsName": TUNNEL_SOCKET}},
        });
        let egress = serde_json::json!({
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": connection}],
        });
        write_private(&dir.join("egress.json"), egress.to_string())?;
        write_private(&dir.join("audit-policy.yaml"), AUDIT_POLICY)?;
        let mut command = command(program, dir, API_SERVER_FLAGS);
        command.args([
            format!("--secure-port={}", port.number),
            format!("--etcd-servers=https://{}", etcd.address()),
            format!("--audit-log-path={AUDIT_LOG}"),
        ]);
        if !streaming_lists {
            // Clients fall back to plain lists on a refusal, but retry a failure inside the stream.
            command.arg("--feature-gates=WatchList=false");
        }
        // Later releases take a `fileKeyRef` by default, and earlier ones have no such gate.
        if reported_version(program).is_some_and(|version| version.starts_with(&[1, 34])) {
            command.arg("--feature-gates=EnvFiles=true");
        }
        // A webhook with no `caBundle` is checked against the system's roots.
        command.env("SSL_CERT_FILE", "ca.crt").env("SSL_CERT_DIR", "no-other-roots");
        Self::spawn(Tool::ApiServer, dir, command)
    }

    pub fn controller_manager(program: &Path, dir: &Path) -> Result<Self> {
        Self::spawn(Tool::ControllerManager, dir, command(program, dir, CONTROLLER_MANAGER_FLAGS))
    }

    fn spawn(tool: Tool, dir: &Path, command: Command) -> Result<Self> {
        let log = Log::default();
        let child = Logged::spawn(command, &log)?;
        Ok(Self { tool, child, log, dir: dir.to_owned() })
    }

    /// How it ended, if it has.
    pub fn death(&mut self) -> Option<String> {
        let status = self.child.process.exited()?;
        // Its last words may still be in the pipe.
        for _ in 0..200 {
            if self.child.is_drained() {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        Some(self.describe(&format!("has stopped ({status})")))
    }

    /// Says what is wrong with it, and shows the end of its log.
    pub fn describe(&self, trouble: &str) -> String {
        let (log, program) = (self.log.text(), self.tool.program());
        if let Some(lack) = space::lack(&self.dir, &log) {
            return format!("{program} {trouble}: {lack}");
        }
        let log = last_lines(&log, 20);
        if log.is_empty() {
            return format!("{program} {trouble}, and printed nothing");
        }
        format!("{program} {trouble}. The end of its log:\n{log}")
    }

    pub async fn kill(self) {
        self.child.kill().await;
    }
}

/// Proxy settings and `ETCD_*` or `KUBE_*` variables would change what the flags mean.
fn command(program: &Path, dir: &Path, flags: &[&str]) -> Command {
    let kept = ["PATH", "HOME", "LD_LIBRARY_PATH"];
    let mut command = Command::new(program);
    command
        .args(flags)
        .current_dir(dir)
        .env_clear()
        .envs(kept.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    // Go spins a thread on every core that it may use, and the other clusters of the run need those cores.
    command.env("GOMAXPROCS", machine::cores().div_ceil(2).to_string());
    command
}
