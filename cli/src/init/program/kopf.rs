//! A Python operator that kopf runs.

use super::{Candidate, Program, command};
use crate::init::paths;
use crate::init::repository::Repository;

/// Not `.venv`, which is the user's own.
const VENV: &str = ".venv-orphanproof";
/// The files that may list its dependencies.
const LISTS: [&str; 3] = ["requirements.txt", "setup.py", "pyproject.toml"];

pub fn candidate(repository: &Repository) -> Option<Candidate> {
    let python = repository.files.iter().filter(|path| paths::has_extension(path, &["py"]));
    let handlers =
        python.filter(|path| repository.text(path).contains("@kopf.")).min_by_key(|p| paths::is_auxiliary(p))?;
    let mut entrypoint = command(["kopf", "run", "--all-namespaces", &paths::explicit(handlers)]);
    let mut lists = handlers.ancestors().skip(1).flat_map(|dir| LISTS.map(|name| dir.join(name)));
    let build = lists.find(|file| repository.files.contains(file)).map(|file| {
        entrypoint[0] = format!("./{VENV}/bin/kopf");
        let (flag, path) =
            if file.ends_with(LISTS[0]) { ("requirement", &*file) } else { ("editable", paths::folder(&file)) };
        let install = format!("python3 -m venv {VENV} && {VENV}/bin/pip install --quiet kopf --{flag} \"$0\"");
        command(["sh", "-c", &install, &paths::explicit(path)])
    });
    Some(Candidate {
        source: handlers.clone(),
        name: "kopf".to_owned(),
        starts_controller: true,
        program: Program { build, entrypoint },
    })
}
