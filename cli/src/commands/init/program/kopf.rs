//! A Python operator that kopf runs.

use super::{Candidate, Program, command};
use crate::commands::init::paths;
use crate::commands::init::repository::Repository;

pub fn candidate(repository: &Repository) -> Option<Candidate> {
    let python = repository.files.iter().filter(|path| paths::has_extension(path, &["py"]));
    let handlers =
        python.filter(|path| repository.text(path).contains("@kopf.")).min_by_key(|p| paths::is_auxiliary(p))?;
    let entrypoint = command(["kopf", "run", "--all-namespaces", &paths::explicit(handlers)]);
    Some(Candidate {
        source: handlers.clone(),
        name: "kopf".to_owned(),
        builds: Vec::new(),
        starts_controller: true,
        program: Program { build: None, entrypoint },
    })
}
