//! The choices that the user made with flags.

use std::path::{Path, PathBuf};

use orphanproof_harness::config::read_manifests;
use orphanproof_harness::{Error, Result};

use super::paths;
use crate::args::Init;

/// Paths are relative to the repository's root, or absolute if they lie outside it.
pub struct Hints {
    pub helm: Option<PathBuf>,
    pub values: Vec<PathBuf>,
    pub kustomize: Option<PathBuf>,
    pub samples: Vec<PathBuf>,
}

impl Hints {
    pub fn check(args: &Init, root: &Path) -> Result<Self> {
        let chart = |path: &Path| path.join("Chart.yaml").is_file();
        let kustomization = |path: &Path| paths::kustomization_in(path).is_some();
        let files = |flag, given: &[PathBuf]| {
            given.iter().map(|path| locate(root, flag, path, "a file", Path::is_file)).collect::<Result<Vec<_>>>()
        };
        let helm = args.helm.as_ref().map(|dir| locate(root, "--helm", dir, "a folder with a Chart.yaml", chart));
        let kustomize = (args.kustomize.as_ref())
            .map(|dir| locate(root, "--kustomize", dir, "a folder with a kustomization.yaml", kustomization));
        let hints = Self {
            helm: helm.transpose()?,
            values: files("--values", &args.values)?,
            kustomize: kustomize.transpose()?,
            samples: files("--sample", &args.sample)?,
        };
        for sample in &hints.samples {
            if read_manifests(&root.join(sample))?.is_empty() {
                return Err(Error::Input(format!("--sample: {} holds no object", sample.display())));
            }
        }
        Ok(hints)
    }
}

/// Looks from the working folder, as a shell completes paths, and then from the repository.
fn locate(root: &Path, flag: &str, given: &Path, wanted: &str, fits: impl Fn(&Path) -> bool) -> Result<PathBuf> {
    let found = [given.to_owned(), root.join(given)].into_iter().find(|path| fits(path));
    let found = found.and_then(|path| path.canonicalize().ok());
    let found = found.ok_or_else(|| Error::Input(format!("{flag}: {} is not {wanted}", given.display())))?;
    Ok(found.strip_prefix(root).unwrap_or(&found).to_owned())
}
