//! The programs that `entrypoint:`, `run:`, `build:` and `probe:` name.

use std::ffi::OsString;
use std::fmt::Display;
use std::path::Path;

use orphanproof_harness::config::{Config, Controller, Release};

/// A complaint for each that is not there. It is no error, since an install command may build it.
pub(super) fn missing(config: &Config) -> impl Iterator<Item = String> {
    let releases = [&config.operator].into_iter().chain(&config.previous);
    let of_controllers = releases.flat_map(|release| of_release(config, release));
    let of_probes = config.samples.iter().filter_map(|sample| {
        let place = format!("the probe of {}", sample.name);
        complaint(&config.dir, place, sample.probe.as_ref()?.first()?, std::env::var_os("PATH"), None)
    });
    of_controllers.chain(of_probes)
}

pub(super) fn of_release(config: &Config, release: &Release) -> Vec<String> {
    let dir = config.dir_of(release);
    let revision = release.checkout.as_ref().map(|checkout| &*checkout.revision);
    // One build may make the programs of all the controllers, and nothing says which.
    let is_built = release.controllers.iter().any(|controller| controller.build.is_some());
    let check = |controller: &Controller| {
        if is_built {
            let place = format!("the build at {}", controller.origin);
            return complaint(dir, place, controller.build.as_ref()?.first()?, std::env::var_os("PATH"), revision);
        }
        // Variables are expanded only in a Pod.
        let program = controller.command()?.first().filter(|program| !program.contains('$'))?;
        complaint(dir, &controller.origin, program, search_path(controller), revision)
    };
    release.controllers.iter().filter_map(check).collect()
}

fn complaint(
    dir: &Path,
    place: impl Display,
    program: &str,
    path: Option<OsString>,
    revision: Option<&str>,
) -> Option<String> {
    let is_there = if program.contains('/') {
        dir.join(program).is_file()
    } else {
        std::env::split_paths(&path?).any(|folder| dir.join(folder).join(program).is_file())
    };
    let advice = match revision.filter(|_| program.contains('/')) {
        Some(revision) => format!(" at {revision}; the controller needs a `build` that works in a fresh checkout"),
        None => "; build or install it first".to_owned(),
    };
    (!is_there).then(|| format!("{place}: there is no program `{program}`{advice}"))
}

fn search_path(controller: &Controller) -> Option<OsString> {
    match controller.env.get("PATH") {
        Some(path) => (!path.contains('$')).then(|| path.into()),
        None => std::env::var_os("PATH"),
    }
}
