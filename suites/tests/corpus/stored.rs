//! Finds the stored runs, and judges each of them once.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use orphanproof_suites::outcome::Outcome;

/// What a run shows. Its name begins with this, and ends with the name of its setup.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Defect,
    Correct,
    /// A correct style under `--profile all`.
    AllScenarios,
}

pub struct StoredRun {
    /// The name of its folder, such as `format-1`.
    pub format: String,
    pub name: String,
    pub kind: Kind,
    pub setup: String,
    archive: PathBuf,
    outcome: OnceLock<Outcome>,
}

pub static RUNS: LazyLock<Vec<StoredRun>> = LazyLock::new(|| {
    let formats = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/corpus")).filter(|path| path.is_dir());
    formats.flat_map(|folder| entries(&folder)).filter_map(StoredRun::at).collect()
});

impl StoredRun {
    fn at(archive: PathBuf) -> Option<Self> {
        let name = archive.file_name()?.to_str()?.strip_suffix(".tar.zst")?.to_owned();
        let (kind, setup) = match name.split_once('-') {
            Some(("defect", setup)) => (Kind::Defect, setup.to_owned()),
            Some(("correct", setup)) => (Kind::Correct, setup.to_owned()),
            Some(("all", setup)) => (Kind::AllScenarios, setup.to_owned()),
            _ => panic!("{name} does not begin with defect-, correct- or all-"),
        };
        let format = archive.parent()?.file_name()?.to_str()?.to_owned();
        Some(Self { format, name, kind, setup, archive, outcome: OnceLock::new() })
    }

    /// What today's rules make of it.
    pub fn outcome(&self) -> &Outcome {
        self.outcome.get_or_init(|| {
            let dir = tempfile::tempdir().unwrap();
            let tar = zstd::Decoder::new(File::open(&self.archive).unwrap()).unwrap();
            tar::Archive::new(tar).unpack(&dir).unwrap();
            orphanproof_suites::judge(dir.path()).unwrap()
        })
    }
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let mut paths: Vec<_> = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.into_iter()
}
