//! From the flags that say what to judge, to a configuration and the suites' options.

use std::path::Path;

use orphanproof_harness::config::Config;
use orphanproof_harness::git::Commit;
use orphanproof_harness::{Error, Result};
use orphanproof_suites::{Options, scenarios};

use super::previous;
use crate::args::{DEFAULT_CONFIG, Inline, Selection, Subject};
use crate::gate::waivers;
use crate::{catalog, words};

impl Subject {
    /// Checks the flags and reads the configuration, whose `cluster` fills in for `--cluster` from then on.
    pub async fn load(&mut self) -> Result<Config> {
        self.selection.scenarios()?;
        let mut config = self.read().await?;
        previous::check_programs(&config, self.cluster.provider())?;
        config.commit = Commit::of(&config.dir);
        // The command that reproduces the run names the tag, since `latest` moves on.
        if let (Some(flag), Some(checkout)) =
            (&mut self.previous, config.previous.iter().find_map(|it| it.checkout.as_ref()))
        {
            flag.clone_from(&checkout.revision);
        }
        Ok(config)
    }

    async fn read(&mut self) -> Result<Config> {
        if self.inline != Inline::default() {
            self.cluster.check()?;
            return self.inline.config(&self.cluster, self.previous.as_deref()).await;
        }
        let file = self.file.as_deref().unwrap_or(Path::new(DEFAULT_CONFIG));
        if self.file.is_none() && !file.exists() {
            self.cluster.check()?;
            return Err(Error::Input(format!(
                "there is no {DEFAULT_CONFIG} here: write one with `orphanproof init`, \
                 name one with -f, or pass --bundle, or --sample with --helm or --manifests"
            )));
        }
        let config = Config::load_with_previous(file, self.previous.as_deref())?;
        self.cluster.cluster = self.cluster.cluster.or(config.cluster);
        self.cluster.check()?;
        waivers::check(&config)?;
        Ok(config)
    }

    pub fn options(&self, version: Option<&str>) -> Result<Options> {
        let mut command = vec!["orphanproof run".to_owned()];
        let file = self.file.iter().map(|file| file.display().to_string());
        command.extend(file.map(|file| words::flag("-f", &file)));
        command.extend(self.previous.iter().map(|revision| words::flag("--previous", revision)));
        command.extend(self.inline.flags());
        command.extend(self.cluster.flags(version));

        let mut options = Options::default();
        options.cluster = self.cluster.options(version);
        options.scenarios = self.selection.scenarios()?;
        options.cases = self.selection.case.clone();
        options.shard = self.selection.shard;
        options.command = command.join(" ");
        Ok(options)
    }
}

impl Selection {
    /// The ids of the scenarios to run, in the catalog's order.
    fn scenarios(&self) -> Result<Vec<String>> {
        let of_cases = self.case.iter().filter_map(|id| id.split('/').next());
        let mut named: Vec<&str> = self.scenario.iter().map(String::as_str).collect();
        for id in of_cases.clone().chain(named.iter().copied()) {
            catalog::check_scenario(id)?;
        }
        let mut profiles: Vec<&str> = self.profile.iter().map(String::as_str).collect();
        if profiles.is_empty() && named.is_empty() {
            named.extend(of_cases.clone());
            profiles.extend(named.is_empty().then_some("core"));
        }
        let chosen = scenarios::ALL.iter().filter(|entry| {
            named.contains(&entry.id) || profiles.contains(&entry.profile.id()) || profiles.contains(&"all")
        });
        let chosen: Vec<String> = chosen.map(|entry| entry.id.to_owned()).collect();
        match of_cases.into_iter().find(|id| !chosen.iter().any(|own| own == id)) {
            Some(id) => {
                Err(Error::Input(format!("--case names a case of `{id}`, which --profile and --scenario leave out")))
            }
            None => Ok(chosen),
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use rstest::rstest;

    use crate::args::{Cli, Command};

    fn options(line: &str) -> orphanproof_suites::Options {
        let Command::Run(run) = Cli::parse_from(shlex::split(line).unwrap()).command else {
            panic!("not a run: {line}");
        };
        run.subject.options(run.subject.cluster.versions()[0]).unwrap()
    }

    #[rstest]
    #[case("", "delete controller-down foreground slow-dependent siblings")]
    #[case("--scenario siblings --scenario delete", "delete siblings")]
    #[case("--case foreground/widget", "foreground")]
    #[case("--scenario siblings,delete --case delete/a", "delete siblings")]
    fn selects(#[case] flags: &str, #[case] scenarios: &str) {
        assert_eq!(options(&format!("x run {flags}")).scenarios.join(" "), scenarios);
    }

    #[rstest]
    #[case("-f 'my op.yaml' --cluster kind --kubernetes-version 1.30")]
    #[case("--previous v1.4.0")]
    #[case("--cluster existing --context=-odd --disposable")]
    #[case("--sample a.yaml --manifests deploy --run './manager --flag $HOME'")]
    fn the_command_to_reproduce_keeps_all_but_the_selection_and_the_output(#[case] kept: &str) {
        let dropped = "--profile core --shard 1/2 --out x --repeat 2 --jobs 2 --baseline b";
        let command = options(&format!("x run {dropped} {kept}")).command;
        assert_eq!(command, format!("orphanproof run {kept}"));
    }
}
