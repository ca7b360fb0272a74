//! A kind cluster, made for one run.

mod config;
mod manager;

use tokio::process::Command;

use self::config::KindConfig;
use super::ClusterOptions;
use super::engine::nodes::{Nodes, SHARED, TRANSFER_LIMIT, unique_name};
use super::engine::ready::{self, SHARING_REMEDY};
use super::engine::{Claim, Engine, cgroups};
use crate::kube::version::Version;
use crate::os::process;
use crate::os::write::write_private;
use crate::progress::Progress;
use crate::tools::node_images;
use crate::tools::{Tool, Tools};
use crate::{Error, Result};

const NETWORK_VARIABLE: &str = "KIND_EXPERIMENTAL_DOCKER_NETWORK";

/// Creates a cluster and waits until it works.
pub(super) async fn start(options: &ClusterOptions, tools: &Tools, progress: &Progress) -> Result<Nodes> {
    let mut config = KindConfig::load(options.kind_config.as_deref())?;
    let image = node_images::KIND.chosen(options)?;
    let engine = Engine::connect().await?;
    let kind = tools.path(Tool::Kind).await?;
    let printed = process::run(Command::new(&kind).arg("version"), TRANSFER_LIMIT).await?;
    check_kind_version(&printed, node_images::release(options)?)?;
    cgroups::check(&engine, options, tools).await?;

    let name = unique_name()?;
    let claim = Claim {
        label: format!("io.x-k8s.kind.cluster={name}"),
        containers: config.node_count(),
        network: (!has_shared_network(&engine).await).then(|| name.clone()),
    };
    let mut nodes = Nodes::prepare(engine, claim.clone(), "/run/containerd/containerd.sock")?;
    let mirrors = &tools.images().mirrors;
    if !mirrors.0.is_empty() {
        mirrors.for_containerd().try_for_each(|(path, text)| nodes.share(&format!("registries/{path}"), &text))?;
        config.set_registry_folder(&format!("{SHARED}/registries"))?;
    }
    let config_file = nodes.dir.join("kind.json");
    write_private(&config_file, config.render(&nodes.shared))?;

    progress.step(format!("creating the kind cluster {name}"));
    let mut create = Command::new(kind);
    // With --retain, removal has one path whether or not kind fails.
    create.args(["create", "cluster", "--retain", "--name", &name]);
    create.arg("--config").arg(config_file);
    create.arg("--kubeconfig").arg(&nodes.kubeconfig);
    create.args(image.iter().flat_map(|image| ["--image", image]));
    create.env("KIND_EXPERIMENTAL_PROVIDER", "docker");
    create.envs(claim.network.iter().map(|name| (NETWORK_VARIABLE, name)));
    (process::run(&mut create, TRANSFER_LIMIT).await).map_err(creation_failure)?;

    let control_plane = format!("{name}-control-plane");
    nodes.add(control_plane.clone());
    let filter = format!("label={}", claim.label);
    let list = ["ps", "-a", "--filter", &filter, "--format", "{{.Names}}"];
    for node in nodes.engine.ask(&list).await?.lines() {
        if node != control_plane {
            nodes.add(node.to_owned());
        }
    }

    progress.step("waiting for the cluster's nodes and DNS");
    manager::take_over(&mut nodes, &control_plane).await?;
    ready::wait(&nodes, options, config.has_pod_network()).await?;
    nodes.find_gateway().await?;
    Ok(nodes)
}

/// kubeadm 1.37 no longer reads the configuration that kind wrote before 0.32, and fails only once the node is up.
fn check_kind_version(printed: &str, release: Option<Version>) -> Result<()> {
    match (cgroups::kind_minor(printed), release) {
        (Some(minor @ ..32), Some(release)) if release.minor >= 37 => Err(Error::Environment(format!(
            "Kubernetes {release} needs kind 0.32 or later, and this is kind 0.{minor}\n\
             Install a newer kind and put it on PATH."
        ))),
        _ => Ok(()),
    }
}

/// Users attach registries to kind's network, so one that exists is joined. kind never removes
/// it, so where there is none, the cluster gets a network of its own.
async fn has_shared_network(engine: &Engine) -> bool {
    std::env::var_os(NETWORK_VARIABLE).is_some_and(|name| !name.is_empty())
        || engine.ask(&["network", "inspect", "kind"]).await.is_ok()
}

fn creation_failure(cause: Error) -> Error {
    let cause = cause.to_string();
    if cause.contains("unable to decode config") || cause.contains("unknown apiVersion") {
        Error::Input(format!("kind refused its configuration: {cause}"))
    } else if cause.contains("failed to pull image") {
        Error::Environment(format!(
            "cannot get the node image: {cause}\nPull it by hand, or name another with --node-image."
        ))
    } else {
        Error::Environment(format!("cannot create the kind cluster: {cause}\n{SHARING_REMEDY}"))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("0.31.0", "1.37.0", false)]
    #[case("0.31.0", "1.36.4", true)]
    #[case("0.32.0", "1.37.0", true)]
    fn a_kind_that_is_too_old_for_the_image_is_refused(#[case] kind: &str, #[case] release: &str, #[case] fits: bool) {
        let printed = format!("kind v{kind} go1.25.5 linux/amd64");
        assert_eq!(check_kind_version(&printed, Version::parse(release)).is_ok(), fits);
    }
}
