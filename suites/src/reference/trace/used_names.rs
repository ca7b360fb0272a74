//! Lists the names at which a user's object would meet the operator.

use std::collections::BTreeMap;

use orphanproof_harness::kube::object::{Object, ObjectRef};
use orphanproof_harness::record::Request;
use serde_json::Value;

use crate::model::Model;
use crate::model::classify::Class;
use crate::model::history::{ObjectHistory, key_of};
use crate::model::names::{has_made_up_namespace, has_word, normalize_name};
use crate::plan::{UsedName, slug};

/// For a lifecycle that has ended, with the sample in the namespace `home`.
pub(crate) fn of(model: &Model, home: &str) -> Vec<UsedName> {
    let Some(owner) = model.owners().next() else { return Vec::new() };
    let mask = |name: &str| normalize_name(name, [(owner.name.name.as_str(), "owner"), (home, "namespace")]);
    let mut all: Vec<(ObjectRef, Option<Value>)> = created(model).chain(only_asked_for(model, owner, home)).collect();
    // Only a name that the operator never creates can give an error, so those come first for a cap.
    // An object that goes into every namespace is tried in one, and the sample's own is the harness's to write in.
    all.sort_by_cached_key(|(name, made)| (made.is_some(), mask(&name.name), name.namespace.as_deref() != Some(home)));
    let mut used: Vec<UsedName> = Vec::new();
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for (name, made) in all {
        let is_listed = |other: &UsedName| {
            other.name.same_kind(&name) && other.name.name == name.name && other.made.is_some() == made.is_some()
        };
        if used.iter().any(is_listed) {
            continue;
        }
        let stem = format!("{} {}", if made.is_some() { "" } else { "unmade" }, name.kind);
        let count = counts.entry(stem.clone()).and_modify(|count| *count += 1).or_insert(1);
        let label = slug(&if *count > 1 { format!("{stem} {count}") } else { stem.clone() });
        let parts = model.footprint().filter(|(history, part)| part.direct && !model.stays(history.id));
        let of_its_kind = parts.filter(|(history, _)| history.name.same_kind(&name)).count();
        let masked = mask(&name.name);
        let form = format!("{stem} {}", masked.trim_end_matches(|c: char| c.is_ascii_digit()));
        used.push(UsedName { label, form, name, made, of_its_kind, home: home.to_owned() });
    }
    used
}

/// What stays is meant to be found again, and nobody can take a name that is made up, or that holds a UID.
pub(crate) fn created<'m>(model: &'m Model) -> impl Iterator<Item = (ObjectRef, Option<Value>)> + 'm {
    let parts = model.footprint().filter(move |(history, part)| {
        part.direct
            && !model.stays(history.id)
            && history.class != Class::Lease
            && history.first().object.text("/metadata/generateName").is_empty()
            && !model.owners().any(|owner| history.name.name.contains(owner.uid()))
            && !is_in_the_footprint(model, history.name.namespace.as_deref())
    });
    parts.map(|(history, _)| (history.name.clone(), Some(history.first().object.clone())))
}

/// The names that the operator got or deleted, and under which nobody made anything.
fn only_asked_for(model: &Model, owner: &ObjectHistory, home: &str) -> Vec<(ObjectRef, Option<Value>)> {
    let asked_for = |request: &Request| {
        let name =
            ObjectRef::new(&request.api_version, &request.kind, request.namespace.as_deref(), request.name.as_deref()?);
        let text = name.to_string();
        let is_for_an_earlier_owner = has_made_up_namespace(&text) && !has_word(&text, home, &[]);
        // A fixed name that it only reads is one at which it expects the user's settings.
        let is_the_owners = model.mention(&text, owner) > 0 || normalize_name(&name.name, []) != name.name;
        let is_free = model.with_key(key_of(&name)).next().is_none()
            && !is_in_the_footprint(model, name.namespace.as_deref())
            && !name.name.contains(owner.uid())
            && !name.same_kind(&owner.name);
        (is_free && !is_for_an_earlier_owner && (request.verb == "delete" || is_the_owners)).then_some((name, None))
    };
    let misses = model.requests().filter(|(at, request)| {
        *at > owner.first().at
            && request.code == 404
            && ["get", "delete"].contains(&request.verb.as_str())
            && !["", "Lease"].contains(&request.kind.as_str())
            && !request.resource.contains('/')
    });
    misses.filter_map(|(_, request)| asked_for(request)).collect()
}

/// Such a namespace is not there before the owner is.
fn is_in_the_footprint(model: &Model, namespace: Option<&str>) -> bool {
    let mut histories = namespace.into_iter().flat_map(|name| model.with_key(("", "Namespace", None, name)));
    histories.any(|history| model.attribution.parts.contains_key(&history.id))
}

#[cfg(test)]
mod tests {
    use orphanproof_harness::record::Party::{Kubernetes, Operator};
    use serde_json::json;

    use super::*;
    use crate::journal::What;
    use crate::verdict::tests::{Story, object, object_with};

    fn miss(story: &mut Story, verb: &str, kind: &str, name: &str) {
        let ObjectRef { api_version, kind, namespace, name } = object(kind, name).reference();
        let (verb, resource, name) = (verb.to_owned(), kind.to_lowercase() + "s", Some(name));
        let message = String::new();
        story.push(What::Request(Request { verb, resource, namespace, name, kind, api_version, code: 404, message }));
    }

    fn listed(story: &Story) -> Vec<String> {
        of(&Model::of(&story.journal), "ns").iter().map(|used| format!("{}: {}", used.label, used.name)).collect()
    }

    #[test]
    fn a_name_that_a_user_could_take_is_listed_once() {
        let mut story = Story::new();
        story.retain("Secret", "web-data", None);
        let web = story.owner("ns/web");
        for name in ["other/web-ca", "ns/web-ca", "ns/web-env"] {
            story.create(Operator, object("ConfigMap", name));
        }
        story.create(Operator, object("Secret", "ns/web-data"));
        story.create(Operator, object_with("Job", "ns/web-x2k4p", json!({"metadata": {"generateName": "web-"}})));
        story.create_under(Kubernetes, web, object("Pod", "ns/web-0"));
        assert_eq!(listed(&story), ["configmap: ConfigMap ns/web-ca", "configmap-2: ConfigMap ns/web-env"]);
    }

    #[test]
    fn a_name_is_unmade_only_if_nobody_made_it_and_it_is_no_fixed_setting() {
        let mut story = Story::new();
        story.owner("ns/web");
        miss(&mut story, "get", "Sprocket", "ns/web-monitor");
        miss(&mut story, "delete", "ClusterRole", "legacy");
        miss(&mut story, "get", "ConfigMap", "system/settings");
        miss(&mut story, "get", "Secret", "ns/web-tls");
        story.create(Kubernetes, object("Secret", "ns/web-tls"));
        assert_eq!(
            listed(&story),
            ["unmade-clusterrole: ClusterRole legacy", "unmade-sprocket: Sprocket ns/web-monitor"]
        );
    }
}
