//! Shows a run's events on standard error: live on a terminal, and as plain lines elsewhere.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use console::{Term, style};
use indicatif::{HumanBytes, HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};
use orphanproof_harness::progress::{Progress, Update};
use orphanproof_suites::outcome::{CaseResult, Estimate, Event, Waiting};

use crate::report::Named;
use crate::terminal::print;
use crate::terminal::text::colour;
use crate::{inert, words};

const STATUS: &str = "{spinner:.cyan} {elapsed:>4.dim} {prefix:.bold}{wide_msg}";
/// A log gets an estimate, and news of each case's wait, no more often than this.
const BETWEEN_NEWS: Duration = Duration::from_secs(30);
/// A shorter wait is no news in a log.
const SHORTEST_WAIT: Duration = Duration::from_secs(5);

/// Dropping it takes the live line off the terminal.
pub struct Display(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    live: Option<ProgressBar>,
    planned: usize,
    finished: usize,
    running: Vec<String>,
    estimate: Estimate,
    /// When a log last got one.
    estimated: Option<Instant>,
    /// By case, when a log last got news of its wait.
    waits: BTreeMap<String, Instant>,
    /// By name, the bytes that have arrived and their total.
    downloads: BTreeMap<String, (u64, u64)>,
}

impl Display {
    pub fn new() -> Self {
        let dumb = std::env::var_os("TERM").is_none_or(|term| term == "dumb");
        let live = (Term::stderr().is_term() && !dumb).then(|| {
            let look = ProgressStyle::with_template(STATUS).unwrap_or_else(|_| ProgressStyle::default_spinner());
            let line =
                ProgressBar::with_draw_target(None, ProgressDrawTarget::term(Term::stderr(), 15)).with_style(look);
            line.enable_steady_tick(Duration::from_millis(100));
            line
        });
        Self(Arc::new(Mutex::new(State { live, ..State::default() })))
    }

    /// For work of the harness that is no part of a run.
    pub fn progress(&self) -> Progress {
        let listener = self.listener();
        Progress::new(move |update| listener(Event::Progress(update)))
    }

    pub fn listener(&self) -> Arc<dyn Fn(Event) + Send + Sync> {
        let state = Arc::clone(&self.0);
        Arc::new(move |event| {
            let mut state = state.lock().unwrap_or_else(PoisonError::into_inner);
            match (state.take_in(event), &state.live) {
                (Some(line), Some(live)) => live.suspend(|| print::err(line)),
                (Some(line), None) => print::err(line),
                (None, _) => {}
            }
        })
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        if let Some(live) = self.0.lock().unwrap_or_else(PoisonError::into_inner).live.take() {
            live.finish_and_clear();
        }
    }
}

impl State {
    /// Updates the live line, and returns the line that stays, if there is one.
    fn take_in(&mut self, event: Event) -> Option<String> {
        match event {
            Event::Progress(Update::Step(text)) => self.status(inert::line(&text)),
            Event::Progress(Update::Download { name, done, total }) => self.download(inert::line(&name), done, total),
            Event::Planned(cases) => {
                self.planned = cases;
                None
            }
            Event::CaseStarted(id) => {
                let line = format!("running {}", inert::line(&id));
                self.running.push(inert::line(&id));
                self.status(words::all_of(&self.running)).and(Some(line))
            }
            Event::Waiting(Waiting { case, what_is_left, waited, .. }) => {
                let line = self.status(inert::line(&format!("{case}: {what_is_left}")))?;
                let is_due =
                    waited >= SHORTEST_WAIT && self.waits.get(&case).is_none_or(|at| at.elapsed() > BETWEEN_NEWS);
                is_due.then_some(line).inspect(|_| _ = self.waits.insert(case, Instant::now()))
            }
            Event::CaseFinished(case) => {
                self.finished += 1;
                self.running.retain(|id| *id != inert::line(&case.id));
                self.status(words::all_of(&self.running));
                Some(self.case_line(&case))
            }
            Event::Estimate(estimate) => {
                let is_news = std::mem::replace(&mut self.estimate, estimate).is_lower_bound != estimate.is_lower_bound;
                self.show_position();
                let is_due = is_news || self.estimated.is_none_or(|at| at.elapsed() > BETWEEN_NEWS);
                let line = self.what_is_left().filter(|_| is_due && self.live.is_none());
                line.inspect(|_| self.estimated = Some(Instant::now()))
            }
            _ => None,
        }
    }

    fn what_is_left(&self) -> Option<String> {
        let Estimate { cases, time, is_lower_bound, .. } = self.estimate;
        let (cases, time) = (words::count(cases, "case"), HumanDuration(time));
        (self.estimate.cases > 0).then(|| match is_lower_bound {
            true => format!("at least {cases} and {time} left"),
            false => format!("{cases} left, about {time}"),
        })
    }

    fn show_position(&self) {
        if let Some(live) = self.live.as_ref().filter(|_| self.planned > 0) {
            let left = self.what_is_left().map(|left| format!("{left}: ")).unwrap_or_default();
            live.set_prefix(format!("{} {left}", self.position()));
        }
    }

    /// Gives the text back if there is no live line to show it in.
    fn status(&self, text: String) -> Option<String> {
        let Some(live) = &self.live else {
            return Some(text);
        };
        self.show_position();
        live.set_message(text);
        None
    }

    fn position(&self) -> String {
        format!("[{}/{}]", self.finished, self.planned.max(self.finished))
    }

    fn case_line(&self, case: &CaseResult) -> String {
        let verdict = colour(case.verdict).for_stderr().apply_to(case.verdict.name());
        let rules = words::distinct(case.findings.iter().map(|finding| &*finding.rule));
        let duration = words::duration(case.duration_ms);
        let details = inert::line(&words::all_of(rules.into_iter().chain([&*duration])));
        let details = style(format!("({details})")).for_stderr().dim();
        let (position, id) = (self.position(), inert::line(&case.id));
        format!("{position} {verdict} {id} {details}")
    }

    /// Downloads that run side by side share the live line.
    fn download(&mut self, name: String, done: u64, total: u64) -> Option<String> {
        let before = self.downloads.insert(name.clone(), (done, total));
        let running = self.downloads.iter().filter(|(_, (done, total))| done < total);
        let each = running.map(|(name, (done, total))| {
            format!("downloading {name} ({} of {})", HumanBytes(*done), HumanBytes(*total))
        });
        let is_log = self.status(words::all_of(each)).is_some();
        if done >= total {
            return before.is_none_or(|(done, total)| done < total).then(|| format!("downloaded {name}"));
        }
        (before.is_none() && is_log).then(|| format!("downloading {name} ({})", HumanBytes(total)))
    }
}

#[cfg(test)]
mod tests {
    use orphanproof_suites::outcome::Verdict;

    use super::*;
    use crate::gate::testing::{case, leak};

    #[test]
    fn a_log_gets_one_inert_line_for_each_piece_of_news() {
        let download = |done| {
            let name = "etcd".to_owned();
            let total = 2048;
            Event::Progress(Update::Download { name, done, total })
        };
        let events = [
            download(0),
            download(1024),
            download(2048),
            download(2048),
            Event::Progress(Update::Step("installing \x1b[2J\nx".into())),
            Event::Planned(2),
            Event::CaseStarted("delete/widget".into()),
            Event::CaseFinished(case("delete/widget", Verdict::Fail, [leak("a")]).into()),
        ];
        let mut state = State::default();
        let lines: Vec<_> = events.into_iter().filter_map(|e| state.take_in(e)).collect();
        assert_eq!(
            console::strip_ansi_codes(&lines.join("\n")),
            "downloading etcd (2.00 KiB)\n\
             downloaded etcd\n\
             installing \\u{1b}[2J\\nx\n\
             running delete/widget\n\
             [1/2] fail delete/widget (orphaned, 1.20s)"
        );
    }

    #[test]
    fn a_log_gets_an_estimate_at_first_and_again_once_every_case_is_known() {
        let mut state = State::default();
        let lines =
            [(5, 20, true), (4, 15, true), (160, 300, false), (159, 298, false)].map(|(cases, seconds, low)| {
                let mut estimate = Estimate::default();
                (estimate.cases, estimate.time, estimate.is_lower_bound) = (cases, Duration::from_secs(seconds), low);
                state.take_in(Event::Estimate(estimate)).unwrap_or_default()
            });
        assert_eq!(lines, ["at least 5 cases and 20 seconds left", "", "160 cases left, about 5 minutes", ""]);
    }

    #[test]
    fn a_log_learns_what_a_long_wait_is_for() {
        let mut state = State::default();
        let lines = [("a", 2), ("a", 6), ("a", 8), ("b", 8)].map(|(case, seconds)| {
            let mut waiting = Waiting::default();
            (waiting.case, waiting.waited) = (case.to_owned(), Duration::from_secs(seconds));
            waiting.what_is_left = "still there: \x1b[2J".to_owned();
            state.take_in(Event::Waiting(waiting)).unwrap_or_default()
        });
        assert_eq!(lines, ["", "a: still there: \\u{1b}[2J", "", "b: still there: \\u{1b}[2J"]);
    }

    #[test]
    fn the_template_parses() {
        assert!(ProgressStyle::with_template(STATUS).is_ok());
    }
}
