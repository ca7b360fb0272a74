//! Runs Helm, kustomize and the user's commands, apart from the user's own cluster and settings.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use parking_lot::Mutex;
use tokio::process::Command;

use crate::config::{Config, Manifest};
use crate::kube::object::Object;
use crate::os::process::{self, PrivateDir};
use crate::secrets::Secrets;
use crate::tools::{Tool, Tools};
use crate::{Context, Error, Result};

/// Helm gets this long beyond its own timeout to say what it was waiting for.
const HELM_GRACE: Duration = Duration::from_secs(15);
/// Rendering may download a chart, whatever time the operator gets to start.
const RENDER_LIMIT: Duration = Duration::from_secs(120);
/// Hiding shorter values would garble messages, and give the values away by the gaps.
const SHORTEST_SECRET: usize = 4;

pub(super) struct Shell {
    pub tools: Tools,
    pub limit: Duration,
    dir: PathBuf,
    kubeconfig: PathBuf,
    home: PrivateDir,
    secrets: Mutex<Secrets>,
    /// The names of the objects, which a message must show even if a Secret holds them too.
    names: Mutex<BTreeSet<String>>,
}

impl Shell {
    /// With no `kubeconfig`, programs find no cluster at all.
    pub fn new(tools: Tools, config: &Config, kubeconfig: Option<&Path>) -> Result<Self> {
        let home = PrivateDir::new()?;
        lend_helm_repositories(home.path()).context("cannot read Helm's repositories")?;
        let mut secrets = Secrets::new(SHORTEST_SECRET)?;
        secrets.learn_settings(config);
        Ok(Self {
            tools,
            limit: config.timeouts.startup,
            dir: config.dir.clone(),
            kubeconfig: kubeconfig.map_or_else(|| home.path().join("no-cluster"), Path::to_owned),
            home,
            secrets: Mutex::new(secrets),
            names: Mutex::default(),
        })
    }

    pub fn scratch(&self) -> Result<tempfile::TempDir> {
        tempfile::tempdir_in(self.home.path()).context("cannot make a temporary folder")
    }

    pub async fn tool(&self, tool: Tool) -> Result<Command> {
        Ok(self.program(&self.tools.path(tool).await?))
    }

    fn program(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        // Each of these would send Helm to another cluster, or its records to another place.
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            if ["HELM_KUBE", "HELM_DRIVER", "HELM_NAMESPACE"].iter().any(|prefix| text.starts_with(prefix)) {
                command.env_remove(&name);
            }
        }
        let home = self.home.path();
        command
            .current_dir(&self.dir)
            .env("KUBECONFIG", &self.kubeconfig)
            .env("KUBECACHEDIR", home.join("kube"))
            .env("HELM_CACHE_HOME", home.join("cache"))
            .env("HELM_CONFIG_HOME", home.join("config"))
            .env_remove("HELM_DEBUG")
            .env_remove("HELM_REPOSITORY_CACHE")
            .env_remove("HELM_REPOSITORY_CONFIG");
        command
    }

    /// Runs a tool that only renders.
    pub async fn render(&self, command: &mut Command) -> Result<String> {
        self.run(command, self.limit.max(RENDER_LIMIT)).await
    }

    /// Runs a Helm command that changes the cluster.
    pub async fn change(&self, helm: &mut Command) -> Result<String> {
        helm.arg(format!("--timeout={}ms", self.limit.as_millis()));
        self.run(helm, self.limit + HELM_GRACE).await
    }

    /// Runs a command of the configuration.
    pub async fn command(&self, words: &[String], dir: &Path) -> Result<()> {
        let (program, arguments) = words.split_first().context("a command is empty")?;
        let mut command =
            if program.contains('/') { self.program(&dir.join(program)) } else { self.program(program.as_ref()) };
        command.args(arguments).current_dir(dir).env("PATH", self.search_path().await?);
        self.run(&mut command, self.limit).await.map(drop)
    }

    async fn search_path(&self) -> Result<std::ffi::OsString> {
        let bin = self.home.path().join("bin");
        if fs::create_dir(&bin).is_ok() {
            for tool in [Tool::Kubectl, Tool::Helm] {
                match self.tools.path(tool).await {
                    Ok(path) => {
                        symlink(path, bin.join(tool.program())).context("cannot write to a temporary folder")?
                    }
                    // The command may not need it, and says so itself if it does.
                    Err(error) => tracing::warn!("commands get no {}: {error}", tool.program()),
                }
            }
        }
        let inherited = env::var_os("PATH").unwrap_or_default();
        env::join_paths([bin].into_iter().chain(env::split_paths(&inherited))).context("cannot set PATH")
    }

    async fn run(&self, command: &mut Command, limit: Duration) -> Result<String> {
        let output = process::run(command, limit).await;
        output.map_err(|error| Error::Environment(self.redact(&error.to_string())))
    }

    /// Notes the credentials in `manifests`, for [`Shell::redact`].
    pub fn hide<'a>(&self, manifests: impl IntoIterator<Item = &'a Manifest>) {
        for Manifest { object, .. } in manifests {
            self.secrets.lock().learn_supplied(object);
            self.names.lock().insert(object.reference().to_string());
        }
    }

    /// The API server and Helm both quote what they refuse.
    pub fn redact(&self, message: &str) -> String {
        let names = Vec::from_iter(self.names.lock().iter().cloned()).join("\n");
        let redactor = self.secrets.lock().redactor(&names);
        redactor.map_or_else(|error| error.to_string(), |redactor| redactor.text(message))
    }
}

/// Copies the user's repositories and logins into `home`, so that a run can change none of them.
fn lend_helm_repositories(home: &Path) -> std::io::Result<()> {
    let variable = |name: &str| env::var_os(name).filter(|v| !v.is_empty()).map(PathBuf::from);
    let own = |role: &str, linux: &str, macos: &str| {
        let usual = if cfg!(target_os = "macos") { macos } else { linux };
        let base =
            variable(&format!("XDG_{role}_HOME")).unwrap_or_else(|| env::home_dir().unwrap_or_default().join(usual));
        variable(&format!("HELM_{role}_HOME")).unwrap_or_else(|| base.join("helm"))
    };
    let config = own("CONFIG", ".config", "Library/Preferences");
    let cache = own("CACHE", ".cache", "Library/Caches");

    fs::create_dir_all(home.join("config/registry"))?;
    fs::create_dir_all(home.join("cache/repository"))?;
    let repositories = variable("HELM_REPOSITORY_CONFIG");
    for (name, given) in [("repositories.yaml", repositories), ("registry/config.json", None)] {
        let from = given.unwrap_or_else(|| config.join(name));
        if from.is_file() {
            fs::copy(from, home.join("config").join(name))?;
        }
    }
    let indexes = variable("HELM_REPOSITORY_CACHE").unwrap_or_else(|| cache.join("repository"));
    for entry in indexes.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name();
        if name.to_string_lossy().ends_with("-index.yaml") {
            // An index can have tens of megabytes.
            let index = std::path::absolute(entry.path())?;
            symlink(index, home.join("cache/repository").join(name))?;
        }
    }
    Ok(())
}
