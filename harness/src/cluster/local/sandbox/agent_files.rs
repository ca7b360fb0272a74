//! The agent with this machine's loader and libraries, so that it starts in an image that has none.

use std::path::{Path, PathBuf};

use tokio::process::Command;

use super::mounts::Mounts;
use super::{CHECK_LIMIT, agent};
use crate::os::process;
use crate::{Context, Result};

const FOLDER_IN_POD: &str = "/run/orphanproof/lib";
const AGENT_IN_POD: &str = "/run/orphanproof/agent";

pub(crate) struct AgentFiles {
    pub program: PathBuf,
    /// A program that is linked statically has no loader, and no libraries.
    loader: Option<PathBuf>,
    libraries: Vec<PathBuf>,
}

impl AgentFiles {
    pub async fn of(program: PathBuf) -> Result<Self> {
        // With this variable, the loader lists what it would load, as `ldd` does.
        let mut list = Command::new(&program);
        list.arg("--version").env("LD_TRACE_LOADED_OBJECTS", "1");
        let list = process::run(&mut list, CHECK_LIMIT).await.context("cannot list the libraries of orphanproof")?;
        let paths = list.lines().filter_map(|line| Some(PathBuf::from(&line[line.find('/')?..line.rfind(" (")?])));
        let is_loader = |path: &PathBuf| path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"ld-"));
        let (loaders, libraries): (Vec<_>, Vec<_>) = paths.partition(is_loader);
        Ok(Self { program, loader: loaders.into_iter().next(), libraries })
    }

    /// Adds the files to a container's, and returns the command that starts the agent there.
    pub fn mount(&self, mounts: &mut Mounts) -> Vec<PathBuf> {
        let in_pod = |file: &PathBuf| Path::new(FOLDER_IN_POD).join(file.file_name().unwrap_or_default());
        self.loader.iter().chain(&self.libraries).for_each(|file| mounts.add_read_only(in_pod(file), file));
        mounts.add_read_only(AGENT_IN_POD, &self.program);
        let loader = self.loader.iter().flat_map(|it| [in_pod(it), "--library-path".into(), FOLDER_IN_POD.into()]);
        loader.chain([AGENT_IN_POD, agent::SUBCOMMAND].map(PathBuf::from)).collect()
    }
}
