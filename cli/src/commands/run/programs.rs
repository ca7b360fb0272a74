//! The programs that `run:` names.

use std::ffi::OsString;

use orphanproof_harness::config::{Config, Controller};

/// A complaint for each that is not there. It is no error, since an install command may build it.
pub(super) fn missing(config: &Config) -> impl Iterator<Item = String> {
    let controllers = [&config.operator].into_iter().chain(&config.previous).flat_map(|release| &release.controllers);
    controllers.filter_map(|controller| {
        // Variables are expanded only in a Pod.
        let program = controller.run.as_ref()?.first().filter(|program| !program.contains('$'))?;
        let is_there = if program.contains('/') {
            config.dir.join(program).is_file()
        } else {
            std::env::split_paths(&search_path(controller)?).any(|dir| config.dir.join(dir).join(program).is_file())
        };
        (!is_there)
            .then(|| format!("{}: there is no program `{program}`; build or install it first", controller.origin))
    })
}

fn search_path(controller: &Controller) -> Option<OsString> {
    match controller.env.get("PATH") {
        Some(path) => (!path.contains('$')).then(|| path.into()),
        None => std::env::var_os("PATH"),
    }
}
