//! The programs that `run:` and `probe:` name.

use std::ffi::OsString;
use std::fmt::Display;

use orphanproof_harness::config::{Config, Controller};

/// A complaint for each that is not there. It is no error, since an install command may build it.
pub(super) fn missing(config: &Config) -> impl Iterator<Item = String> {
    let controllers = [&config.operator].into_iter().chain(&config.previous).flat_map(|release| &release.controllers);
    let of_controllers = controllers.filter_map(|controller| {
        // Variables are expanded only in a Pod.
        let program = controller.run.as_ref()?.first().filter(|program| !program.contains('$'))?;
        complaint(config, &controller.origin, program, search_path(controller))
    });
    let of_probes = config.samples.iter().filter_map(|sample| {
        let place = format!("the probe of {}", sample.name);
        complaint(config, place, sample.probe.as_ref()?.first()?, std::env::var_os("PATH"))
    });
    of_controllers.chain(of_probes)
}

fn complaint(config: &Config, place: impl Display, program: &str, path: Option<OsString>) -> Option<String> {
    let is_there = if program.contains('/') {
        config.dir.join(program).is_file()
    } else {
        std::env::split_paths(&path?).any(|dir| config.dir.join(dir).join(program).is_file())
    };
    (!is_there).then(|| format!("{place}: there is no program `{program}`; build or install it first"))
}

fn search_path(controller: &Controller) -> Option<OsString> {
    match controller.env.get("PATH") {
        Some(path) => (!path.contains('$')).then(|| path.into()),
        None => std::env::var_os("PATH"),
    }
}
