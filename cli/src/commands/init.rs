//! `init`: writes a first configuration, and says what is left to do.

use std::io::Write;
use std::path::Path;

use orphanproof_harness::config::Config;
use orphanproof_harness::{Context, Error, Result};

use crate::args::{DEFAULT_CONFIG, Init};
use crate::exit::Exit;
use crate::init::{Document, Hints, Note, find};
use crate::terminal::print;
use crate::{inert, words};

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
