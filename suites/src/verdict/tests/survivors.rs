//! What a live owner must keep when its sibling is deleted, and what may change.

use super::*;

/// Two owners, for each of which `work` is done. The first is then deleted with its handles; the second's are returned.
fn after_the_first(mut story: Story, work: impl Fn(&mut Story, Handle, &str) -> Vec<Handle>) -> (Story, Vec<Handle>) {
    let [(first, firsts), (_, seconds)] = ["web", "shop"].map(|name| {
        let owner = story.owner(&format!("ns/{name}"));
        let made = work(&mut story, owner, name);
        story.ready(owner);
        (owner, made)
    });
    story.request_delete(first);
    firsts.into_iter().for_each(|made| story.delete(Collector, made));
    (story, seconds)
}

fn with_stateful_sets() -> (Story, Vec<Handle>) {
    after_the_first(Story::new(), |story, owner, name| {
        let spec = json!({"spec": {"replicas": 1, "paused": false}});
        let set = story.create_under(Operator, owner, object_with("StatefulSet", &format!("ns/{name}"), spec));
        let claim = story.create_under(Kubernetes, set, object("PersistentVolumeClaim", &format!("ns/data-{name}-0")));
        vec![set, claim, story.create_under(Kubernetes, set, object("Pod", &format!("ns/{name}-0")))]
    })
}

#[test]
fn the_operator_must_not_delete_a_claim_that_kubernetes_made_for_a_sibling() {
    let (mut story, made) = with_stateful_sets();
    story.delete(Operator, made[1]);
    story.checkpoint().fails(&["error collateral PersistentVolumeClaim ns/data-shop-0: belongs to the live"]);
}

#[test]
fn restarting_a_siblings_pod_is_a_warning_unless_its_own_controller_does_it() {
    let (mut story, made) = with_stateful_sets();
    let mut by_operator = story.clone();
    story.delete(Kubernetes, made[2]);
    story.checkpoint().passes();
    by_operator.delete(Operator, made[2]);
    by_operator.checkpoint().warns(&["warning collateral Pod ns/shop-0: belongs to the live"]);
}

#[test]
fn a_siblings_bare_pod_may_go_only_for_one_with_other_settings() {
    let pod = |name: &str, peers: &str| {
        object_with("Pod", &format!("ns/{name}"), json!({"spec": {"containers": [{"args": [peers]}]}}))
    };
    let (mut story, made) =
        after_the_first(Story::new(), |story, _, name| vec![story.create(Operator, pod(name, "2"))]);
    story.delete(Operator, made[0]);
    let mut rolled = story.clone();
    story.create(Operator, pod("shop", "2"));
    story.checkpoint().fails(&["error collateral Pod ns/shop: belongs to the live Widget ns/shop"]);
    rolled.create(Operator, pod("shop", "1"));
    rolled.checkpoint().passes();
}

#[test]
fn a_siblings_workload_must_not_be_left_scaled_to_zero() {
    let (mut story, made) = with_stateful_sets();
    story.edit(Operator, made[0], json!({"spec": {"replicas": 0}}));
    story.clone().checkpoint().fails(&["error collateral StatefulSet ns/shop: the operator scaled it to zero"]);
    story.edit(Operator, made[0], json!({"spec": {"replicas": 2}}));
    story.checkpoint().passes();
}

#[test]
fn a_field_that_a_siblings_object_loses_is_a_warning_unless_it_named_the_deleted_owner() {
    let taking_out = |key: &str| {
        let (mut story, made) = after_the_first(Story::new(), |story, owner, name| {
            let data = json!({"data": {"size": "1", "peer-web": "up"}});
            vec![story.create_under(Operator, owner, object_with("ConfigMap", &format!("ns/{name}"), data))]
        });
        story.edit(Operator, made[0], json!({"data": {key: null}}));
        story.checkpoint();
        story
    };
    taking_out("size").warns(&["warning collateral ConfigMap ns/shop: the operator took out data.size"]);
    taking_out("peer-web").passes();
}

#[test]
fn an_object_that_joins_two_owners_goes_with_either() {
    let (mut story, made) = after_the_first(Story::new(), |story, _, name| {
        let own = story.create(Operator, object("ConfigMap", &format!("ns/{name}")));
        let peering = (name == "shop").then(|| story.create(Operator, object("ConfigMap", "ns/shop-to-web")));
        [own].into_iter().chain(peering).collect()
    });
    story.delete(Operator, made[1]);
    story.checkpoint().passes();
}

#[test]
fn a_word_that_is_in_every_owners_names_joins_none() {
    let (mut story, made) = after_the_first(Story::new(), |story, owner, name| {
        vec![story.create_under(Operator, owner, object("ConfigMap", &format!("ns/web-{name}")))]
    });
    story.delete(Operator, made[0]);
    story.checkpoint().fails(&["error collateral ConfigMap ns/web-shop: belongs to the live"]);
}

/// The operator writes `states[0]` to a shared object for the first owner, and `states[1]` for the second.
fn with_a_shared(kind: &str, name: &str, states: [Value; 2]) -> (Story, Handle) {
    let mut story = Story::new();
    let shared = story.existing(object(kind, name));
    let (story, _) = after_the_first(story, |story, _, name| {
        story.edit(Operator, shared, states[usize::from(name == "shop")].clone());
        Vec::new()
    });
    (story, shared)
}

#[rstest]
#[case::weight(
    json!({"routes": [{"host": "web", "weight": 100}]}),
    json!({"routes": [{"host": "web", "weight": 50}, {"host": "shop", "weight": 50}]}),
    json!({"routes": [{"host": "shop", "weight": 100}]}),
    json!({"routes": []}),
)]
#[case::rank(
    json!({"data": {"0": "web"}}),
    json!({"data": {"1": "shop"}}),
    json!({"data": {"0": "shop", "1": null}}),
    json!({"data": {"0": null, "1": null}}),
)]
fn a_siblings_entry_may_move(#[case] one: Value, #[case] both: Value, #[case] moved: Value, #[case] none: Value) {
    let (mut story, shared) = with_a_shared("ConfigMap", "system/table", [one, both]);
    let mut emptied = story.clone();
    story.edit(Operator, shared, moved);
    story.checkpoint().passes();
    emptied.edit(Operator, shared, none);
    emptied.checkpoint().fails(&["error collateral ConfigMap system/table: which was added for the live"]);
}

#[test]
fn an_entry_that_names_neither_owner_may_be_needed_by_both() {
    let label = |value: Value| json!({"metadata": {"labels": {"mesh": value}}});
    let (mut story, namespace) = with_a_shared("Namespace", "ns", [label("on".into()), label("on".into())]);
    story.clone().checkpoint().passes();
    story.edit(Operator, namespace, label(Value::Null));
    story.clone().checkpoint().warns(&["warning collateral Namespace ns: may be shared with the live Widget ns/shop"]);
    story.edit(Operator, namespace, label("on".into()));
    story.checkpoint().fails(&["error collateral Namespace ns: and got it back"]);
}
