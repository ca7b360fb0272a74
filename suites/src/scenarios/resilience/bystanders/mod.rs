mod every_kind;

use orphanproof_harness::kube::object::Object;
use serde_json::{Value, json};

use super::inert;
use crate::case::{Case, Flow, Quiet, Role, Stop};
use crate::plan::{Variant, Way};
use crate::scenarios::{Cases, Profile, Scenario};

pub const SCENARIO: Scenario = Scenario {
    id: "bystanders",
    profile: Profile::Resilience,
    description: "Plant unrelated objects: some that resemble the footprint, and one of each kind that the operator may delete.",
    cases: Cases::Declared(|_, _| Ok(vec![Variant::default(), Variant::of(Way::EveryKind)])),
    script: |case| Box::pin(run(case)),
};

/// Labels that any chart may use. `managed-by` is not among them: it does say whose an object is.
const GENERIC_LABELS: [&str; 8] = [
    "app",
    "name",
    "release",
    "component",
    "app.kubernetes.io/name",
    "app.kubernetes.io/instance",
    "app.kubernetes.io/component",
    "app.kubernetes.io/part-of",
];

async fn run(case: &mut Case<'_>) -> Flow {
    if case.variant.way == Way::EveryKind {
        return every_kind::run(case).await;
    }
    let owner = case.create_owner().await?;
    let models: Vec<_> = case.dependents(&owner).await?.iter().filter_map(|(uid, _)| case.current(uid)).collect();
    let spec = case.sample.owner.object["spec"].clone();
    let mut planted = 0;
    for model in &models {
        let Some(inert) = inert::copy(model) else { continue };
        let labels = GENERIC_LABELS.iter().filter_map(|key| Some(json!({*key: model["metadata"]["labels"].get(key)?})));
        let by_label = labels
            .filter(|label| !selects(&spec, label, false))
            .enumerate()
            .map(|(index, labels)| (format!("bystander-{}-{planted}-{index}", case.session.id), labels));
        for (name, labels) in by_label.chain([(format!("{}-bystander", model.name()), json!({}))]).collect::<Vec<_>>() {
            let mut bystander = inert.clone();
            bystander["metadata"] = json!({"name": name, "namespace": model.namespace(), "labels": labels});
            match case.make(bystander, Role::Bystander).await? {
                Ok(_) => planted += 1,
                Err(refusal) => {
                    case.note(format!("No bystander could be planted beside {}: {refusal}", model.reference()))
                }
            }
        }
    }
    if planted == 0 {
        return Err(Stop::Inapplicable(
            "the footprint has no object beside which a bystander can be planted".to_owned(),
        ));
    }
    case.rest(Quiet::Brief).await;
    case.delete_and_await_cleanup(&owner).await
}

/// Whether a selector in the owner asks for this label. Adopting what has it is then the user's wish.
fn selects(value: &Value, label: &Value, in_selector: bool) -> bool {
    match value {
        Value::Object(map) => map.iter().any(|(key, value)| {
            (in_selector && label.get(key) == Some(value))
                || selects(value, label, in_selector || key.to_lowercase().ends_with("selector"))
        }),
        Value::Array(items) => items.iter().any(|item| selects(item, label, in_selector)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[rstest::rstest]
    #[case(json!({"selector": {"matchLabels": {"app": "web"}}}), true)]
    #[case(json!({"pools": [{"podSelector": {"app": "web"}}]}), true)]
    #[case(json!({"selector": {"matchLabels": {"app": "db"}}}), false)]
    #[case(json!({"template": {"metadata": {"labels": {"app": "web"}}}}), false)]
    fn only_a_selector_makes_a_label_the_owners(#[case] spec: Value, #[case] selected: bool) {
        assert_eq!(selects(&spec, &json!({"app": "web"}), false), selected);
    }
}
