//! A Python operator that kopf runs.

use super::{Candidate, Program, command};
use crate::commands::init::paths;
use crate::commands::init::repository::Repository;

/// Not `.venv`, which is the user's own.
const VENV: &str = ".venv-orphanproof";

pub fn candidate(repository: &Repository) -> Option<Candidate> {
    let python = repository.files.iter().filter(|path| paths::has_extension(path, &["py"]));
    let handlers =
        python.filter(|path| repository.text(path).contains("@kopf.")).min_by_key(|p| paths::is_auxiliary(p))?;
    let mut entrypoint = command(["kopf", "run", "--all-namespaces", &paths::explicit(handlers)]);
    let mut requirements = handlers.ancestors().skip(1).map(|dir| dir.join("requirements.txt"));
    let build = requirements.find(|file| repository.files.contains(file)).map(|file| {
        entrypoint[0] = format!("./{VENV}/bin/kopf");
        let install = format!("python3 -m venv {VENV} && {VENV}/bin/pip install --quiet kopf --requirement \"$0\"");
        command(["sh", "-c", &install, &paths::explicit(&file)])
    });
    Some(Candidate {
        source: handlers.clone(),
        name: "kopf".to_owned(),
        builds: Vec::new(),
        starts_controller: true,
        program: Program { build, entrypoint },
    })
}
