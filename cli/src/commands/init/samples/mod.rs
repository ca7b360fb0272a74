//! Chooses the objects to create and delete.

mod flaws;
mod guides;
mod kinds;
mod needs;
mod references;
mod schema;

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use orphanproof_harness::kube::object::{Object, defines};
use serde_json::Value;

use super::install::Install;
use super::installed::watched_namespace;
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
/// With more samples of a kind than this, most show a special case, such as one cloud provider.
const MOST_ALIKE: usize = 8;
/// How many other files of the main kind are listed.
const MOST_ALTERNATIVES: usize = 3;

#[derive(Default)]
pub struct Samples {
    pub chosen: Vec<Sample>,
    pub others: Vec<Sample>,
    /// Kinds that only configure the operator or its other kinds.
    pub passive_kinds: Vec<String>,
    pub notes: Vec<Note>,
}

pub struct Sample {
    pub file: PathBuf,
    pub kind: String,
    pub name: String,
    /// Whether the file holds nothing else.
    pub is_alone: bool,
    pub needs: Vec<PathBuf>,
    /// The only one that the operator watches, if the owner names none.
    pub namespace: Option<String>,
    /// Those that its fields name, and nothing creates.
    pub namespaces: Vec<String>,
    /// Why it would not work as it is.
    pub objection: Option<String>,
    pub notes: Vec<Note>,
    /// The kinds that it refers to, at any remove.
    referred_kinds: Vec<String>,
    /// Whether it names something that no file holds, and that the operator may or may not create.
    has_loose_end: bool,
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
        let active = self.install.definitions().filter(|crd| !passive.contains(&crd.text("/spec/names/kind")));
        let mut by_kind: Vec<Vec<Sample>> = active.map(|crd| self.of_kind(crd)).collect();
        by_kind.retain(|samples| !samples.is_empty());
        self.put_main_kind_first(&mut by_kind);

        let mut found =
            Samples { passive_kinds: passive.into_iter().map(str::to_owned).collect(), ..Samples::default() };
        let mut alternatives = Vec::new();
        for (index, mut samples) in by_kind.into_iter().enumerate() {
            let doubt = self.doubt(&samples);
            let mut best = samples.remove(0);
            // One sample that never becomes ready makes the run inconclusive, so only the first may be a gamble.
            if best.objection.is_none()
                && (index == 0 || (doubt.is_none() && !best.has_loose_end))
                && found.chosen.len() < MOST_CHOSEN
            {
                best.notes.extend(doubt.map(|text| Note::Guess(text.to_owned())));
                found.chosen.push(best);
            } else {
                found.others.push(best);
            }
            if index == 0 {
                alternatives
                    .extend(samples.into_iter().filter(|other| !paths::is_test(&other.file)).take(MOST_ALTERNATIVES));
            }
        }
        found.others.extend(alternatives);
        found
    }

    /// The main kind is the one that the good samples of most other kinds refer to.
    fn put_main_kind_first(&self, by_kind: &mut [Vec<Sample>]) {
        let good = by_kind.iter().filter(|samples| samples[0].objection.is_none() && self.doubt(samples).is_none());
        let good: Vec<_> = good.map(|samples| (samples[0].referred_kinds.clone(), samples[0].needs.clone())).collect();
        by_kind.sort_by_key(|samples| {
            let best = &samples[0];
            let dependents = good.iter().filter(|(kinds, _)| kinds.contains(&best.kind)).count();
            (best.objection.is_some(), paths::is_test(&best.file), Reverse(dependents), Reverse(best.score))
        });
        // Of many alike, the one that other samples build on is the usual one.
        if let Some(main) = by_kind.first_mut().filter(|samples| self.doubt(samples).is_some()) {
            main.sort_by_key(|own| (own.objection.is_some(), !good.iter().any(|(_, needs)| needs.contains(&own.file))));
        }
    }

    /// Why the best of a kind's samples may be a poor one.
    fn doubt(&self, samples: &[Sample]) -> Option<&'static str> {
        let best = &samples.first()?.file;
        if paths::is_test(best) {
            return Some("This sample is from a test, and may rely on the test's other steps.");
        }
        let rivals = samples.iter().filter(|other| !paths::is_test(&other.file)).count();
        (rivals > MOST_ALIKE && self.recommendation(best) == 0)
            .then_some("No quick start names a sample, and this is one of many of its kind.")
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

    /// How clearly the repository offers the file as a first example.
    fn recommendation(&self, path: &Path) -> i32 {
        let signs = [
            (40, self.guides.mention(path)),
            (25, guides::is_introductory(path)),
            (10, paths::folder(path).ends_with("config/samples")),
            (12, paths::has_word(paths::file_name(path), &["basic", "demo", "fake", "minimal", "sample", "simple"])),
        ];
        signs.iter().filter(|(_, holds)| *holds).map(|(points, _)| points).sum()
    }

    /// What speaks for a file before it is read.
    fn standing(&self, file: &ManifestFile) -> i32 {
        let path = &file.path;
        let place = 15 * i32::from(paths::is_example(path)) - 60 * i32::from(paths::is_test(path));
        // A long name usually tells of a special case.
        self.recommendation(path) + place
            - penalty(paths::words(paths::file_name(path)).count() + paths::depth(path), 1)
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
            namespace: self.watched(owner).filter(|_| owner.namespace().is_none()).map(str::to_owned),
            notes: self.unwatched(owner).into_iter().collect(),
            score: self.standing(file) - cost,
            referred_kinds: needs.referred_kinds,
            has_loose_end: needs.doubts > 0,
            needs: needs.files,
            namespaces: needs.namespaces,
        }
    }

    fn watched(&self, owner: &Value) -> Option<&str> {
        watched_namespace(&self.install.objects).filter(|_| !schema::is_cluster_scoped(self.install, owner))
    }

    fn unwatched(&self, owner: &Value) -> Option<Note> {
        let watched = self.watched(owner)?;
        (owner.namespace()? != watched).then(|| {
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
