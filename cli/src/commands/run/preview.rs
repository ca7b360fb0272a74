//! `validate` and `run --dry-run`: all that can be said with no cluster.

use console::style;
use jiff::Timestamp;
use orphanproof_harness::Result;
use orphanproof_harness::cluster::Provider;
use orphanproof_harness::config::Config;
use orphanproof_suites::{Options, Review};

use super::{programs, series};
use crate::args::Validate;
use crate::exit::Exit;
use crate::gate::waivers;
use crate::report::{RunKey, describe_waiver};
use crate::terminal::print;
use crate::terminal::progress::Display;
use crate::{inert, words};

pub async fn validate(mut args: Validate) -> Result<Exit> {
    let config = args.subject.load().await?;
    let lines: fn(&Review) -> &[String] = if args.plan { |review| &review.plan } else { |review| &review.summary };
    let reviews = show(&config, series(&args.subject, 1)?, lines).await?;
    for warning in words::distinct(reviews.iter().flat_map(|review| &review.warnings)) {
        print::warning(warning);
    }
    let hint = if args.plan { "" } else { " --plan lists every object and case." };
    print::out(format!("{}{hint}", style("The configuration is valid.").green()));
    Ok(Exit::Success)
}

pub(super) async fn dry_run(config: &Config, series: Vec<(RunKey, Options)>) -> Result<Exit> {
    show(config, series, |review| &review.plan).await.map(|_| Exit::Success)
}

pub(super) async fn review(config: &Config, mut options: Options) -> Result<Review> {
    let display = Display::new();
    options.listener = Some(display.listener());
    orphanproof_suites::review(config, &options).await
}

/// Prints `lines` of the review for each Kubernetes version, then warns of missing programs and expired waivers.
async fn show(config: &Config, series: Vec<(RunKey, Options)>, lines: fn(&Review) -> &[String]) -> Result<Vec<Review>> {
    let runs_processes = series.iter().any(|(_, options)| options.cluster.provider == Provider::Local);
    let mut reviews = Vec::new();
    for (key, options) in series.into_iter().filter(|(key, _)| key.repeat <= Some(1)) {
        if let Some(version) = key.requested_version {
            print::out(inert::line(&format!("Kubernetes {version}")));
        }
        let review = review(config, options).await?;
        lines(&review).iter().for_each(|line| print::out(inert::lines(line)));
        reviews.push(review);
    }
    config.notes.iter().for_each(|note| print::warning(note));
    if runs_processes {
        programs::missing(config).for_each(|complaint| print::warning(&complaint));
    }
    for waiver in &config.waivers {
        if waivers::has_expired(waiver, Timestamp::now()) {
            let waiver = describe_waiver(waiver);
            print::warning(&format!("{waiver} has expired, and will fail the run"));
        }
    }
    Ok(reviews)
}
