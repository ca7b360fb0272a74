//! Finds the objects that could be created and deleted. Only a trial shows which of them work.

mod needs;
mod references;
mod standing;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use orphanproof_harness::kube::groups::is_built_in;
use orphanproof_harness::kube::object::{Object, defines};
use serde_json::Value;

use super::install::Install;
use super::installed::watched_namespace;
use super::note::Note;
use super::repository::{ManifestFile, Repository};
use crate::words;
use needs::Needs;
use standing::penalty;

/// How many files of one kind have their references followed.
const MOST_EXAMINED: usize = 40;
/// A folder with more files of built-in kinds than this serves many samples.
const MOST_NEIGHBOURS: usize = 4;

#[derive(Clone, Default)]
pub struct Samples {
    pub chosen: Vec<Sample>,
    pub others: Vec<Sample>,
    pub notes: Vec<Note>,
}

#[derive(Clone)]
pub struct Sample {
    pub file: PathBuf,
    pub kind: String,
    pub name: String,
    /// Whether the file holds nothing else.
    pub is_alone: bool,
    pub needs: Vec<PathBuf>,
    /// The only one that the operator watches, if the owner names none.
    pub namespace: Option<String>,
    /// Those that the operator has missed, and that no file holds.
    pub namespaces: Vec<String>,
    /// Why it does not work as it is.
    pub objection: Option<String>,
    pub notes: Vec<Note>,
    /// The keys of its spec.
    fields: Vec<String>,
    score: i32,
}

pub struct Finder<'a> {
    repository: &'a Repository,
    install: &'a Install,
    guides: String,
}

impl<'a> Finder<'a> {
    pub fn new(repository: &'a Repository, install: &'a Install) -> Self {
        Self { repository, install, guides: standing::guides(repository) }
    }

    /// All of `given`, or else the likeliest one. One sample that does not work makes a whole run inconclusive.
    pub fn guess(&self, given: &[PathBuf]) -> Samples {
        if !given.is_empty() {
            return Samples {
                chosen: given.iter().filter_map(|path| self.given(path)).collect(),
                ..Samples::default()
            };
        }
        let mut others = self.candidates();
        let mut chosen =
            Vec::from_iter(others.first().is_some_and(|it| it.objection.is_none()).then(|| others.remove(0)));
        let guess = "This sample has not been tried. `orphanproof init --try` finds out which ones work.";
        chosen.iter_mut().for_each(|sample| sample.notes.push(Note::Guess(guess.to_owned())));
        let notes = Vec::from_iter(chosen.is_empty().then(|| self.ask_for_one(!others.is_empty())));
        Samples { chosen, others, notes }
    }

    fn given(&self, path: &Path) -> Option<Sample> {
        let file = self.repository.manifest(path)?;
        let objects = file.objects();
        let is_needed = |object: &Value| {
            let mut references = objects.iter().filter(|other| *other != object).flat_map(references::of);
            references.any(|reference| reference.may_mean(object))
        };
        let owner = objects.iter().min_by_key(|it| (self.install.definition_of(it).is_none(), is_needed(it)))?;
        let mut sample = self.sample(file, owner);
        let doubt = sample.objection.take().map(|cause| Note::Guess(format!("This may not work: {cause}.")));
        sample.notes.extend(doubt);
        Some(sample)
    }

    /// The best of each kind, then the second best of each, and so on.
    fn candidates(&self) -> Vec<Sample> {
        let ranked = self.install.definitions().flat_map(|crd| self.of_kind(crd).into_iter().enumerate());
        let mut ranked = Vec::from_iter(ranked);
        ranked.sort_by_key(|(rank, sample)| (sample.objection.is_some(), *rank, Reverse(sample.score)));
        ranked.into_iter().map(|(_, sample)| sample).collect()
    }

    /// The best comes first. Those that set a further field follow, since a feature makes further kinds.
    fn of_kind(&self, crd: &Value) -> Vec<Sample> {
        let files =
            self.repository.manifests.iter().filter(|file| file.has(crd.text("/spec/names/kind")) && !file.has_crd());
        let mut files: Vec<_> = files.collect();
        files.sort_by_cached_key(|file| Reverse(self.standing(file)));
        let owners =
            files.into_iter().filter_map(|file| Some((file, file.objects().iter().find(|o| defines(crd, o))?)));
        let mut samples: Vec<_> = owners.take(MOST_EXAMINED).map(|(file, owner)| self.sample(file, owner)).collect();
        samples.sort_by_key(|sample| (sample.objection.is_some(), Reverse(sample.score)));
        let mut seen = BTreeSet::new();
        let (new, known): (Vec<_>, Vec<_>) = samples.into_iter().partition(|sample| {
            let fields = sample.fields.iter().chain([&sample.kind]);
            sample.objection.is_none() && fields.filter(|field| seen.insert((*field).clone())).count() > 0
        });
        [new, known].concat()
    }

    fn standing(&self, file: &ManifestFile) -> i32 {
        standing::of(&file.path, self.repository, &self.guides)
    }

    fn sample(&self, file: &ManifestFile, owner: &Value) -> Sample {
        let needs = Needs::follow(self.repository, self.install, file);
        // A kind with no status often only configures the others.
        let versions = self.install.definition_of(owner).map_or(&[][..], |crd| crd.items("/spec/versions"));
        let has_status = versions.iter().any(|version| version["subresources"].get("status").is_some());
        let cost = penalty(needs.objects.len() - 1, 4)
            + penalty(usize::from(!has_status), 50)
            + penalty(owner.to_string().len() / 400, 1);
        Sample {
            file: file.path.clone(),
            kind: owner.kind().to_owned(),
            name: owner.name().to_owned(),
            is_alone: file.objects().len() == 1,
            objection: self.install.refusal(file.objects()),
            namespace: self.watched(owner).filter(|_| owner.namespace().is_none()).map(str::to_owned),
            notes: self.unwatched(owner).into_iter().collect(),
            fields: owner["spec"].as_object().into_iter().flatten().map(|(key, _)| key.clone()).collect(),
            score: self.standing(file) - cost,
            needs: needs.files,
            namespaces: Vec::new(),
        }
    }

    /// The sample with the files that hold what the operator has missed, each given by its kind or resource and its
    /// name. Failing that, it gets the built-in objects beside it. `None` if there is nothing to add.
    pub fn with_more_needs(&self, sample: &Sample, missing: &[(String, String)]) -> Option<Sample> {
        let file = self.repository.manifest(&sample.file)?;
        let mut needs = Needs::follow(self.repository, self.install, file);
        sample.needs.iter().filter_map(|path| self.repository.manifest(path)).for_each(|file| _ = needs.take(file));
        let (mut namespaces, before) = (sample.namespaces.clone(), needs.files.len());
        for (kind, name) in missing {
            if !needs.take_named(kind, name, &sample.file) && needs::is_kind(kind, "Namespace") {
                namespaces = words::distinct(namespaces.into_iter().chain([name.clone()]));
            }
        }
        let is_new = |needs: &Needs| needs.files.len() > before || namespaces != sample.namespaces;
        let beside = self.repository.manifests.iter().filter(|other| other.folder() == file.folder());
        let beside = Vec::from_iter(beside.filter(|other| other.objects().iter().all(|it| is_built_in(it.group()))));
        if !is_new(&needs) && beside.len() <= MOST_NEIGHBOURS {
            beside.into_iter().for_each(|other| _ = needs.take(other));
        }
        is_new(&needs).then(|| Sample { needs: needs.files, namespaces: namespaces.clone(), ..sample.clone() })
    }

    fn watched(&self, owner: &Value) -> Option<&str> {
        watched_namespace(&self.install.objects).filter(|_| !self.install.is_cluster_scoped(owner))
    }

    fn unwatched(&self, owner: &Value) -> Option<Note> {
        let watched = self.watched(owner)?;
        (owner.namespace()? != watched).then(|| {
            let owner = owner.reference();
            Note::Todo(format!("The operator watches only {watched}. Set that as `metadata.namespace` of {owner}."))
        })
    }

    fn ask_for_one(&self, has_others: bool) -> Note {
        let kinds = words::distinct(self.install.definitions().map(|crd| crd.text("/spec/names/kind")));
        let wanted = match kinds.as_slice() {
            [] => "one object that the operator reconciles".to_owned(),
            [only] => format!("one {only}"),
            several => format!("one object of its kinds ({})", words::some_of(several, 5)),
        };
        Note::Todo(format!(
            "The repository has no sample{}. Put {wanted} in a file, and list it under `samples` as `- owner: FILE`.",
            if has_others { " that works as it is" } else { "" },
        ))
    }
}
