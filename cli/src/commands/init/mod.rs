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
mod yaml;

use std::io::Write;
use std::path::Path;

use orphanproof_harness::config::Config;
use orphanproof_harness::{Context, Error, Result};

use crate::args::{DEFAULT_CONFIG, Init};
use crate::exit::Exit;
use crate::{inert, print, words};
use document::Document;
use hints::Hints;
use install::Renderer;
use note::Note;
use repository::Repository;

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
    let mut document = draft(&root, &Hints::check(args, &root)?).await?;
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
    summarize(&document, &args.dir, &file);
    Ok(Exit::Success)
}

async fn draft(root: &Path, hints: &Hints) -> Result<Document> {
    let repository = Repository::read(root, &hints.samples);
    let renderer = Renderer::new(&repository, hints).await?;
    offline::leave_network()?;
    let (mut install, other_installs) = install::choose(&repository, hints, &renderer).await?;
    let controllers = controllers::find(&repository, &install);
    install::adapt(&mut install, controllers.is_local(), &renderer).await;
    let samples = samples::choose(&repository, &install, &hints.samples);
    Ok(Document {
        name: identity::name(root, &install),
        version: identity::version(root, &install),
        notes: Vec::new(),
        install,
        other_installs,
        controllers,
        samples,
    })
}

fn summarize(document: &Document, dir: &Path, file: &Path) {
    let say = |text: String| print::out(inert::line(&text));
    let samples = words::count(document.samples.chosen.len(), "sample");
    say(format!("Wrote {}, with {samples}.", file.display()));
    if !document.controllers.is_local() {
        say("It runs the operator's image on kind, which needs Docker or Podman.".to_owned());
    }
    let (guesses, todos): (Vec<_>, Vec<_>) = document.all_notes().partition(|note| matches!(note, Note::Guess(_)));
    if !guesses.is_empty() {
        say(format!("Check the {} marked GUESS.", words::count(guesses.len(), "comment")));
    }
    todos.iter().for_each(|todo| say(todo.to_string()));
    let mut next = "orphanproof run".to_owned();
    if dir != Path::new(".") {
        next = format!("{next} {}", words::flag("-f", &file.display().to_string()));
    }
    say(format!("{}: {next}", if todos.is_empty() { "Next" } else { "After that" }));
}
