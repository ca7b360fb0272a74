//! The main packages of a repository.

use std::collections::BTreeMap;
use std::path::Path;

use super::recipes::{self, Recipe};
use super::{Candidate, Program, command};
use crate::commands::init::paths;
use crate::commands::init::repository::Repository;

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
    let recipes = recipes::all(repository);
    let candidates = packages.iter().filter_map(|(dir, text)| {
        let module = dir.ancestors().find(|above| repository.root.join(above).join("go.mod").is_file())?;
        // A Dockerfile's paths start at its own folder, or at the module if it is kept in one such as build/.
        let builds_it = |recipe: &&Recipe| {
            let home = paths::folder(&recipe.file);
            let is_own_module = home != module && repository.root.join(home).join("go.mod").is_file();
            paths::normalize(&home.join(&recipe.package)) == *dir
                || (!is_own_module && home.starts_with(module) && module.join(&recipe.package) == *dir)
        };
        Some(candidate(repository, module, dir, text, &Vec::from_iter(recipes.iter().filter(builds_it))))
    });
    candidates.collect()
}

fn is_source(path: &Path) -> bool {
    paths::has_extension(path, &["go"]) && !paths::file_name(path).ends_with("_test.go")
}

fn candidate(repository: &Repository, module: &Path, dir: &Path, text: &str, recipes: &[&Recipe]) -> Candidate {
    let absolute = repository.root.join(dir);
    let own = paths::file_name(&absolute);
    let name = if own == "cmd" { paths::file_name(paths::folder(&absolute)) } else { own };
    let package = dir.strip_prefix(module).unwrap_or(dir);
    let is_only = paths::depth(package) == 0 || package == Path::new("cmd");
    let output = Path::new("bin").join(if is_only { "manager" } else { name });

    let mut build = command(["go", "build"]);
    if paths::depth(module) > 0 {
        build.extend(["-C".to_owned(), paths::explicit(module)]);
    }
    if let Some(tags) = recipes.iter().find_map(|recipe| recipe.tags.as_deref()) {
        build.extend(command(["-tags", tags]));
    }
    build.extend(["-o".to_owned(), paths::shown(&output), paths::explicit(package)]);
    let named = |recipe: &&Recipe| (recipe.file.clone(), recipe.output.as_deref().unwrap_or(name).to_owned());
    Candidate {
        source: dir.to_owned(),
        name: name.to_owned(),
        builds: recipes.iter().map(named).collect(),
        starts_controller: CONTROLLER_SIGNS.iter().any(|sign| text.contains(sign)),
        program: Program { build: Some(build), entrypoint: vec![paths::explicit(&module.join(output))] },
    }
}
