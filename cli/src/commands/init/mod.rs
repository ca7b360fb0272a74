//! `init`: a first configuration, from what a repository holds.

mod controllers;
mod document;
mod hints;
mod identity;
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

use std::io::Write;
use std::path::Path;

use orphanproof_harness::config::Config;
use orphanproof_harness::{Context, Error, Result};

use crate::args::{DEFAULT_CONFIG, Init};
use crate::exit::Exit;
use crate::{inert, print, signals, words};
use controllers::Controllers;
use document::Document;
use hints::Hints;
use install::{Install, Renderer};
use note::Note;
use repository::Repository;
use samples::Finder;
use trial::Experiment;

/// How many installs `--try` may try.
const MOST_INSTALLS: usize = 3;

pub async fn init(args: &Init) -> Result<Exit> {
    let file = args.dir.join(DEFAULT_CONFIG);
    if !args.dir.is_dir() {
        return Err(Error::Input(format!("{} is not a folder", args.dir.display())));
    }
    if !args.print && file.symlink_metadata().is_ok() {
        return Err(Error::Input(format!(
            "{} exists, and init never overwrites; `init --print` shows what it would write",
            file.display()
        )));
    }
    let root = args.dir.canonicalize().context(format_args!("cannot read {}", args.dir.display()))?;
    let mut document = find(&root, &Hints::check(args, &root)?, args.r#try).await?;
    // A flawed attempt is still a better start than none, so a flaw is noted and not returned.
    if !document.samples.chosen.is_empty()
        && let Err(error) = Config::from_text(&document.text(), &file)
    {
        let cause = format!("This file does not load yet, and `orphanproof validate` gives the line: {error}");
        document.notes.push(Note::Todo(cause));
    }
    if args.print {
        return print::document(document.text()).map(|()| Exit::Success);
    }
    std::fs::File::create_new(&file)
        .and_then(|mut new| new.write_all(document.text().as_bytes()))
        .context(format_args!("cannot write {}", file.display()))?;
    summarize(&document, args, &file);
    Ok(Exit::Success)
}

async fn find(root: &Path, hints: &Hints, by_trial: bool) -> Result<Document> {
    let repository = Repository::read(root, &hints.samples);
    let renderer = Renderer::new(&repository, hints).await?;
    let draft = async |mut install: Install, controllers: Controllers| {
        install::adapt(&mut install, controllers.has_entrypoint(), &renderer).await;
        Ok(Document {
            name: identity::name(root, &install),
            version: identity::version(root, &install),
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

fn summarize(document: &Document, args: &Init, file: &Path) {
    let say = |text: String| print::out(inert::line(&text));
    let samples = words::count(document.samples.chosen.len(), "sample");
    say(format!("Wrote {}, with {samples}.", file.display()));
    let guesses = document.all_notes().filter(|note| matches!(note, Note::Guess(_))).count();
    if guesses > 0 {
        say(format!("Check the {} marked GUESS.", words::count(guesses, "comment")));
    }
    let todos = Vec::from_iter(document.all_notes().filter(|note| matches!(note, Note::Todo(_))));
    todos.iter().for_each(|todo| print::out(inert::lines(&todo.to_string())));
    let mut next = "orphanproof run".to_owned();
    if args.dir != Path::new(".") {
        next = format!("{next} {}", words::flag("-f", &file.display().to_string()));
    }
    say(format!("{}: {next}", if todos.is_empty() { "Next" } else { "After that" }));
    if !args.r#try {
        say("Nothing was run. To build the operator and keep what works, delete the file and use `orphanproof init --try`.".to_owned());
    }
}
