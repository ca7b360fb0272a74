//! Chooses the objects to create and delete.

mod flaws;
mod guides;
mod kinds;
mod needs;
mod references;
mod schema;

use std::cmp::Reverse;
use std::path::PathBuf;

use orphanproof_harness::object::Object;
use serde_json::Value;

use super::install::Install;
use super::installed::{defines, workloads};
use super::note::Note;
use super::paths;
use super::repository::{ManifestFile, Repository};
use crate::words;
use guides::Guides;
use needs::Needs;

/// Each sample adds minutes to a run, so further kinds are listed as comments.
const MOST_CHOSEN: usize = 4;
/// How many files of one kind have their references followed.
const MOST_EXAMINED: usize = 40;
/// How many other files of the main kind are listed.
const MOST_ALTERNATIVES: usize = 3;

#[derive(Default)]
pub struct Samples {
    pub chosen: Vec<Sample>,
    pub others: Vec<Sample>,
    pub notes: Vec<Note>,
}

pub struct Sample {
    pub file: PathBuf,
    pub kind: String,
    pub name: String,
    /// Whether the file holds nothing else.
    pub is_alone: bool,
    pub needs: Vec<PathBuf>,
    /// Those that its fields name, and nothing creates.
    pub namespaces: Vec<String>,
    /// Why it would not work as it is.
    pub objection: Option<String>,
    pub notes: Vec<Note>,
    score: i32,
}

struct Finder<'a> {
    repository: &'a Repository,
    install: &'a Install,
    guides: Guides,
}

pub fn choose(repository: &Repository, install: &Install, given: &[PathBuf]) -> Samples {
    let finder = Finder { repository, install, guides: Guides::read(repository) };
    let mut samples = if given.is_empty() { finder.search() } else { finder.given(given) };
    if samples.chosen.is_empty() {
        samples.notes.push(finder.ask_for_one(!samples.others.is_empty()));
    }
    samples
}

impl Finder<'_> {
    fn given(&self, files: &[PathBuf]) -> Samples {
        let chosen = files.iter().filter_map(|path| {
            let file = self.repository.manifest(path)?;
            let objects = file.objects();
            let is_custom = |object: &Value| self.install.definitions().any(|crd| defines(crd, object));
            let is_needed = |object: &Value| {
                let mut references = objects.iter().filter(|other| *other != object).flat_map(references::of);
                references.any(|reference| reference.fit(object).is_some())
            };
            let mut sample = self.sample(file, objects.iter().min_by_key(|o| (!is_custom(o), is_needed(o)))?);
            let doubt = sample.objection.take().map(|cause| Note::Guess(format!("This may not work: {cause}.")));
            sample.notes.extend(doubt);
            Some(sample)
        });
        Samples { chosen: chosen.collect(), ..Samples::default() }
    }

    fn search(&self) -> Samples {
        let passive = kinds::only_configuration(self.repository, self.install);
        let mut by_kind: Vec<Vec<Sample>> = self.install.definitions().map(|crd| self.of_kind(crd)).collect();
        by_kind.retain(|samples| !samples.is_empty());
        for sample in by_kind.iter_mut().flatten().filter(|sample| passive.contains(&sample.kind.as_str())) {
            sample.objection = Some("its kind only configures the operator or another kind".to_owned());
        }
        by_kind.sort_by_key(|samples| (samples[0].objection.is_some(), Reverse(samples[0].score)));

        let (mut found, mut alternatives) = (Samples::default(), Vec::new());
        for (index, mut samples) in by_kind.into_iter().enumerate() {
            let best = samples.remove(0);
            // What only a test uses is a last resort, since it often relies on the test's other steps.
            let is_fit = best.objection.is_none() && (index == 0 || !paths::is_test(&best.file));
            if is_fit && found.chosen.len() < MOST_CHOSEN { &mut found.chosen } else { &mut found.others }.push(best);
            alternatives.extend(samples.into_iter().take(if index == 0 { MOST_ALTERNATIVES } else { 0 }));
        }
        found.others.extend(alternatives);
        found
    }

    /// The best comes first.
    fn of_kind(&self, crd: &Value) -> Vec<Sample> {
        let files =
            self.repository.manifests.iter().filter(|file| file.has(crd.text("/spec/names/kind")) && !file.has_crd());
        let mut files: Vec<_> = files.collect();
        files.sort_by_cached_key(|file| Reverse(self.standing(file)));
        let owners =
            files.into_iter().filter_map(|file| Some((file, file.objects().iter().find(|o| defines(crd, o))?)));
        let mut samples: Vec<_> = owners.take(MOST_EXAMINED).map(|(file, owner)| self.sample(file, owner)).collect();
        samples.sort_by_key(|sample| (sample.objection.is_some(), Reverse(sample.score)));
        samples
    }

    /// What speaks for a file before it is read.
    fn standing(&self, file: &ManifestFile) -> i32 {
        let path = &file.path;
        let signs = [
            (40, self.guides.mention(path)),
            (25, guides::is_introductory(path)),
            (15, paths::is_example(path)),
            (10, file.folder().ends_with("config/samples")),
            (8, paths::has_word(paths::file_name(path), &["basic", "simple", "minimal", "sample", "demo"])),
            (-60, paths::is_test(path)),
        ];
        let points: i32 = signs.iter().filter(|(_, holds)| *holds).map(|(points, _)| points).sum();
        // A long name usually tells of a special case.
        points - penalty(paths::words(paths::file_name(path)).count() + paths::depth(path), 1)
    }

    fn sample(&self, file: &ManifestFile, owner: &Value) -> Sample {
        let needs = Needs::follow(self.repository, self.install, file, owner);
        let missing = (!needs.missing.is_empty())
            .then(|| format!("it refers to {}, which no file nearby holds", words::some_of(&needs.missing, 2)));
        let cost = penalty(needs.objects.len() - 1, 4)
            + penalty(needs.namespaces.len() + needs.doubts, 10)
            + penalty(owner.to_string().len() / 400, 1)
            + penalty(usize::from(!schema::is_storage_version(self.install, owner)), 10);
        Sample {
            file: file.path.clone(),
            kind: owner.kind().to_owned(),
            name: owner.name().to_owned(),
            is_alone: file.objects().len() == 1,
            objection: flaws::of(self.repository, self.install, file).or(missing),
            notes: self.unwatched(owner).into_iter().collect(),
            score: self.standing(file) - cost,
            needs: needs.files,
            namespaces: needs.namespaces,
        }
    }

    fn unwatched(&self, owner: &Value) -> Option<Note> {
        let watched = workloads(&self.install.objects).first()?.watched_namespace()?;
        (owner.namespace() != Some(watched) && !schema::is_cluster_scoped(self.install, owner)).then(|| {
            let owner = owner.reference();
            Note::Todo(format!("The operator watches only {watched}. Set that as `metadata.namespace` of {owner}."))
        })
    }

    fn ask_for_one(&self, has_others: bool) -> Note {
        let kinds: Vec<&str> = self.install.definitions().map(|crd| crd.text("/spec/names/kind")).collect();
        let wanted = match kinds.as_slice() {
            [] => "one object that the operator reconciles".to_owned(),
            [only] => format!("one {only}"),
            several => format!("one object of its kinds ({})", words::some_of(several, 5)),
        };
        let shown = self.guides.showing(&kinds).map(|path| format!(" {} shows one.", path.display()));
        Note::Todo(format!(
            "The repository has no sample{}. Put {wanted} in a file, and list it under `samples` as `- owner: FILE`.{}",
            if has_others { " that works as it is" } else { "" },
            shown.unwrap_or_default()
        ))
    }
}

fn penalty(count: usize, each: i32) -> i32 {
    i32::from(u16::try_from(count).unwrap_or(u16::MAX)) * each
}
