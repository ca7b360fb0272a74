//! The user's kind configuration, with the audit log added.

use std::path::Path;

use serde_json::{Value, json};

use crate::cluster::engine::nodes::{AUDIT_FLAGS, SHARED};
use crate::{Error, Result};

/// A kind `Cluster` with exactly one control-plane node.
#[derive(Debug)]
pub(super) struct KindConfig(Value);

impl KindConfig {
    /// Reads the user's file. With none, the cluster is a single node.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else {
            return Self::parse("{kind: Cluster, apiVersion: kind.x-k8s.io/v1alpha4}").map_err(Error::Input);
        };
        crate::os::file::read_to_string(path)
            .map_err(|cause| cause.to_string())
            .and_then(|text| Self::parse(&text))
            .map_err(|cause| Error::Input(format!("cannot use the kind configuration {}: {cause}", path.display())))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let mut config: Value = serde_saphyr::from_str(text).map_err(|e| e.to_string())?;
        if config["kind"] != "Cluster" {
            return Err("it must have `kind: Cluster`".into());
        }
        let nodes = list(&mut config, "nodes")?;
        if nodes.is_empty() {
            nodes.push(json!({}));
        }
        for node in &mut *nodes {
            list(node, "extraMounts")?;
            list(node, "kubeadmConfigPatchesJSON6902")?;
        }
        let control_planes = nodes.iter().filter(|node| is_control_plane(node)).count();
        if control_planes != 1 {
            return Err(format!(
                "it has {control_planes} control-plane nodes; keep exactly one, \
                 since the audit log must be that of a single API server"
            ));
        }
        list(&mut config, "kubeadmConfigPatches")?;
        let text = config.to_string();
        if text.contains("audit-log-") || text.contains("audit-policy-file") {
            return Err("it sets up an audit log; remove that, as the run needs its own".into());
        }
        Ok(Self(config))
    }

    pub fn node_count(&self) -> usize {
        self.0["nodes"].as_array().map_or(0, Vec::len)
    }

    /// If not, Pods cannot run until a prerequisite has installed a network.
    pub fn has_pod_network(&self) -> bool {
        self.0["networking"]["disableDefaultCNI"] != true
    }

    /// Has containerd read the `hosts.toml` of each registry below this folder of the node.
    pub fn set_registry_folder(&mut self, folder: &str) -> Result<()> {
        let patch = format!("[plugins.\"io.containerd.grpc.v1.cri\".registry]\nconfig_path = \"{folder}\"\n");
        list(&mut self.0, "containerdConfigPatches").map(|patches| patches.push(patch.into())).map_err(Error::Input)
    }

    /// The text to give to kind, with the folder `shared` mounted in each node.
    pub fn render(&self, shared: &str) -> String {
        let mut config = self.0.clone();
        // kind merges patches in order, and then applies JSON patches, the node's last of all.
        // So this one comes first and only makes sure of a list, to which ours then append.
        if let Some(patches) = config["kubeadmConfigPatches"].as_array_mut() {
            let patch = json!({"kind": "ClusterConfiguration", "apiServer": {"extraVolumes": []}});
            patches.insert(0, patch.to_string().into());
        }
        for node in config["nodes"].as_array_mut().into_iter().flatten() {
            if let Some(mounts) = node["extraMounts"].as_array_mut() {
                mounts.push(json!({"hostPath": shared, "containerPath": SHARED}));
            }
            if is_control_plane(node)
                && let Some(patches) = node["kubeadmConfigPatchesJSON6902"].as_array_mut()
            {
                patches.extend(["v1beta3", "v1beta4"].map(audit_patch));
            }
        }
        config.to_string()
    }
}

/// kind applies only the patch whose version is that of the kubeadm configuration that it writes.
fn audit_patch(version: &str) -> Value {
    let add = |path: &str, value| json!({"op": "add", "path": format!("/apiServer/{path}"), "value": value});
    let mut operations = Vec::from(AUDIT_FLAGS.map(|(name, value)| match version {
        "v1beta3" => add(&format!("extraArgs/{name}"), json!(value)),
        _ => add("extraArgs/-", json!({"name": name, "value": value})),
    }));
    let volume = json!({"name": "orphanproof", "hostPath": SHARED, "mountPath": SHARED});
    operations.push(add("extraVolumes/-", volume));
    json!({
        "group": "kubeadm.k8s.io",
        "version": version,
        "kind": "ClusterConfiguration",
        "patch": Value::from(operations).to_string(),
    })
}

fn is_control_plane(node: &Value) -> bool {
    node["role"].is_null() || node["role"] == "control-plane"
}

/// The list under `key`, which is made if it is absent.
fn list<'a>(parent: &'a mut Value, key: &str) -> Result<&'a mut Vec<Value>, String> {
    let fields = parent.as_object_mut().ok_or("each node must be a map")?;
    let value = fields.entry(key).or_insert(Value::Null);
    if value.is_null() {
        *value = json!([]);
    }
    (value.as_array_mut()).ok_or_else(|| format!("`{key}` must be a list"))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    const USERS: &str = "
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
featureGates: {Example: true}
kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
    apiServer: {extraVolumes: [{name: mine}]}
nodes:
  - role: worker
  - extraMounts: [{hostPath: /a, containerPath: /b}]
";

    fn rendered(text: &str) -> Value {
        serde_json::from_str(&KindConfig::parse(text).unwrap().render("/tmp/shared")).unwrap()
    }

    /// Patches kubeadm's configuration for the control-plane node in the order that kind does.
    fn api_server(config: &Value, version: &str, extra_args: Value) -> Value {
        let mut kubeadm = json!({"apiServer": {"extraArgs": extra_args}});
        for patch in config["kubeadmConfigPatches"].as_array().unwrap() {
            let patch = serde_saphyr::from_str(patch.as_str().unwrap()).unwrap();
            json_patch::merge(&mut kubeadm, &patch);
        }
        let nodes = config["nodes"].as_array().unwrap();
        let node = nodes.iter().find(|node| is_control_plane(node)).unwrap();
        for patch in node["kubeadmConfigPatchesJSON6902"].as_array().unwrap() {
            if patch["version"] == version {
                let patch: json_patch::Patch = serde_json::from_str(patch["patch"].as_str().unwrap()).unwrap();
                json_patch::patch(&mut kubeadm, &patch).unwrap();
            }
        }
        kubeadm["apiServer"].take()
    }

    #[test]
    fn flags_take_the_shape_of_each_kubeadm_version() {
        let config = rendered("kind: Cluster");
        let old = api_server(&config, "v1beta3", json!({"runtime-config": ""}));
        assert_eq!(old["extraArgs"]["runtime-config"], "");
        assert_eq!(old["extraArgs"]["audit-log-path"], "/orphanproof/audit.log");
        assert_eq!(old["extraVolumes"][0]["mountPath"], SHARED);
        let new = api_server(&config, "v1beta4", json!([{"name": "runtime-config"}]));
        assert_eq!(new["extraArgs"][0]["name"], "runtime-config");
        assert_eq!(new["extraArgs"][2], json!({"name": "audit-log-path", "value": "/orphanproof/audit.log"}));
    }

    #[test]
    fn the_users_settings_mounts_and_volumes_stay() {
        let config = rendered(USERS);
        let ours = json!({"hostPath": "/tmp/shared", "containerPath": SHARED});
        assert_eq!(config["featureGates"], json!({"Example": true}));
        assert_eq!(config["nodes"][0]["extraMounts"], json!([ours]));
        assert_eq!(config["nodes"][1]["extraMounts"], json!([{"hostPath": "/a", "containerPath": "/b"}, ours]));
        let volumes = &api_server(&config, "v1beta3", json!({}))["extraVolumes"];
        assert_eq!(volumes[0]["name"], "mine");
        assert_eq!(volumes[1]["name"], "orphanproof");
    }

    #[rstest]
    #[case("", "kind: Cluster")]
    #[case("[1]", "kind: Cluster")]
    #[case("{kind: Cluster, nodes: 3}", "`nodes` must be a list")]
    #[case("{kind: Cluster, nodes: [worker]}", "each node must be a map")]
    #[case("{kind: Cluster, nodes: [{role: worker}]}", "0 control-plane nodes")]
    #[case("{kind: Cluster, nodes: [{}, {}]}", "2 control-plane nodes")]
    #[case("{kind: Cluster, kubeadmConfigPatches: [audit-log-path]}", "audit log")]
    fn an_unusable_file_is_refused_with_the_cause(#[case] text: &str, #[case] cause: &str) {
        let message = KindConfig::parse(text).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}
