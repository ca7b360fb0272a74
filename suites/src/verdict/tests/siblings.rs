//! Whose an object is, when there are several owners.

use super::*;

struct Pair {
    story: Story,
    first: Handle,
    second: Handle,
    /// What the operator made for each.
    roles: [Handle; 2],
    /// What it made for the first, and not again.
    common: Handle,
}

/// `for_second` may show that the second owner uses the common object.
fn pair(common: Value, for_second: impl FnOnce(&mut Story, [Handle; 2], Handle)) -> Pair {
    let mut story = Story::new();
    let first = story.owner("ns/web");
    let role = story.create(Operator, object("ClusterRole", "r-11111"));
    let common = story.create(Operator, common);
    story.ready(first);
    let second = story.make(Role::Copy, object("Widget", "ns/web-b2"));
    let roles = [role, story.create(Operator, object("ClusterRole", "r-22222"))];
    for_second(&mut story, [first, second], common);
    story.ready(second);
    Pair { story, first, second, roles, common }
}

/// The first owner has gone with its own role; both own a ServiceAccount.
fn sharing_an_account() -> Pair {
    let mut pair = pair(object("ServiceAccount", "ns/runner"), |story, owners, account| {
        story.set_owners(Operator, account, &owners)
    });
    pair.story.request_delete(pair.first);
    pair.story.delete(Operator, pair.roles[0]);
    pair
}

#[test]
fn a_shared_object_loses_one_owner_at_a_time_and_goes_with_the_last() {
    let Pair { mut story, second, roles, common, .. } = sharing_an_account();
    story.set_owners(Collector, common, &[second]);
    story.checkpoint().passes();
    story.request_delete(second);
    story.delete(Operator, roles[1]);
    story.clone().checkpoint().fails(&["error orphaned ServiceAccount ns/runner: outlived"]);
    story.delete(Collector, common);
    story.checkpoint().passes();
}

#[rstest]
fn an_owner_reference_shares_an_object_that_came_late(#[values(0, 1)] maker: usize) {
    let mut story = Story::new();
    let first = story.owner("ns/web");
    story.ready(first);
    let owners = [first, story.make(Role::Copy, object("Widget", "ns/web-b2"))];
    let account = story.create_under(Operator, owners[maker], object("ServiceAccount", "ns/runner"));
    story.set_owners(Operator, account, &owners);
    story.ready(owners[1]);
    story.request_delete(owners[maker]);
    let mut damaged = story.clone();
    damaged.delete(Operator, account);
    damaged.checkpoint().fails(&["error collateral ServiceAccount ns/runner: the live"]);
    story.set_owners(Collector, account, &[owners[1 - maker]]);
    story.checkpoint().passes();
}

#[rstest]
fn timing_blames_no_sibling_while_an_earlier_owner_is_unfinished(#[values(true, false)] is_finished: bool) {
    let mut story = Story::new();
    let first = story.owner("ns/web");
    match is_finished {
        true => story.ready(first),
        false => story.step(Step::Unfinished { owner: story.uid(first), cause: "it shows 65%".to_owned() }),
    }
    let second = story.make(Role::Copy, object("Widget", "ns/web-b2"));
    story.create(Operator, object("ClusterRole", "r-11111"));
    story.ready(second);
    story.request_delete(second);
    story.checkpoint();
    match is_finished {
        true => _ = story.fails(&["error orphaned ClusterRole r-11111: outlived Widget ns/web-b2"]),
        false => story.is_inconclusive("65%", &["warning orphaned ClusterRole r-11111: may still have been working"]),
    }
}

#[test]
fn damage_is_an_error_beside_an_unfinished_owner() {
    let mut story = Story::new();
    let login = story.existing(object("Secret", "ns/login"));
    let first = story.owner("ns/web");
    story.step(Step::Unfinished { owner: story.uid(first), cause: "it shows 65%".to_owned() });
    let second = story.make(Role::Copy, object("Widget", "ns/web-b2"));
    story.ready(second);
    story.request_delete(second);
    story.delete(Operator, login);
    story.checkpoint().fails(&["error collateral Secret ns/login: was there before any owner"]);
}

#[test]
fn an_ignored_copy_may_get_an_entry_once_the_first_owner_has_gone() {
    let mut story = Story::new();
    let ports = story.existing(object_with("ConfigMap", "ports", json!({"data": {"22": "taken"}})));
    let first = story.owner("ns/web");
    story.edit(Operator, ports, json!({"data": {"80": "taken"}}));
    story.ready(first);
    let copy = story.make(Role::Copy, object("Widget", "ns/web-b2"));
    story.step(Step::Ignored { owner: story.uid(copy) });
    story.request_delete(first);
    story.edit(Operator, ports, json!({"data": {"80": null, "81": "taken"}}));
    story.checkpoint();
    story.request_delete(copy);
    story.clone().checkpoint().fails(&["error residue ConfigMap ports: added for Widget ns/web-b2"]);
    story.edit(Operator, ports, json!({"data": {"81": null}}));
    story.checkpoint().passes();
}

#[test]
fn a_shared_object_must_lose_the_reference_to_a_deleted_owner() {
    sharing_an_account()
        .story
        .checkpoint()
        .fails(&["error residue ServiceAccount ns/runner: still has metadata.ownerReferences"]);
}

#[test]
fn deleting_a_shared_object_with_the_first_owner_is_damage() {
    let Pair { mut story, common, .. } = sharing_an_account();
    story.delete(Operator, common);
    story.checkpoint().fails(&["error collateral ServiceAccount ns/runner: is shared with the live Widget ns/web-b2"]);
}

#[test]
fn deleting_a_siblings_own_object_is_damage_although_it_is_made_again() {
    let Pair { mut story, second, roles, common, .. } = sharing_an_account();
    story.set_owners(Collector, common, &[second]);
    story.delete(Operator, roles[1]);
    story.create(Operator, object("ClusterRole", "r-22222"));
    story.checkpoint().fails(&["error collateral ClusterRole r-22222: belongs to the live Widget ns/web-b2"]);
}

#[test]
fn deleting_a_sibling_itself_is_damage() {
    let Pair { mut story, second, common, .. } = sharing_an_account();
    story.set_owners(Collector, common, &[second]);
    story.delete(Operator, second);
    story.checkpoint().fails(&["error collateral Widget ns/web-b2: was not deleted by its user"]);
}

#[test]
fn a_leak_is_found_while_a_sibling_lives() {
    let Pair { mut story, first, .. } = pair(object("ConfigMap", "system/common"), |_, _, _| {});
    story.request_delete(first);
    story.checkpoint().fails(&["error orphaned ClusterRole r-11111: outlived Widget ns/web."]);
}

#[test]
fn an_object_whose_use_by_the_sibling_was_not_seen_is_a_warning() {
    let Pair { mut story, first, roles, common, .. } = pair(object("ConfigMap", "system/common"), |_, _, _| {});
    story.request_delete(first);
    story.delete(Operator, roles[0]);
    story.delete(Operator, common);
    story.clone().checkpoint().warns(&["warning collateral ConfigMap system/common: may be shared with the live"]);
    story.create(Operator, object("ConfigMap", "system/common"));
    story.checkpoint().fails(&["error collateral ConfigMap system/common: is shared with the live"]);
}

#[test]
fn an_object_that_the_siblings_own_objects_name_is_in_use() {
    let Pair { mut story, first, roles, common, .. } = pair(object("Secret", "ns/tls"), |story, [_, second], _| {
        story.create_under(
            Operator,
            second,
            object_with("Deployment", "ns/server", json!({"spec": {"secret": "tls"}})),
        );
    });
    story.request_delete(first);
    story.delete(Operator, roles[0]);
    story.delete(Operator, common);
    story.checkpoint().fails(&["error collateral Secret ns/tls: is shared with the live"]);
}

#[test]
fn copies_that_collide_on_a_name_in_the_sample_are_still_judged() {
    let mut story = Story::new();
    let spec = json!({"spec": {"target": "output"}});
    let first = story.make(Role::Owner, object_with("Widget", "ns/web", spec.clone()));
    let output = story.create(Operator, object("Secret", "ns/output"));
    story.ready(first);
    let copy = story.make(Role::Copy, object_with("Widget", "ns/web-b2", spec));
    story.edit(Operator, output, json!({"type": "Opaque"}));
    story.ready(copy);
    story.request_delete(first);
    story.delete(Operator, output);
    story.checkpoint().fails(&["error collateral Secret ns/output: is shared with the live Widget ns/web-b2"]);
}

/// Two owners with a Secret each, in one namespace that was made for the first; that is deleted.
fn in_one_namespace() -> (Story, Handle, [Handle; 2]) {
    let mut story = Story::new();
    let first = story.owner("ns/web");
    let namespace = story.create(Operator, object("Namespace", "agents"));
    let token = story.create(Operator, object("Secret", "agents/web-token"));
    story.ready(first);
    let second = story.owner("ns/web-b2");
    let tokens = [token, story.create(Operator, object("Secret", "agents/web-b2-token"))];
    story.ready(second);
    story.request_delete(first);
    (story, namespace, tokens)
}

#[test]
fn objects_in_a_shared_namespace_belong_to_one_owner_each() {
    let (mut story, _, [first, _]) = in_one_namespace();
    story.clone().checkpoint().fails(&["error orphaned Secret agents/web-token: outlived Widget ns/web."]);
    story.delete(Operator, first);
    story.checkpoint().passes();
}

#[test]
fn a_shared_namespace_that_goes_with_the_first_owner_is_one_finding() {
    let (mut story, namespace, tokens) = in_one_namespace();
    story.delete(Operator, namespace);
    tokens.into_iter().for_each(|token| story.delete(Kubernetes, token));
    let result =
        story.checkpoint().fails(&["error collateral Namespace agents: is shared with the live Widget ns/web-b2"]);
    assert_eq!(result.findings[0].related, [story[tokens[1]].reference()]);
}

#[test]
fn what_is_made_for_the_others_during_a_deletion_is_due_when_they_go() {
    let (mut story, _, [first, _]) = in_one_namespace();
    story.delete(Operator, first);
    story.create(Operator, object("ConfigMap", "system/routes-9f8e7d6c"));
    story.clone().checkpoint().passes();
    story.create(Operator, object("ConfigMap", "ns/web-farewell"));
    story.checkpoint().fails(&["error orphaned ConfigMap ns/web-farewell: outlived Widget ns/web."]);
}

#[test]
fn settings_that_are_named_by_a_hash_may_go_once_their_replacement_is_there() {
    let deleting = |kind: &str| {
        let Pair { mut story, first, roles, common, .. } =
            pair(object(kind, "system/routes-1a2b3c"), |story, _, common| {
                story.edit(Operator, common, json!({"metadata": {"labels": {"users": "two"}}}));
            });
        story.request_delete(first);
        story.delete(Operator, roles[0]);
        (story, common)
    };
    let replace = |kind: &str, name: &str| {
        let (mut story, old) = deleting(kind);
        story.create(Operator, object(kind, name));
        story.delete(Operator, old);
        story
    };
    replace("ConfigMap", "system/routes-4d5e6f").checkpoint().passes();
    let lost = "error collateral ConfigMap system/routes-1a2b3c: is shared with the live";
    replace("ConfigMap", "system/other-4d5e6f").checkpoint().fails(&[lost]);
    replace("PersistentVolumeClaim", "system/routes-4d5e6f")
        .checkpoint()
        .fails(&[&lost.replace("ConfigMap", "PersistentVolumeClaim")]);

    let (mut story, old) = deleting("ConfigMap");
    story.delete(Operator, old);
    story.create(Operator, object("ConfigMap", "system/routes-4d5e6f"));
    story.checkpoint().fails(&[lost]);
}

#[test]
fn a_secret_with_a_name_of_the_same_form_replaces_only_that_of_the_same_owner() {
    let secret = |name: &str, owner: &str| object_with("Secret", name, json!({"metadata": {"labels": {"for": owner}}}));
    let replacing_for = |owner: &str| {
        let mut story = Story::new();
        let first = story.owner("ns/web");
        let firsts = story.create(Operator, secret("system/keys-11111", "web"));
        story.ready(first);
        let second = story.make(Role::Copy, object("Widget", "ns/shop"));
        let seconds = story.create(Operator, secret("system/keys-22222", "shop"));
        story.ready(second);
        story.request_delete(first);
        story.delete(Operator, firsts);
        story.create(Operator, secret("system/keys-33333", owner));
        story.delete(Operator, seconds);
        story.checkpoint();
        story
    };
    replacing_for("shop").passes();
    replacing_for("nobody").fails(&["error collateral Secret system/keys-22222: belongs to the live"]);
}
