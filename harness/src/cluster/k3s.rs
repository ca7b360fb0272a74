//! A k3s server in one container, started through testcontainers.

use std::collections::HashMap;

use serde_json::Value;
use testcontainers::bollard::models::{HostConfig, PortBinding};
use testcontainers::core::client::docker_client_instance;
use testcontainers::core::{ContainerPort, Mount};
use testcontainers::runners::AsyncRunner;
use testcontainers::{GenericImage, ImageExt};

use super::ClusterOptions;
use super::engine::nodes::{AUDIT_FLAGS, Nodes, SHARED, TRANSFER_LIMIT, unique_name};
use super::engine::ready::{self, SHARING_REMEDY};
use super::engine::{Claim, Engine, cgroups};
use crate::os::write::write_private;
use crate::progress::Progress;
use crate::tools::Tools;
use crate::tools::node_images::{K3S, K3S_DEFAULT};
use crate::{Context, Error, Result};

const LABEL: &str = "orphanproof.cluster";
const API_PORT: u16 = 6443;

const SERVER_FLAGS: [&str; 8] = [
    // CoreDNS and the storage provisioner stay, as on kind.
    "--disable=traefik",
    "--disable=servicelb",
    "--disable=metrics-server",
    "--disable-helm-controller",
    "--tls-san=127.0.0.1",
    // On one node the API server can call webhooks directly, without k3s's tunnel.
    "--egress-selector-mode=disabled",
    // On a full disk, kubelet would evict Pods, and delete a stopped controller's image for good.
    "--kubelet-arg=eviction-hard=nodefs.available<1%",
    "--kubelet-arg=image-gc-high-threshold=100",
];

/// As on the other clusters, a registry that has a mirror is not asked itself.
const MIRROR_FLAGS: [&str; 2] =
    ["--private-registry=/orphanproof/registries.yaml", "--disable-default-registry-endpoint"];

/// Starts a cluster and waits until it works. It needs no program but `docker`.
///
/// The collector cannot be woken: it shares a process with the API server, whose restart would break every watch.
pub(super) async fn start(options: &ClusterOptions, tools: &Tools, progress: &Progress) -> Result<Nodes> {
    let mirrors = &tools.images().mirrors;
    let image = K3S.chosen(options)?;
    let image = image.as_deref().unwrap_or(K3S_DEFAULT);
    let engine = connect().await?;
    cgroups::check(&engine, options, tools).await?;
    if engine.ask(&["image", "inspect", image]).await.is_err() {
        progress.step(format!("pulling {image}"));
        (engine.ask_within(TRANSFER_LIMIT, &["pull", image]).await).map_err(|cause| {
            Error::Environment(format!(
                "cannot get the node image {image}: {cause}\n\
                 Pull it by hand, or name another with --node-image."
            ))
        })?;
    }

    let name = unique_name()?;
    progress.step(format!("creating the k3s cluster {name}"));
    let claim = Claim { label: format!("{LABEL}={name}"), containers: 1, network: None };
    let mut nodes = Nodes::prepare(engine, claim, "/run/k3s/containerd/containerd.sock")?;
    nodes.share("registries.yaml", &mirrors.for_k3s())?;
    let started = run_server(image, &name, &nodes.shared, if mirrors.0.is_empty() { &[] } else { &MIRROR_FLAGS }).await;
    let port = started.map_err(|cause| Error::Environment(format!("cannot start k3s: {cause}\n{SHARING_REMEDY}")))?;
    nodes.add(name.clone());

    progress.step("waiting for the cluster's nodes and DNS");
    // No `exec` yet. On cgroup v2 it would join the root cgroup, which k3s must empty before it can start.
    let (original, copy) = (format!("{name}:/etc/rancher/k3s/k3s.yaml"), nodes.dir.join("k3s.yaml"));
    let kubeconfig = ready::until(&nodes, || async {
        let port = port.context("the engine published no port for the API server")?;
        nodes.engine.ask(&["cp", &original, &copy.to_string_lossy()]).await?;
        with_port(&std::fs::read_to_string(&copy).context("cannot read k3s's kubeconfig")?, port)
    });
    write_private(&nodes.kubeconfig, kubeconfig.await?)?;
    ready::wait(&nodes, options, true).await?;
    // The engine makes a container's mounts private, and containerd then refuses a Pod that asks for mount propagation,
    // as CSI drivers and node agents do. kind's image does this by itself, and that of k3s does not.
    let share = ["exec", &name, "mount", "--make-rshared", "/"];
    nodes.engine.ask(&share).await.context("cannot make the mounts of the k3s node shared")?;
    nodes.find_gateway().await?;
    Ok(nodes)
}

/// The user's engine, if k3s can run in it.
pub(super) async fn connect() -> Result<Engine> {
    let engine = Engine::connect().await?;
    let info = engine.ask(&["info", "-f", "{{.SecurityOptions}} {{.DockerRootDir}}"]).await?;
    // Podman 4.3 does not report that option, but without root it keeps its storage in the user's home.
    if info.contains("name=rootless") || info.contains("/.local/share/containers/") {
        return Err(Error::Environment(
            "the container engine is rootless, and k3s cannot run in it\nUse `--cluster kind`, or an engine that runs as root."
                .to_owned(),
        ));
    }
    check_same_engine(&engine).await?;
    Ok(engine)
}

/// testcontainers ignores Docker's contexts. In another engine, nothing would remove its container.
async fn check_same_engine(engine: &Engine) -> Result<()> {
    // An engine is known by its host and its storage, since Podman makes up a new ID for every request.
    let reached = async {
        let info = docker_client_instance().await.ok()?.info().await.ok()?;
        Some(format!("{} {}", info.name?, info.docker_root_dir?))
    };
    if reached.await == Some(engine.ask(&["info", "-f", "{{.Name}} {{.DockerRootDir}}"]).await?) {
        return Ok(());
    }
    Err(Error::Environment(format!(
        "testcontainers does not reach the container engine that `docker` uses\n\
         Set DOCKER_HOST={} and run again.",
        engine.endpoint
    )))
}

/// Returns the API server's port on this machine. A container that has exited already has none.
async fn run_server(
    image: &str,
    name: &str,
    shared: &str,
    flags: &[&str],
) -> Result<Option<u16>, testcontainers::TestcontainersError> {
    let audit = AUDIT_FLAGS.map(|(flag, value)| format!("--kube-apiserver-arg={flag}={value}"));
    let command = ["server"].into_iter().chain(SERVER_FLAGS).chain(flags.iter().copied());
    let (repository, tag) = split_reference(image);
    let request = GenericImage::new(repository, tag)
        .with_exposed_port(ContainerPort::Tcp(API_PORT))
        .with_cmd(command.map(str::to_owned).chain(audit))
        .with_container_name(name)
        .with_hostname(name)
        .with_label(LABEL, name)
        .with_privileged(true)
        .with_mount(Mount::bind_mount(shared, SHARED))
        .with_host_config_modifier(configure_host)
        .with_startup_timeout(TRANSFER_LIMIT);
    let proxies = proxy_variables(|name| std::env::var(name).ok()).into_iter();
    let container = proxies.fold(request, |request, (name, value)| request.with_env_var(name, value)).start().await?;
    // Its destructor needs a runtime, and knows nothing of `detach`. `Nodes` removes the container.
    let container = std::mem::ManuallyDrop::new(container);
    Ok(container.get_host_port_ipv4(API_PORT).await.ok())
}

/// The user's proxy, for pulling images. With this prefix k3s gives a variable to containerd alone, so the API
/// server still calls webhooks and the fault injector directly.
fn proxy_variables(variable: impl Fn(&str) -> Option<String>) -> Vec<(String, String)> {
    let value = |name: &str| [name, &name.to_lowercase()].into_iter().filter_map(&variable).find(|it| !it.is_empty());
    let names = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"].into_iter();
    names.filter_map(|name| Some((format!("CONTAINERD_{name}"), value(name)?))).collect()
}

fn configure_host(host: &mut HostConfig) {
    // By default the port would be open to the whole network.
    let loopback = PortBinding { host_ip: Some("127.0.0.1".into()), host_port: None };
    host.publish_all_ports = Some(false);
    host.port_bindings = Some(HashMap::from([(format!("{API_PORT}/tcp"), Some(vec![loopback]))]));
    host.tmpfs = Some(HashMap::from(["/run", "/var/run"].map(|path| (path.to_owned(), String::new()))));
}

/// Two halves that give the image's name when testcontainers joins them with a colon.
fn split_reference(image: &str) -> (&str, &str) {
    (image.rsplit_once(':')).filter(|(_, tag)| !tag.contains('/')).unwrap_or((image, "latest"))
}

/// Points k3s's kubeconfig at the published port. Errors quote nothing, since it holds a key.
fn with_port(kubeconfig: &str, port: u16) -> Result<String> {
    const INCOMPLETE: &str = "k3s has not written its kubeconfig";
    let mut config: Value = (serde_saphyr::from_str(kubeconfig).ok()).context(INCOMPLETE)?;
    (config.pointer("/users/0/user/client-key-data")).context(INCOMPLETE)?;
    let server = config.pointer_mut("/clusters/0/cluster/server");
    *server.context(INCOMPLETE)? = format!("https://127.0.0.1:{port}").into();
    Ok(config.to_string())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    const KUBECONFIG: &str = "
clusters:
- cluster: {certificate-authority-data: Q0E=, server: 'https://127.0.0.1:6443'}
users:
- user: {client-key-data: S0VZ}
";

    #[rstest]
    #[case("rancher/k3s:v1", ("rancher/k3s", "v1"))]
    #[case("k3s", ("k3s", "latest"))]
    #[case("localhost:5000/k3s", ("localhost:5000/k3s", "latest"))]
    #[case("k3s:v1@sha256:abc", ("k3s:v1@sha256", "abc"))]
    fn splits_any_reference(#[case] image: &str, #[case] halves: (&str, &str)) {
        assert_eq!(split_reference(image), halves);
    }

    #[test]
    fn containerd_gets_the_users_proxy_in_either_spelling() {
        let set = HashMap::from([("HTTPS_PROXY", ""), ("https_proxy", "http://a:1"), ("NO_PROXY", ".example")]);
        let variables = proxy_variables(|name| set.get(name).map(|value| (*value).to_owned()));
        let lines = Vec::from_iter(variables.iter().map(|(name, value)| format!("{name}={value}")));
        assert_eq!(lines, ["CONTAINERD_HTTPS_PROXY=http://a:1", "CONTAINERD_NO_PROXY=.example"]);
    }

    #[test]
    fn the_kubeconfig_gets_the_published_port() {
        let config: Value = serde_json::from_str(&with_port(KUBECONFIG, 32768).unwrap()).unwrap();
        let cluster = &config["clusters"][0]["cluster"];
        assert_eq!(cluster["server"], "https://127.0.0.1:32768");
        assert_eq!(cluster["certificate-authority-data"], "Q0E=");
    }

    #[rstest]
    #[case("")]
    #[case(KUBECONFIG.split("users").next().unwrap())]
    #[case(KUBECONFIG.trim_end_matches("}\n"))]
    fn a_half_written_kubeconfig_is_refused_and_not_quoted(#[case] text: &str) {
        let error = with_port(text, 1).unwrap_err();
        assert_eq!(error.to_string(), "k3s has not written its kubeconfig");
    }
}
