//! The operator's name and version, for reports.

use std::path::Path;
use std::process::Command;

use super::install::Install;
use super::installed::{chart_name, top_level};
use super::paths;

pub fn name(root: &Path, install: &Install) -> String {
    let of_chart = || chart_name(&root.join(&install.chart()?.dir));
    let of_folder = || Some(paths::file_name(root).to_owned()).filter(|name| !name.trim().is_empty());
    let name = top_level(&root.join("PROJECT"), "projectName").or_else(of_chart).or_else(of_folder);
    name.unwrap_or_else(|| "operator".to_owned())
}

pub fn version(root: &Path, install: &Install) -> Option<String> {
    let of_chart = install.chart().and_then(|chart| {
        let file = root.join(&chart.dir).join("Chart.yaml");
        // Many charts say 0.0.0 until a release job fills the version in.
        let is_real = |version: &String| {
            version.contains(|c: char| c.is_ascii_digit()) && !version.trim_start_matches('v').starts_with("0.0.0")
        };
        ["appVersion", "version"].iter().filter_map(|key| top_level(&file, key)).find(is_real)
    });
    of_chart.or_else(|| release_tag(root))
}

/// The tag of this very commit. An earlier tag may be that of a chart, or of a release from long ago.
///
/// Only the folder's own history counts: the tags of a repository around it may be another product's.
fn release_tag(root: &Path) -> Option<String> {
    let mut git = Command::new("git");
    git.arg("--git-dir").arg(root.join(".git"));
    let output =
        git.args(["describe", "--tags", "--exact-match", "--match=v[0-9]*", "--match=[0-9]*"]).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
