//! From Kubernetes 1.35 the kubelet exits on a machine with cgroup v1, and the cluster then only times out.

use tokio::process::Command;

use super::{Engine, REQUEST_LIMIT};
use crate::config::{ClusterOptions, Provider};
use crate::os::{file, process};
use crate::tools::{Tool, Tools, node_images};
use crate::{Error, Result};

const FIRST_REFUSING_MINOR: u32 = 35;
/// The first kind whose default image has such a kubelet.
const FIRST_REFUSING_KIND: u32 = 31;

/// Says which cgroups the engine has, and fails if the nodes' kubelet is known to refuse them.
pub(crate) async fn check(engine: &Engine, options: &ClusterOptions, tools: &Tools) -> Result<String> {
    // Docker before 20.10 does not have the field.
    let version = engine.ask(&["info", "-f", "{{.CgroupVersion}}"]).await.unwrap_or_default();
    let kind = match tools.find(Tool::Kind).filter(|_| version == "1" && options.provider == Provider::Kind) {
        Some(kind) => Some(process::run(Command::new(kind).arg("version"), REQUEST_LIMIT).await?),
        None => None,
    };
    assess(&version, options, kind.as_deref().and_then(kind_minor))
}

/// The minor version in the output of `kind version`.
pub(crate) fn kind_minor(printed: &str) -> Option<u32> {
    printed.strip_prefix("kind v0.")?.split('.').next()?.parse().ok()
}

/// With no `kind_minor`, kind is the one that a run downloads.
fn assess(version: &str, options: &ClusterOptions, kind_minor: Option<u32>) -> Result<String> {
    match version {
        "1" => {}
        "2" => return Ok("cgroup v2".to_owned()),
        _ => return Ok("the engine does not say which version it has".to_owned()),
    }
    let kind_config = options.kind_config.as_deref().and_then(|path| file::read_to_string(path).ok());
    let kind_config_has = |key| kind_config.as_ref().is_some_and(|text| text.contains(key));
    let has_default_image = options.provider == Provider::Kind && options.node_image.is_none();
    let nodes = match node_images::release(options)? {
        _ if kind_config_has("failCgroupV1") => None,
        Some(release) => (release.minor >= FIRST_REFUSING_MINOR).then(|| format!("Kubernetes {release}")),
        None if has_default_image && !kind_config_has("image") => {
            kind_minor.is_none_or(|minor| minor >= FIRST_REFUSING_KIND).then(|| "kind's default image".to_owned())
        }
        None => None,
    };
    match nodes {
        Some(nodes) => Err(Error::Environment(format!(
            "the container engine has cgroup v1, on which {nodes} cannot start: from 1.35 the kubelet refuses it.\n\
             Pass --kubernetes-version 1.34, use `--cluster local`, or boot the engine's machine with cgroup v2."
        ))),
        None => Ok("cgroup v1, which the kubelet refuses from Kubernetes 1.35".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::Provider::{K3s, Kind};
    use super::*;

    #[rstest]
    #[case("1", K3s, Some("1.35"), None, false)]
    #[case("1", Kind, Some("1.36"), Some(30), false)]
    #[case("1", Kind, None, Some(31), false)]
    #[case("1", Kind, None, None, false)]
    #[case("1", Kind, None, Some(30), true)]
    #[case("1", Kind, Some("1.34"), Some(31), true)]
    #[case("1", K3s, None, None, true)]
    #[case("2", Kind, Some("1.35"), None, true)]
    #[case("", Kind, Some("1.35"), None, true)]
    fn cgroup_v1_is_refused_for_a_kubelet_that_would_exit(
        #[case] cgroups: &str,
        #[case] provider: Provider,
        #[case] version: Option<&str>,
        #[case] kind: Option<u32>,
        #[case] works: bool,
    ) {
        let options = ClusterOptions { provider, kubernetes_version: version.map(Into::into), ..Default::default() };
        assert_eq!(assess(cgroups, &options, kind).is_ok(), works);
    }

    #[test]
    fn an_image_or_a_kubelet_setting_of_the_users_own_is_trusted() {
        let with_image =
            |image: &str| ClusterOptions { provider: Kind, node_image: Some(image.into()), ..Default::default() };
        assert!(assess("1", &with_image("my-node:latest"), None).is_ok());
        let mut options = with_image("kindest/node:v1.35.0");
        assert!(assess("1", &options, None).is_err());
        let config = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&config, "kubeadmConfigPatches: ['{kind: KubeletConfiguration, failCgroupV1: false}']").unwrap();
        options.kind_config = Some(config.path().to_owned());
        assert!(assess("1", &options, None).is_ok());
    }
}
