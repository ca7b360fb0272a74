//! Shows a run's events on standard error: live on a terminal, and as plain lines elsewhere.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use console::{Term, style};
use indicatif::{HumanBytes, MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use orphanproof_harness::progress::Update;
use orphanproof_suites::outcome::{CaseResult, Event};

use crate::render::text::colour;
use crate::report::Named;
use crate::{inert, print, words};

const STATUS: &str = "{spinner:.cyan} {elapsed:>4.dim} {prefix:.bold}{wide_msg}";
const DOWNLOAD: &str = "  {msg} {bar:28.cyan/dim} {bytes}/{total_bytes}, {eta} left";

/// Dropping it takes the live lines off the terminal.
pub struct Display(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    live: Option<Live>,
    planned: usize,
    finished: usize,
    running: Vec<String>,
    downloads: BTreeMap<String, ProgressBar>,
}

struct Live {
    bars: MultiProgress,
    status: ProgressBar,
}

impl Display {
    pub fn new() -> Self {
        let dumb = std::env::var_os("TERM").is_none_or(|term| term == "dumb");
        let live = (Term::stderr().is_term() && !dumb).then(|| {
            let target = ProgressDrawTarget::term(Term::stderr(), 15);
            let bars = MultiProgress::with_draw_target(target);
            let status = bars.add(ProgressBar::new_spinner().with_style(look(STATUS)));
            status.enable_steady_tick(Duration::from_millis(100));
            Live { bars, status }
        });
        Self(Arc::new(Mutex::new(State { live, ..State::default() })))
    }

    pub fn listener(&self) -> Arc<dyn Fn(Event) + Send + Sync> {
        let state = Arc::clone(&self.0);
        Arc::new(move |event| {
            let mut state = state.lock().unwrap_or_else(PoisonError::into_inner);
            match (state.take_in(event), &state.live) {
                (Some(line), Some(live)) => live.bars.suspend(|| print::err(line)),
                (Some(line), None) => print::err(line),
                (None, _) => {}
            }
        })
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(live) = state.live.take() {
            let bars = state.downloads.values().chain([&live.status]);
            bars.for_each(ProgressBar::finish_and_clear);
        }
    }
}

fn look(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner())
}

impl State {
    /// Updates the live lines, and returns the line that stays, if there is one.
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
            Event::CaseFinished(case) => {
                self.finished += 1;
                self.running.retain(|id| *id != inert::line(&case.id));
                self.status(words::all_of(&self.running));
                Some(self.case_line(&case))
            }
            _ => None,
        }
    }

    /// Gives the text back if there is no live line to show it in.
    fn status(&self, text: String) -> Option<String> {
        let Some(live) = &self.live else {
            return Some(text);
        };
        if self.planned > 0 {
            live.status.set_prefix(format!("{} ", self.position()));
        }
        live.status.set_message(text);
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

    fn download(&mut self, name: String, done: u64, total: u64) -> Option<String> {
        let first = !self.downloads.contains_key(&name);
        let bar = self.downloads.entry(name.clone()).or_insert_with(|| {
            let Some(live) = &self.live else {
                return ProgressBar::hidden();
            };
            let bar = live.bars.add(ProgressBar::new(total));
            bar.with_style(look(DOWNLOAD)).with_message(name.clone())
        });
        if bar.is_finished() {
            return None;
        }
        bar.set_position(done);
        if done >= total {
            bar.finish_and_clear();
            return Some(format!("downloaded {name}"));
        }
        (first && self.live.is_none()).then(|| format!("downloading {name} ({})", HumanBytes(total)))
    }
}

#[cfg(test)]
mod tests {
    use orphanproof_suites::outcome::Verdict;

    use super::*;
    use crate::report::testing::{case, leak};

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
    fn the_templates_parse() {
        for template in [STATUS, DOWNLOAD] {
            assert!(ProgressStyle::with_template(template).is_ok());
        }
    }
}
