//! Finds the CRDs of an install that leaves them to the user.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use orphanproof_harness::kube::object::Object;
use serde_json::Value;

use super::{Chart, Install, Renderer, Step, chart, plain};
use crate::init::paths;
use crate::init::permissions::grants;
use crate::init::repository::{ManifestFile, Repository};
use crate::words;

/// Prefers a chart of CRDs beside the operator's chart.
pub async fn add(install: &mut Install, repository: &Repository, renderer: &Renderer) {
    let of_chart = install.chart().and_then(|own| {
        let is_beside = |dir: &&Path| *dir != own.dir && dir.parent() == own.dir.parent() && chart::is_for_crds(dir);
        let dir = chart::folders(repository).into_iter().find(is_beside)?;
        Some(Step::Helm(Chart { namespace: own.namespace.clone(), ..Chart::new(&repository.root, dir, &[]) }))
    });
    if let Some(step) = of_chart
        && let Ok(objects) = renderer.objects(&step).await
    {
        install.objects.extend(objects);
        install.crds = Some(step);
    } else if let Some(chosen) = best_folder(repository, &install.objects) {
        install.objects.extend(chosen.iter().flat_map(|file| file.objects()).cloned());
        install.crds = Some(Step::Manifests(plain::shorten(repository, &chosen)));
    }
}

/// The files of CRDs that suit the roles among `installed`.
pub fn files(repository: &Repository, installed: &[Value]) -> Option<Vec<PathBuf>> {
    best_folder(repository, installed).map(|chosen| plain::shorten(repository, &chosen))
}

fn best_folder<'a>(repository: &'a Repository, installed: &[Value]) -> Option<Vec<&'a ManifestFile>> {
    let only_crds = |file: &&ManifestFile| file.kinds.iter().all(|kind| kind == "CustomResourceDefinition");
    let all: Vec<_> = repository.manifests.iter().filter(only_crds).filter(|f| !paths::is_test(f.folder())).collect();
    let within = |dir: &Path| Vec::from_iter(all.iter().copied().filter(|file| file.folder() == dir));
    let mut dirs = words::distinct(all.iter().map(|file| file.folder()));
    let count = |dir: &Path| within(dir).iter().map(|file| file.kinds.len()).sum::<usize>();
    dirs.sort_by_cached_key(|dir| {
        (!paths::has_word(dir, &["crd", "crds"]), paths::is_example(dir), Reverse(count(dir)))
    });
    let first = |is_wanted: &dyn Fn(&Value) -> bool| {
        // A patch of a CRD has no names.
        let is_usable = |crd: &Value| !crd.text("/spec/names/kind").is_empty() && is_wanted(crd);
        let usable = |dir: &&Path| {
            let mut files = within(dir);
            files.retain(|file| file.objects().iter().any(is_usable));
            (!files.is_empty()).then(|| plain::without_repeats(files))
        };
        dirs.iter().find_map(usable)
    };
    // A repository may also keep the CRDs of other projects, which the operator has no role for.
    first(&|crd| grants(installed, crd.text("/spec/group"))).or_else(|| first(&|_| true))
}
