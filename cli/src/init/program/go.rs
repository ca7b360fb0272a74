//! The main packages of a repository.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Candidate, Program, command};
use crate::init::paths;
use crate::init::repository::Repository;

const CONTROLLER_SIGNS: [&str; 5] = ["NewManager(", "manager.New(", "leaderelection", "InformerFactory", "sharedmain."];

pub fn candidates(repository: &Repository) -> Vec<Candidate> {
    let mut packages: BTreeMap<&Path, String> = BTreeMap::new();
    for path in repository.files.iter().filter(|path| is_source(path)) {
        let text = repository.text(path);
        if text.lines().any(|line| line.split_whitespace().take(2).eq(["package", "main"])) {
            *packages.entry(paths::folder(path)).or_default() += &text;
        }
    }
    packages.retain(|_, text| text.contains("func main()") && !text.contains("func main() {}"));
    let candidates = packages.iter().filter_map(|(dir, text)| {
        let module = dir.ancestors().find(|above| repository.root.join(above).join("go.mod").is_file())?;
        Some(candidate(module, dir, text))
    });
    candidates.collect()
}

fn is_source(path: &Path) -> bool {
    paths::has_extension(path, &["go"]) && !paths::file_name(path).ends_with("_test.go")
}

fn candidate(module: &Path, dir: &Path, text: &str) -> Candidate {
    let package = dir.strip_prefix(module).unwrap_or(dir);
    let home = if package.ends_with("cmd") { paths::folder(package) } else { package };
    // Kubebuilder gives this name to the main program of a module.
    let name = if paths::depth(home) == 0 { "manager" } else { paths::file_name(home) };
    let output = Path::new("bin").join(name);

    let mut build = command(["go", "build"]);
    if paths::depth(module) > 0 {
        build.extend(["-C".to_owned(), paths::explicit(module)]);
    }
    build.extend(["-o".to_owned(), paths::shown(&output), paths::explicit(package)]);
    Candidate {
        source: dir.to_owned(),
        name: name.to_owned(),
        starts_controller: CONTROLLER_SIGNS.iter().any(|sign| text.contains(sign)),
        program: Program { build: Some(build), entrypoint: vec![paths::explicit(&module.join(output))] },
    }
}
