//! Works out a first configuration from what a repository holds.

mod controllers;
mod document;
mod hints;
mod install;
pub mod installed;
mod note;
mod offline;
mod paths;
mod permissions;
mod program;
mod repository;
mod samples;
mod stubs;
mod trial;
mod yaml;

use std::path::Path;

use orphanproof_harness::Result;

use crate::args::DEFAULT_CONFIG;
use crate::terminal::signals;
use controllers::Controllers;
pub use document::Document;
pub use hints::Hints;
use install::{Install, Renderer};
pub use note::Note;
use repository::Repository;
use samples::Finder;
use trial::Experiment;

/// How many installs `--try` may try.
const MOST_INSTALLS: usize = 3;

pub async fn find(root: &Path, hints: &Hints, by_trial: bool) -> Result<Document> {
    let repository = Repository::read(root, &hints.samples);
    let renderer = Renderer::new(&repository, hints).await?;
    let draft = async |mut install: Install, controllers: Controllers| {
        install::adapt(&mut install, controllers.has_entrypoint(), &renderer).await;
        Ok(Document {
            name: operator_name(root, &install),
            notes: Vec::new(),
            other_installs: install::alternatives(&repository, hints, &install)?,
            stubs: stubs::of_install(&install),
            samples: Finder::new(&repository, &install).guess(&hints.samples),
            install,
            controllers,
        })
    };
    if !by_trial {
        offline::leave_network()?;
        let install = install::rank(&repository, hints, &renderer, 1).await?.swap_remove(0);
        return draft(install.clone(), controllers::find(&repository, &install)).await;
    }
    let interrupted = signals::interruption()?;
    let ranked = install::rank(&repository, hints, &renderer, MOST_INSTALLS).await?.into_iter().enumerate();
    let (mut drafts, mut of_images) = (Vec::new(), Vec::new());
    for (_, install) in ranked.filter(|(rank, install)| *rank == 0 || install.is_an_operator()).take(MOST_INSTALLS) {
        let controllers = controllers::find(&repository, &install);
        if controllers.has_entrypoint() && !controllers.images.is_empty() {
            of_images.push(draft(install.clone(), controllers.without_programs()).await?);
        }
        drafts.push(draft(install, controllers).await?);
    }
    drafts.extend(of_images);
    let experiment =
        Experiment { repository: &repository, file: &root.join(DEFAULT_CONFIG), interrupted: &interrupted };
    Ok(experiment.best_of(drafts).await)
}

fn operator_name(root: &Path, install: &Install) -> String {
    let of_chart = || installed::chart_name(&root.join(&install.chart()?.dir));
    let of_folder = || Some(paths::file_name(root).to_owned()).filter(|name| !name.trim().is_empty());
    let name = installed::top_level(&root.join("PROJECT"), "projectName").or_else(of_chart).or_else(of_folder);
    name.unwrap_or_else(|| "operator".to_owned())
}
