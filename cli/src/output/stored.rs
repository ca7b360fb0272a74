//! Reads what an earlier command wrote.

use std::path::{Path, PathBuf};

use orphanproof_harness::{Error, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::gate::causes;
use crate::inert;
use crate::render::Format;
use crate::report::{Baseline, FORMAT_VERSION, Report, consistency, v1};

/// The `report.json` that `path` is, or holds.
pub fn report_file(path: &Path) -> PathBuf {
    if path.is_dir() { path.join(Format::Json.file_name()) } else { path.to_owned() }
}

pub fn report(path: &Path) -> Result<Report> {
    let file = report_file(path);
    let mut report: Report = versioned(&file)?;
    let cases = report.cases().map(|(_, case)| case.run);
    let last_run = cases.chain(report.findings().map(|found| found.run)).max();
    if last_run.unwrap_or(0) >= report.runs.len() {
        return Err(refusal(&file, "it is damaged: a run is missing"));
    }
    if let Some(contradiction) = consistency::contradiction(&report) {
        return Err(refusal(&file, format!("it contradicts itself: {contradiction}; `judge` writes it anew")));
    }
    // Stored causes could say something else than the findings.
    causes::assign(&mut report.scenarios);
    report.causes = causes::of(&report);
    let previous = report.previous.take();
    report.compare_with(previous.map(|previous| *previous));
    inert::copy(&report).map_err(|cause| refusal(&file, cause))
}

pub fn baseline(path: Option<&Path>) -> Result<Option<Baseline>> {
    path.map(|path| Ok(Baseline::of(&report(path)?))).transpose()
}

/// Reads a JSON file of ours. The version comes first, as a newer file may have any shape.
pub fn versioned<T: DeserializeOwned>(file: &Path) -> Result<T> {
    let bytes = orphanproof_harness::os::file::read(file).map_err(|cause| refusal(file, cause))?;
    let mut json: Value =
        serde_json::from_slice(&bytes).map_err(|cause| refusal(file, format!("it is not JSON: {cause}")))?;
    let damaged = |cause| refusal(file, format!("it is damaged: {cause}"));
    if json["formatVersion"] == 1 {
        v1::migrate(&mut json).map_err(damaged)?;
    }
    let cause = match json["formatVersion"].as_u64() {
        Some(version) if version == u64::from(FORMAT_VERSION) => return serde_json::from_value(json).map_err(damaged),
        Some(version) if version > u64::from(FORMAT_VERSION) => format!(
            "it has formatVersion {version}, and this orphanproof reads 1 to {FORMAT_VERSION}: \
             upgrade orphanproof"
        ),
        _ => "orphanproof did not write it: it has no valid formatVersion".to_owned(),
    };
    Err(refusal(file, cause))
}

fn refusal(file: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Input(format!("cannot read {}: {cause}", file.display()))
}
