//! The command line. Doc comments here are the text of `--help`.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use orphanproof_harness::cluster::Provider;
use orphanproof_suites::outcome::{Severity, Shard};

use crate::catalog;
use crate::render::Format;

pub const DEFAULT_CONFIG: &str = "orphanproof.yaml";
const DEFAULT_OUT: &str = "orphanproof-out";
const EXIT_STATUS: &str = "Exit status: 0 conforms, 1 the operator failed, \
    2 bad usage or configuration, 3 inconclusive or the environment broke.";

/// Proves that a Kubernetes operator cleans up after itself.
#[derive(Parser)]
#[command(name = "orphanproof", version, after_help = EXIT_STATUS)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Judge an operator
    #[command(after_help = EXIT_STATUS)]
    Run(Box<Run>),
    /// Show a leaky operator failing and a correct one passing
    Demo(Demo),
    /// Write an orphanproof.yaml for the operator in a folder
    Init(Init),
    /// Check a configuration without starting a cluster
    Validate(Box<Validate>),
    /// Check that this machine can start a cluster
    Doctor {
        /// Download the programs that are absent, so that later runs need no network
        #[arg(long)]
        download: bool,
        #[command(flatten)]
        cluster: Cluster,
    },
    /// Judge the journals of a stored run again, with no cluster
    Judge {
        /// The run's output folder; its reports are written anew
        dir: PathBuf,
        #[command(flatten)]
        gate: Gate,
        #[command(flatten)]
        detail: Detail,
    },
    /// Show, compare or merge stored reports
    #[command(subcommand)]
    Report(Report),
    /// Restore what a killed run left on an existing cluster
    Clean(Cluster),
    /// List the scenarios and the rules
    List,
    /// Say what a rule means, why it matters and how to fix it
    Explain {
        /// The rule's id, as `list` shows it
        rule: String,
    },
    /// Print a JSON Schema
    Schema {
        #[arg(value_enum, default_value = "config")]
        of: Schema,
    },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Run the reference operator
    #[command(hide = true)]
    ReferenceOperator {
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Start a container's program, inside its namespaces
    #[command(hide = true, name = orphanproof_harness::cluster::local::sandbox::agent::SUBCOMMAND)]
    PodAgent,
    /// Run a command in the network of a Pod
    #[command(hide = true, name = orphanproof_harness::cluster::local::sandbox::join::SUBCOMMAND)]
    PodJoin { holder: u32, command: Vec<std::ffi::OsString> },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Schema {
    /// orphanproof.yaml
    Config,
    /// report.json
    Report,
}

/// Each REPORT is a report.json, or the folder that holds one.
#[derive(Subcommand)]
pub enum Report {
    /// Print a report, and exit with the status of its verdict
    Show {
        /// A report.json, or the folder that holds one
        #[arg(default_value = DEFAULT_OUT)]
        report: PathBuf,
        /// Print this format, not the terminal's
        #[arg(long, value_enum)]
        format: Option<Format>,
        #[command(flatten)]
        detail: Detail,
    },
    /// List new, fixed and unchanged findings; exit 1 if an error is new
    Diff { old: PathBuf, new: PathBuf },
    /// Join the reports of all shards into one
    Merge {
        /// For each shard, its report.json or its output folder
        #[arg(required = true, value_name = "REPORT")]
        shards: Vec<PathBuf>,
        /// The folder for the merged reports
        #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
        out: PathBuf,
        #[command(flatten)]
        gate: Gate,
        #[command(flatten)]
        detail: Detail,
    },
}

#[derive(Args)]
pub struct Demo {
    /// Keep the two projects and their reports in this new or empty folder
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Look here first for etcd and the Kubernetes programs
    #[arg(long, value_name = "DIR")]
    pub bin_dir: Option<PathBuf>,
    /// Such as 1.34 or 1.34.3 [default: the newest that is pinned]
    #[arg(long, value_name = "VERSION")]
    pub kubernetes_version: Option<String>,
}

#[derive(Args)]
pub struct Run {
    /// The folder for reports, journals and logs
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    pub out: PathBuf,
    #[command(flatten)]
    pub gate: Gate,
    #[command(flatten)]
    pub detail: Detail,
    /// Run everything N times; a verdict that varies is flaky, and never green
    #[arg(long, value_name = "N", default_value = "1")]
    pub repeat: NonZeroU32,
    /// Run cases on N local clusters side by side, or with `auto` on as many as the machine can carry
    /// [default: auto if each controller is an image or an `entrypoint`, with `network: pod`, else 1]
    #[arg(long, short, value_name = "N", value_parser = jobs)]
    pub jobs: Option<Jobs>,
    /// End within this time, such as 45m: run the most telling cases first, and report the rest as not run
    #[arg(long, value_name = "DURATION", value_parser = time_limit)]
    pub time_limit: Option<Duration>,
    /// Stop at the first case that does not pass, leave its cluster up and print the kubeconfig; with --fail-on warning,
    /// stop at a warning too
    #[arg(long)]
    pub keep: bool,
    /// Check everything and print the plan; start nothing and write nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub subject: Subject,
}

#[derive(Clone, Copy)]
pub enum Jobs {
    Auto,
    Count(NonZeroUsize),
}

/// What fails a run.
#[derive(Args)]
pub struct Gate {
    /// Fail only on findings that this earlier report does not have
    #[arg(long, value_name = "REPORT")]
    pub baseline: Option<PathBuf>,
    /// The least severity that fails [default: error; for a stored run, what that was run with]
    #[arg(long, value_name = "SEVERITY", value_parser = severities())]
    pub fail_on: Option<Severity>,
}

#[derive(Args, Clone, Copy, Default)]
pub struct Detail {
    /// Also print whole timelines, footprints, each scenario, coverage and every note
    #[arg(long, short)]
    pub verbose: bool,
}

#[derive(Args)]
pub struct Validate {
    /// Print every object and case, in place of the summary
    #[arg(long)]
    pub plan: bool,
    #[command(flatten)]
    pub subject: Subject,
}

/// What is judged, and where.
#[derive(Args, Default)]
pub struct Subject {
    /// The configuration [default: orphanproof.yaml]
    #[arg(long, short, conflicts_with = "Inline")]
    pub file: Option<PathBuf>,
    /// Upgrade from this git revision, and say which causes are new since; `latest` is the newest release tag
    #[arg(long, value_name = "REVISION")]
    pub previous: Option<String>,
    #[command(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    pub cluster: Cluster,
    #[command(flatten)]
    pub inline: Inline,
}

#[derive(Args, Default)]
#[command(next_help_heading = "What to run")]
pub struct Selection {
    /// The scenarios of this profile [default: core]
    #[arg(long, value_delimiter = ',', value_parser = profiles())]
    pub profile: Vec<String>,
    /// This scenario; `list` shows them all
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub scenario: Vec<String>,
    /// Only this case, as a report names it
    #[arg(long, value_name = "ID")]
    pub case: Vec<String>,
    /// Only part I of N of the cases; `report merge` joins the parts
    #[arg(long, value_name = "I/N", value_parser = shard)]
    pub shard: Option<Shard>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Cluster")]
pub struct Cluster {
    /// Where the cluster comes from [default: the configuration's, or else local; for clean, existing]
    #[arg(long, value_parser = providers())]
    pub cluster: Option<Provider>,
    /// Such as 1.34 or 1.34.3; give several for one report over them all
    #[arg(long, value_name = "VERSION", value_delimiter = ',')]
    pub kubernetes_version: Vec<String>,
    /// Look here first for etcd, the Kubernetes programs, helm, kustomize and kind
    #[arg(long, value_name = "DIR")]
    pub bin_dir: Option<PathBuf>,
    /// The node's image, for kind and k3s
    #[arg(long, value_name = "IMAGE")]
    pub node_image: Option<String>,
    /// A kind configuration to start from
    #[arg(long, value_name = "FILE")]
    pub kind_config: Option<PathBuf>,
    /// The kubeconfig of an existing cluster
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The context of an existing cluster
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// Your word that the existing cluster may be damaged
    #[arg(long)]
    pub disposable: bool,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "In place of a configuration file")]
#[command(group = clap::ArgGroup::new("owners").args(["sample", "bundle"]).multiple(true))]
pub struct Inline {
    /// An owner to create and delete
    #[arg(long, value_name = "FILE")]
    pub sample: Vec<String>,
    /// Install these manifests
    #[arg(long, value_name = "PATH", requires = "owners")]
    pub manifests: Vec<String>,
    /// Install this kustomization
    #[arg(long, value_name = "DIR", requires = "owners")]
    pub kustomize: Option<String>,
    /// Install this chart
    #[arg(long, value_name = "CHART", requires = "owners")]
    pub helm: Option<String>,
    /// Install this OLM bundle: a folder, or oci://REGISTRY/NAME:TAG. Its alm-examples are the default owners
    #[arg(long, value_name = "PATH")]
    pub bundle: Option<String>,
    /// An image that no registry has: its name in the container engine, an OCI layout or a `docker save` archive
    #[arg(long, requires = "owners")]
    pub image: Vec<String>,
    /// On the local cluster, the command that stands in for the controller's image
    #[arg(long, value_name = "COMMAND", requires = "owners")]
    pub run: Option<String>,
    /// The controller's Deployment, if the install has several
    #[arg(long, value_name = "NAMESPACE/NAME", requires = "owners")]
    pub deployment: Option<String>,
}

#[derive(Args)]
pub struct Init {
    /// The root of the operator's repository
    #[arg(default_value = ".")]
    pub dir: PathBuf,
    /// Build and run the repository's program, or else its image, and keep the install and the samples that work
    #[arg(long)]
    pub r#try: bool,
    /// Print the configuration, and write no file
    #[arg(long)]
    pub print: bool,
    /// Install the chart in this folder
    #[arg(long, value_name = "DIR", conflicts_with = "kustomize")]
    pub helm: Option<PathBuf>,
    /// Install a chart, with this values file
    #[arg(long, value_name = "FILE", conflicts_with = "kustomize")]
    pub values: Vec<PathBuf>,
    /// Install this kustomization
    #[arg(long, value_name = "DIR")]
    pub kustomize: Option<PathBuf>,
    /// Take an owner from this file, in place of the repository's samples
    #[arg(long, value_name = "FILE")]
    pub sample: Vec<PathBuf>,
}

fn profiles() -> PossibleValuesParser {
    PossibleValuesParser::new(catalog::PROFILES.into_iter().chain(["all"]))
}

fn providers() -> impl TypedValueParser<Value = Provider> {
    let all = [Provider::Local, Provider::Kind, Provider::K3s, Provider::Existing];
    let provider = move |name: String| all.into_iter().find(|provider| provider.name() == name).unwrap_or_default();
    PossibleValuesParser::new(all.map(Provider::name)).map(provider)
}

fn severities() -> impl TypedValueParser<Value = Severity> {
    let severity = |name: String| if name == "warning" { Severity::Warning } else { Severity::Error };
    PossibleValuesParser::new(["error", "warning"]).map(severity)
}

fn jobs(text: &str) -> Result<Jobs, String> {
    let count = || text.parse().map(Jobs::Count).map_err(|_| "write a number from 1 up, or auto".to_owned());
    if text == "auto" { Ok(Jobs::Auto) } else { count() }
}

fn time_limit(text: &str) -> Result<Duration, String> {
    let limit = humantime::parse_duration(text).ok().filter(|limit| !limit.is_zero());
    limit.ok_or_else(|| "write a time with its unit, such as 45m or 1h30m".to_owned())
}

fn shard(text: &str) -> Result<Shard, String> {
    let numbers = text.split_once('/');
    match numbers.map(|(index, count)| (index.parse(), count.parse())) {
        Some((Ok(index), Ok(count))) if (1..=count).contains(&index) => Ok(Shard { index, count }),
        _ => Err("write I/N, with I from 1 to N, such as 2/4".to_owned()),
    }
}
