//! `demo`: the reference operator, once with a leak and once without.

use std::path::Path;

use console::style;
use orphanproof_fixtures::{Project, Switch};
use orphanproof_harness::{Context, Error, Result};
use orphanproof_suites::outcome::Verdict;
use tokio_util::sync::CancellationToken;

use super::run::conduct;
use crate::args::{Demo, Subject};
use crate::exit::Exit;
use crate::gate::Gate;
use crate::output::folder::Folder;
use crate::render::terminal;
use crate::report::{Named, Report, RunKey};
use crate::terminal::{print, signals};

struct Act {
    folder: &'static str,
    title: &'static str,
    switches: &'static [Switch],
    scenarios: &'static [&'static str],
    timeouts: Option<&'static str>,
    expected: Verdict,
}

const ACTS: [Act; 2] = [
    Act {
        folder: "leaky",
        title: "An operator that forgets a ClusterRole and its binding",
        switches: &[Switch::LeaksClusterRbac],
        scenarios: &["delete"],
        // A leak is proven by waiting out the deadline. A clean run never waits for it.
        timeouts: Some("{cleanup: 5s}"),
        expected: Verdict::Fail,
    },
    Act {
        folder: "correct",
        title: "The same operator with the bug fixed, in the whole core profile",
        switches: &[],
        scenarios: &[],
        timeouts: None,
        expected: Verdict::Pass,
    },
];

pub async fn demo(args: &Demo) -> Result<Exit> {
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let root = args.out.as_deref().unwrap_or(scratch.path());
    if root.read_dir().map_or(root.exists(), |mut entries| entries.next().is_some()) {
        let cause = format!("{} is not an empty folder: pass another --out", root.display());
        return Err(Error::Input(cause));
    }
    let interrupted = signals::interruption()?;
    for (act, number) in ACTS.iter().zip(1..) {
        let title = format!("{number} of {}: {}", ACTS.len(), act.title);
        print::out(style(title).bold().underlined().to_string());
        let report = play(act, &root.join(act.folder), args, &interrupted).await?;
        print::out(terminal::render(&report, false) + "\n");
        let leaks = report.findings().any(|found| report.fails(found) && found.finding.rule == "orphaned");
        if report.verdict != act.expected || leaks != (act.expected == Verdict::Fail) {
            return Err(Error::Environment(format!(
                "the demo went wrong: the {} operator should {} on its cleanup, and the verdict \
                 is {}; try `orphanproof doctor`",
                act.folder,
                act.expected.name(),
                report.verdict.name()
            )));
        }
    }
    print::out("As expected, the leaky operator failed and the correct one passed.");
    print::out(match &args.out {
        Some(dir) => format!("Their projects and reports are in {}.", dir.display()),
        None => "To keep their projects and reports, pass --out DIR.".to_owned(),
    });
    print::out("To judge your own, run `orphanproof init` in its repository.");
    Ok(Exit::Success)
}

async fn play(act: &Act, dir: &Path, args: &Demo, stop: &CancellationToken) -> Result<Report> {
    let program = std::env::current_exe().context("cannot find the orphanproof program")?;
    let project = Project {
        command: vec![program.display().to_string(), "reference-operator".into()],
        switches: act.switches.to_vec(),
        timeouts: act.timeouts.map(str::to_owned),
        ..Project::default()
    };
    let mut subject =
        Subject { file: Some(project.write(dir).context("cannot write the demo")?), ..Subject::default() };
    subject.cluster.bin_dir = args.bin_dir.clone();
    subject.selection.scenario = act.scenarios.iter().map(|&id| id.to_owned()).collect();
    let config = subject.load().await?;
    let options = subject.options(args.kubernetes_version.as_deref())?;

    let folder = Folder::claim(&dir.join("orphanproof-out"))?;
    let series = vec![(RunKey::default(), options)];
    let (report, _) = conduct(&config, series, Gate::default(), &folder, stop).await?;
    folder.write_reports(&report)?;
    Ok(report)
}
