//! Checks the samples, and reads their files.

use std::collections::BTreeSet;
use std::path::Path;

use super::shapes::{Owner, Ready};
use super::source::{Source, is_label, slug};
use super::{Condition, Manifest, Pattern, Readiness, Sample, SampleChange, file};
use crate::Result;
use crate::kube::object::Object;
use crate::yaml::Node;

impl Source<'_> {
    pub(super) fn samples(
        &self,
        written: Vec<file::Sample>,
        owners: Vec<Manifest>,
        parent: &Node,
    ) -> Result<Vec<Sample>> {
        let mut samples = self.each(written, parent, "samples", Self::sample)?;
        let plain = |owner: Manifest| Sample { name: slug(owner.object.kind(), "sample"), owner, ..Sample::default() };
        samples.extend(owners.into_iter().map(plain));
        let names = samples.iter_mut().map(|sample| &mut sample.name);
        self.make_unique(names, parent.key("samples"), "sample")?;
        Ok(samples)
    }

    /// Checks the names that the user gave, and numbers the default ones that collide.
    fn make_unique<'a>(&self, names: impl Iterator<Item = &'a mut String>, list: &Node, what: &str) -> Result<()> {
        let mut taken = BTreeSet::new();
        let mut defaults = Vec::new();
        for (index, name) in names.enumerate() {
            match list.item(index).get("name") {
                None => defaults.push(name),
                Some(node) if !is_label(name) => {
                    return Err(self.error(
                        node,
                        format_args!("a {what}'s name is made of `a-z`, `0-9` and `-`, such as `{}`", slug(name, what)),
                    ));
                }
                Some(node) if !taken.insert(name.clone()) => {
                    return Err(self.error(node, format_args!("two {what}s are named `{name}`")));
                }
                Some(_) => {}
            }
        }
        for name in defaults {
            let (stem, mut number) = (name.clone(), 1);
            while !taken.insert(name.clone()) {
                number += 1;
                *name = format!("{stem}-{number}");
            }
        }
        Ok(())
    }

    fn sample(&self, written: file::Sample, node: &Node) -> Result<Sample> {
        let singleton = written.singleton == Some(true);
        if singleton && written.sibling.is_some() {
            let cause = "a singleton cannot have a `sibling`; remove one of the two keys";
            return Err(self.error(node.key("sibling"), cause));
        }
        let (default_name, mut owner, beside) = match written.owner {
            Owner::File(path) => {
                let stem = Path::new(&path).file_stem().unwrap_or_default();
                (slug(&stem.to_string_lossy(), "sample"), self.only_object(path, node, "owner")?, Vec::new())
            }
            Owner::Picked(picked) => {
                let (owner, others) = self.picked(picked, node.key("owner"))?;
                (slug(owner.object.kind(), "sample"), owner, others)
            }
        };
        if written.without_needs.is_some() && written.needs.0.is_empty() && beside.is_empty() {
            let cause = "`withoutNeeds` means nothing in a sample with no `needs`";
            return Err(self.error(node.key("withoutNeeds"), cause));
        }
        let sibling = (written.sibling).map(|path| self.only_object(path, node, "sibling")).transpose()?;
        let is_owner = |other: &Manifest| {
            let other = other.object.reference();
            other.same_place(&owner.object.reference())
        };
        if sibling.as_ref().is_some_and(is_owner) {
            let cause = "the sibling is the owner itself; give it another name or namespace";
            return Err(self.error(node.key("sibling"), cause));
        }
        let needs = [self.all_manifests(written.needs.0, node, "needs")?, beside].concat();
        if let Some(again) = needs.iter().find(|need| is_owner(need)) {
            let cause = format!("`needs` holds the owner itself, at {}", again.origin);
            return Err(self.error(node.key("needs"), cause));
        }
        if let Some(namespace) = written.namespace {
            self.check_namespace(&namespace, node)?;
            if let Some(own) = owner.object.namespace().filter(|own| *own != namespace) {
                let cause = format!("the owner names the namespace {own} itself, at {}", owner.origin);
                return Err(self.error(node.key("namespace"), cause));
            }
            owner.object["metadata"]["namespace"] = namespace.into();
        }
        let mut changes = self.each(written.changes, node, "changes", Self::change)?;
        for (index, change) in changes.iter_mut().enumerate() {
            if change.name.is_empty() {
                change.name = format!("change-{}", index + 1);
            }
        }
        let names = changes.iter_mut().map(|change| &mut change.name);
        self.make_unique(names, node.key("changes"), "change")?;
        Ok(Sample {
            name: written.name.unwrap_or(default_name),
            owner,
            needs,
            ready: self.readiness(written.ready, node.key("ready"))?,
            produces: self.each(written.produces, node, "produces", Self::produced)?,
            finalizers: written.finalizers.0,
            terminating: (written.terminating)
                .map(|condition| self.condition(condition, node.key("terminating")))
                .transpose()?,
            sibling,
            singleton,
            probe: written.probe.map(|command| command.0),
            changes,
            never_ready: written.never_ready.map(|_| node.key("neverReady").to_value()),
            instances: self.all_manifests(written.instances.0, node, "instances")?,
            without_needs: written.without_needs,
            without_shared: written.without_shared,
            after_crash: written.after_crash.map(|_| node.key("afterCrash").to_value()),
        })
    }

    fn only_object(&self, path: String, parent: &Node, key: &str) -> Result<Manifest> {
        let (node, shown) = (parent.key(key), self.join(&path));
        match <[Manifest; 1]>::try_from(self.manifests(path, node)?) {
            Ok([only]) => Ok(only),
            Err(all) => {
                let advice = match key {
                    "owner" => "pick it with `owner: {file: PATH, kind: KIND}`, which makes the others its needs",
                    _ => "move the others to a file under `needs`",
                };
                let (count, first) = (all.len(), first_few(&all));
                let cause =
                    format!("`{key}` must be one object, and {} holds {count} ({first}); {advice}", shown.display());
                Err(self.error(node, cause))
            }
        }
    }

    /// The owner, and the other objects of its file.
    fn picked(&self, written: file::PickedOwner, node: &Node) -> Result<(Manifest, Vec<Manifest>)> {
        let (kind, shown) = (self.kind(written.kind, node)?, self.join(&written.file));
        let is_picked = |manifest: &Manifest| {
            manifest.object.kind() == kind && written.name.as_ref().is_none_or(|name| manifest.object.name() == name)
        };
        let (picked, others): (Vec<_>, Vec<_>) =
            self.manifests(written.file, node.key("file"))?.into_iter().partition(is_picked);
        let cause = match <[Manifest; 1]>::try_from(picked) {
            Ok([owner]) => return Ok((owner, others)),
            Err(none) if none.is_empty() => format!("holds no such {kind}, only {}", first_few(&others)),
            Err(several) => format!("holds {}; say which is the owner with `name`", first_few(&several)),
        };
        Err(self.error(node, format_args!("{} {cause}", shown.display())))
    }

    fn change(&self, written: file::Change, node: &Node) -> Result<SampleChange> {
        if written.patch.is_empty() {
            return Err(self.error(node.key("patch"), "`patch` is empty"));
        }
        Ok(SampleChange {
            name: written.name.unwrap_or_default(),
            patch: node.key("patch").to_value(),
            lift: written.lift.map(|_| node.key("lift").to_value()),
        })
    }

    fn produced(&self, written: Pattern, node: &Node) -> Result<Pattern> {
        Ok(Pattern { kind: self.kind(written.kind, node)?, ..written })
    }

    fn readiness(&self, written: Option<Ready>, node: &Node) -> Result<Readiness> {
        let when = match written {
            None => return Ok(Readiness::Auto),
            Some(Ready::Quiet) => return Ok(Readiness::Quiet),
            Some(Ready::When(when)) => when,
        };
        match (when.condition, when.field) {
            (Some(condition), None) if when.equals.is_none() => {
                let condition = file::Condition { condition, status: when.status, reason: when.reason };
                self.condition(condition, node).map(Readiness::Condition)
            }
            (None, Some(field)) if when.status.is_none() && when.reason.is_none() => {
                let cause = "`field` must be a plain path, such as `status.phase` or `status.a[0]`";
                Ok(Readiness::Field {
                    pointer: pointer(&field).ok_or_else(|| self.error(node.key("field"), cause))?,
                    equals: node.get("equals").map(Node::to_value),
                })
            }
            _ => Err(self.error(
                node,
                "`ready` has either `condition`, with `status` and `reason`, \
                 or `field`, with `equals`",
            )),
        }
    }

    fn condition(&self, written: file::Condition, node: &Node) -> Result<Condition> {
        let status = self.condition_status(written.status, node)?;
        Ok(Condition {
            condition_type: self.filled(written.condition, node, "condition")?,
            status: status.into(),
            reason: written.reason,
        })
    }
}

fn first_few(manifests: &[Manifest]) -> String {
    Vec::from_iter(manifests.iter().take(5).map(|manifest| manifest.object.reference().to_string())).join(", ")
}

/// The JSON pointer for `status.a[0]`, for kubectl's `{.status.a[0]}`, or for a pointer.
fn pointer(field: &str) -> Option<String> {
    if field.starts_with('/') {
        return Some(field.to_owned());
    }
    let path = field.trim_start_matches(['{', '$', '.']);
    let path = path.trim_end_matches('}').replace("\\.", "\0");
    let mut pointer = String::new();
    for step in path.replace(']', "").split(['.', '[']) {
        if step.is_empty() || step.contains(['?', '*', '=', '\'', '"', ' ']) {
            return None;
        }
        let key = step.replace('~', "~0").replace('/', "~1");
        pointer = format!("{pointer}/{}", key.replace('\0', "."));
    }
    Some(pointer)
}
