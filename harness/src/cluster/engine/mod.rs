//! The container engine, through its command line, and the removal of what a run made in it.

pub(super) mod cgroups;
pub(super) mod nodes;
pub(super) mod ready;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use tokio::process::Command;

use crate::image::mirror::is_loopback;
use crate::os::process::{self, CleanupGuard};
use crate::{Error, Result};

/// For a request that moves no image.
const REQUEST_LIMIT: Duration = Duration::from_secs(120);

const NO_CONTAINERS: &str = "or use `--cluster local`, which needs no containers";

/// A Docker engine on this machine that has answered.
#[derive(Clone, Debug)]
pub(crate) struct Engine {
    program: PathBuf,
    /// Its address, as `DOCKER_HOST` spells it.
    pub endpoint: String,
}

impl Engine {
    /// Finds the engine that the user's `docker` command talks to.
    pub async fn connect() -> Result<Self> {
        Self::connect_on(&std::env::var_os("PATH").unwrap_or_default()).await
    }

    async fn connect_on(search_path: &OsStr) -> Result<Self> {
        let program = which::which_in("docker", Some(search_path), ".").map_err(|_| {
            Error::Environment(format!(
                "this cluster runs in containers, but there is no `docker` on PATH\n\
                     Install Docker, {NO_CONTAINERS}."
            ))
        })?;
        let mut engine = Self { program, endpoint: String::new() };
        let unreachable = |cause| {
            Error::Environment(format!(
                "cannot reach the container engine: {cause}\n\
                 Start Docker and check that `docker version` works for this user, {NO_CONTAINERS}."
            ))
        };
        if engine.ask(&["--version"]).await.is_ok_and(|version| version.starts_with("podman")) {
            return Err(Error::Environment(format!(
                "`docker` on PATH is Podman's emulation of it, which kind and testcontainers cannot use\n\
                 Install Docker's own client and point DOCKER_HOST at Podman's socket, {NO_CONTAINERS}."
            )));
        }
        let endpoint = ["context", "inspect", "-f", "{{.Endpoints.docker.Host}}"];
        engine.endpoint = engine.ask(&endpoint).await.map_err(unreachable)?;
        if !is_local(&engine.endpoint) {
            return Err(Error::Environment(format!(
                "the container engine at {} is on another machine, so it cannot share the audit log\n\
                 Point DOCKER_HOST at an engine on this machine, {NO_CONTAINERS}.",
                engine.endpoint
            )));
        }
        // Some versions of `docker info` succeed with no engine; `docker version` does not.
        engine.ask(&["version"]).await.map_err(unreachable)?;
        Ok(engine)
    }

    /// Runs `docker` and returns what it printed, trimmed.
    pub async fn ask(&self, arguments: &[&str]) -> Result<String> {
        self.ask_within(REQUEST_LIMIT, arguments).await
    }

    pub async fn ask_within(&self, limit: Duration, arguments: &[&str]) -> Result<String> {
        let output = process::run(Command::new(&self.program).args(arguments), limit).await?;
        Ok(output.trim().to_owned())
    }

    /// The end of what a container printed.
    pub async fn last_words(&self, container: &str) -> String {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", r#"exec "$0" logs --tail 15 "$1" 2>&1"#]);
        command.arg(&self.program).arg(container);
        let words = process::run(&mut command, REQUEST_LIMIT).await;
        words.unwrap_or_default().trim_end().to_owned()
    }

    /// Arranges that `claim` is removed when the result is dropped or the harness dies.
    pub fn removal(&self, claim: &Claim) -> Result<CleanupGuard> {
        let count = claim.containers.to_string();
        let arguments = [
            self.program.as_os_str(),
            claim.label.as_ref(),
            count.as_ref(),
            claim.network.as_deref().unwrap_or_default().as_ref(),
        ];
        CleanupGuard::new(REMOVAL, &arguments)
    }
}

/// What a cluster has, or is about to have, in the engine.
#[derive(Clone, Debug)]
pub(crate) struct Claim {
    /// `key=value`, on each of its containers and on no other.
    pub label: String,
    /// How many containers it has once it is complete.
    pub containers: usize,
    /// A network that is its alone.
    pub network: Option<String>,
}

/// The engine finishes a creation whose client has died, and lists the container only then; just
/// after that, `rm -f` can succeed and remove nothing. So sweeps go on until every container has
/// been seen and none is listed: for two seconds here, and for a minute more in the background.
const REMOVAL: &str = r#"
docker=$1 label=$2 unseen=$3 network=$4 seen=
list() { "$docker" ps -aq --filter "label=$label"; }
sweep() {
    for id in $(list); do
        case $seen in *$id*) ;; *) seen="$seen $id" unseen=$((unseen - 1)) ;; esac
        "$docker" rm -f -v "$id"
    done
    left=$(list) && [ -z "$left" ] || return
    [ -z "$network" ] || "$docker" network rm "$network"
    [ "$unseen" -le 0 ]
}
repeat() {
    tries=$1
    until sweep; do
        [ $((tries -= 1)) -gt 0 ] && sleep 1 || return
    done
}
repeat 3 || { repeat 60 & }
"#;

fn is_local(endpoint: &str) -> bool {
    endpoint.starts_with("unix://") || endpoint.strip_prefix("tcp://").is_some_and(is_loopback)
}

#[cfg(test)]
mod tests {
    use assert_matches::assert_matches;
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("unix:///var/run/docker.sock", true)]
    #[case("tcp://127.0.0.1:2375", true)]
    #[case("tcp://localhost:2375", true)]
    #[case("tcp://[::1]:2375", true)]
    #[case("tcp://docker:2375", false)]
    #[case("tcp://127.example.com:2375", false)]
    #[case("ssh://me@builder", false)]
    fn only_an_engine_on_this_machine_will_do(#[case] endpoint: &str, #[case] local: bool) {
        assert_eq!(is_local(endpoint), local);
    }

    #[test]
    fn removal_outlasts_a_late_container_and_an_empty_success() {
        use std::os::unix::fs::PermissionsExt;
        // Lists nothing at first, and removes the container only when asked the second time.
        let script = r#"#!/bin/sh
            cd "${0%/*}"
            case $1 in
                ps) if [ -e listed ]; then cat containers; else touch listed; fi ;;
                rm) if [ -e asked ]; then : >containers; else touch asked; fi ;;
            esac"#;
        let dir = tempfile::tempdir().unwrap();
        let (program, containers) = (dir.path().join("docker"), dir.path().join("containers"));
        std::fs::write(&program, script).unwrap();
        std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o700)).unwrap();
        std::fs::write(&containers, "abc\n").unwrap();
        let engine = Engine { program, endpoint: String::new() };
        let claim = Claim { label: "cluster=a".into(), containers: 1, network: None };
        drop(engine.removal(&claim).unwrap());
        assert_eq!(std::fs::read_to_string(containers).unwrap(), "");
    }

    #[tokio::test]
    async fn a_missing_engine_comes_with_the_remedy() {
        let empty = tempfile::tempdir().unwrap();
        assert_matches!(
            Engine::connect_on(empty.path().as_os_str()).await,
            Err(Error::Environment(message)) if message.contains("Install Docker")
        );
    }

    #[tokio::test]
    async fn an_engine_that_fails_comes_with_the_remedy() {
        let dir = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("/usr/bin/false", dir.path().join("docker")).unwrap();
        assert_matches!(
            Engine::connect_on(dir.path().as_os_str()).await,
            Err(Error::Environment(message)) if message.contains("Start Docker")
        );
    }
}
