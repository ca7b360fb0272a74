//! `init --try`: runs the candidates, and keeps what works.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use orphanproof_harness::config::Config;
use orphanproof_harness::{Error, Result};
use orphanproof_suites::{CancellationToken, Options, SampleTrial, Trial, try_samples};
use regex::Regex;

use super::document::Document;
use super::note::Note;
use super::paths;
use super::repository::Repository;
use super::samples::{Finder, Sample, Samples};
use super::stubs::{self, Stub};
use crate::terminal::print;
use crate::terminal::progress::Display;
use crate::{inert, words};

/// These and the timeouts keep a trial to about five minutes on two cores.
const MOST_TRIED: usize = 20;
const MOST_ROUNDS: usize = 4;
const STARTUP: Duration = Duration::from_secs(45);
const READY: Duration = Duration::from_secs(25);
const CLEANUP: Duration = Duration::from_secs(5);
/// Each sample adds minutes to a run.
const MOST_CHOSEN: usize = 4;

/// A sample in the form that has got furthest, and what its trial has shown.
struct Candidate {
    sample: Sample,
    seen: Option<SampleTrial>,
    /// The form in which the next round tries it.
    due: Option<Sample>,
}

impl Candidate {
    fn works(&self) -> bool {
        self.seen.as_ref().is_some_and(|seen| seen.trouble.is_none())
    }

    /// Further needs are kept only if they have helped.
    fn note(&mut self, tried: Sample, seen: SampleTrial) {
        let has_helped = self.seen.as_ref().is_none_or(|before| seen.footprint.len() > before.footprint.len());
        if has_helped || seen.trouble.is_none() || tried.needs == self.sample.needs {
            (self.sample, self.seen) = (tried, Some(seen));
        }
    }
}

pub struct Experiment<'a> {
    pub repository: &'a Repository,
    /// Where the configuration will be.
    pub file: &'a Path,
    pub interrupted: &'a CancellationToken,
}

impl Experiment<'_> {
    /// The first draft whose controller starts, with the samples that work. Failing that, the first draft as it is.
    pub async fn best_of(&self, mut drafts: Vec<Document>) -> Document {
        let mut failures = Vec::new();
        for draft in drafts.iter().filter(|draft| !draft.samples.chosen.is_empty()) {
            let way = if draft.controllers.has_entrypoint() { "the repository's program" } else { "its image" };
            let label = format!("{} with {way}", paths::shown(draft.install.step.path()));
            say(0, &format!("Trying the install {label}."));
            match self.improve(draft.clone()).await {
                Ok(mut document) => {
                    document.install.notes.extend(failures.into_iter().map(Note::Seen));
                    return document;
                }
                Err(error) => {
                    let error = self.portable(&error.to_string());
                    say(2, &format!("It did not start: {error}"));
                    failures.push(format!(
                        "The install {label} did not start: {}",
                        error.lines().next().unwrap_or_default()
                    ));
                }
            }
        }
        let mut first = drafts.swap_remove(0);
        let mut failures = failures.into_iter();
        first.notes.extend(failures.next().map(Note::Todo).into_iter().chain(failures.map(Note::Seen)));
        first
    }

    /// Each round tries the samples for which the last one has taught something new.
    async fn improve(&self, mut document: Document) -> Result<Document> {
        let (install, guessed) = (document.install.clone(), document.samples.clone());
        let finder = Finder::new(self.repository, &install);
        let all = guessed.chosen.iter().chain(&guessed.others).cloned().enumerate();
        let mut candidates = Vec::from_iter(all.map(|(rank, mut sample)| {
            sample.notes.retain(|note| !matches!(note, Note::Guess(_)));
            sample.objection =
                sample.objection.take().or_else(|| self.load(&document, [&sample]).err().map(|it| it.to_string()));
            Candidate {
                due: (rank < MOST_TRIED && sample.objection.is_none()).then(|| sample.clone()),
                sample,
                seen: None,
            }
        }));
        let mut proven_stubs = document.stubs.len();
        for round in 1..=MOST_ROUNDS {
            let has_results = candidates.iter().any(|candidate| candidate.seen.is_some());
            let has_working = candidates.iter().any(Candidate::works);
            let mut due = Vec::from_iter(candidates.iter_mut().filter(|candidate| candidate.due.is_some()));
            if due.is_empty() || self.interrupted.is_cancelled() {
                break;
            }
            let trial = self.run(self.load(&document, due.iter().flat_map(|candidate| &candidate.due))?).await;
            let may_go_on = round < MOST_ROUNDS && !self.interrupted.is_cancelled();
            let troubles = Vec::from_iter(trial.samples.iter().flatten().map(|seen| seen.trouble.as_deref()));
            let has_working = has_working || troubles.contains(&None);
            let complaints = String::from_iter(troubles.into_iter().flatten());
            // An operator that works may only be probing for a kind, and a stub would switch it to another mode.
            let is_needed =
                |stub: &Stub| !has_working || complaints.contains(&stub.kind) || complaints.contains(&stub.plural);
            let mut stubs = stubs::wanted(&trial);
            stubs.retain(|stub| may_go_on && is_needed(stub) && !document.stubs.contains(stub));
            match trial.error.filter(|_| stubs.is_empty()) {
                Some(error) if !has_results => return Err(error),
                Some(error) => {
                    say(2, &format!("The operator did not start again, so the earlier results stand: {error}"));
                    document.stubs.truncate(proven_stubs);
                    break;
                }
                None if trial.samples.iter().any(Option::is_some) => proven_stubs = document.stubs.len(),
                None => {}
            }
            for (candidate, seen) in due.iter_mut().zip(trial.samples) {
                if let Some(seen) = seen {
                    self.take_in(candidate, seen, &document, may_go_on.then_some(&finder));
                }
            }
            stubs.iter().for_each(|it| {
                say(2, &format!("The operator needs {} in {}, which gets a stub.", it.kind, it.api_version))
            });
            // A stub may change what any sample does.
            for candidate in candidates.iter_mut().filter(|it| it.seen.is_some() && !stubs.is_empty()) {
                candidate.due.get_or_insert_with(|| candidate.sample.clone());
            }
            document.stubs.extend(stubs);
        }
        if candidates.iter().any(|candidate| candidate.seen.is_some()) {
            document.samples = choose(candidates);
        } else if !self.interrupted.is_cancelled() {
            let cause = candidates.into_iter().find_map(|candidate| candidate.sample.objection);
            return Err(Error::Input(cause.unwrap_or("no sample could be tried".to_owned())));
        }
        Ok(document)
    }

    /// Reports a candidate's trial. With a `finder`, one that does not work gets further needs for the next round.
    fn take_in(&self, candidate: &mut Candidate, mut seen: SampleTrial, document: &Document, finder: Option<&Finder>) {
        let Some(tried) = candidate.due.take() else { return };
        seen.trouble = seen.trouble.map(|text| self.portable(&text));
        report(&tried, &seen);
        let mended = finder.zip(seen.trouble.as_ref());
        let mended = mended.and_then(|(finder, trouble)| finder.with_more_needs(&tried, &missing(&seen, trouble)));
        candidate.due = mended.filter(|sample| self.load(document, [sample]).is_ok());
        if let Some(sample) = &candidate.due {
            let needs = sample.needs.iter().map(|file| paths::shown(file));
            let namespaces = sample.namespaces.iter().map(|name| format!("the Namespace {name}"));
            say(4, &format!("It is tried again with {}.", words::all_of(needs.chain(namespaces))));
        }
        candidate.note(tried, seen);
    }

    /// The text may go into the configuration, which others check out elsewhere.
    fn portable(&self, text: &str) -> String {
        text.replace(&format!("{}/", self.repository.root.display()), "")
    }

    fn load<'s>(&self, document: &Document, samples: impl IntoIterator<Item = &'s Sample>) -> Result<Config> {
        let samples = Samples { chosen: samples.into_iter().cloned().collect(), ..Samples::default() };
        Config::from_text(&Document { samples, ..document.clone() }.text(), self.file)
    }

    async fn run(&self, mut config: Config) -> Trial {
        (config.timeouts.startup, config.timeouts.ready, config.timeouts.cleanup) = (STARTUP, READY, CLEANUP);
        let (display, mut options) = (Display::new(), Options::default());
        (options.listener, options.cancel) = (Some(display.listener()), self.interrupted.child_token());
        options.cluster.own_program = std::env::current_exe().ok();
        try_samples(&config, &options).await
    }
}

/// What the operator has missed, each as a kind or a resource, and a name.
///
/// A read from its cache makes no request, and shows only in its complaint.
fn missing(seen: &SampleTrial, trouble: &str) -> Vec<(String, String)> {
    let complaints = Regex::new(r#"([\w.-]+) \\*"([a-z0-9.-]+)\\*" not found"#).into_iter();
    let complaints = complaints.flat_map(|it| Vec::from_iter(it.captures_iter(trouble).map(|found| found.extract().1)));
    let requests = seen.missing.iter().map(|object| [&*object.kind, &*object.name]);
    words::distinct(complaints.chain(requests).map(|[kind, name]| (kind.to_owned(), name.to_owned())))
}

/// Each kind of a footprint once, after whether it is namespaced.
fn kinds(seen: &SampleTrial) -> BTreeSet<(bool, &str)> {
    seen.footprint.iter().map(|object| (object.namespace.is_some(), &*object.kind)).collect()
}

fn made(seen: &SampleTrial) -> String {
    words::all_of(kinds(seen).into_iter().map(|(_, kind)| kind))
}

/// The samples that work and together cover the most kinds. If none works, the one that got furthest.
fn choose(mut candidates: Vec<Candidate>) -> Samples {
    let (mut chosen, mut covered) = (Vec::new(), BTreeSet::new());
    let has_working = candidates.iter().any(Candidate::works);
    while chosen.len() < if has_working { MOST_CHOSEN } else { 1 } {
        let news = candidates.iter().enumerate().filter_map(|(index, Candidate { sample, seen, .. })| {
            let seen = seen.as_ref().filter(|seen| seen.trouble.is_none() == has_working)?;
            // Each owner's kind has a cleanup of its own.
            let kinds =
                kinds(seen).into_iter().map(|(is_namespaced, kind)| (is_namespaced, format!("{}/{kind}", sample.kind)));
            let new = Vec::from_iter(kinds.filter(|kind| !covered.contains(kind)));
            (!new.is_empty() || !has_working).then_some((index, new))
        });
        let gain = |new: &[(bool, String)]| (new.iter().filter(|(is_namespaced, _)| !is_namespaced).count(), new.len());
        let Some((index, new)) = news.rev().max_by_key(|(_, new)| gain(new)) else { break };
        covered.extend(new);
        let Candidate { mut sample, seen, .. } = candidates.remove(index);
        sample.notes.extend(seen.map(|seen| match &seen.trouble {
            None => Note::Seen(format!("In the trial the operator made {}.", made(&seen))),
            Some(trouble) => Note::Todo(format!("No sample worked, and this one got furthest: {trouble}")),
        }));
        chosen.push(sample);
    }
    // Those that work come first, and those that were not tried last.
    candidates.sort_by_key(|candidate| candidate.seen.as_ref().map_or(2, |seen| u8::from(seen.trouble.is_some())));
    let others = candidates.into_iter().map(|Candidate { mut sample, seen, .. }| {
        let seen = seen.map(|seen| seen.trouble.clone().unwrap_or_else(|| format!("works, and makes {}", made(&seen))));
        sample.objection = seen.or(sample.objection).or(Some("not tried".to_owned()));
        sample
    });
    Samples { chosen, others: others.collect(), notes: Vec::new() }
}

fn report(sample: &Sample, seen: &SampleTrial) {
    let label = format!("{} in {}", sample.kind, paths::shown(&sample.file));
    match &seen.trouble {
        None => say(2, &format!("{label} works, and makes {}.", made(seen))),
        Some(trouble) => {
            say(2, &format!("{label} does not work:"));
            say(4, trouble);
        }
    }
}

fn say(indent: usize, text: &str) {
    text.lines().for_each(|line| print::err(format!("{:indent$}{}", "", inert::line(line))));
}
