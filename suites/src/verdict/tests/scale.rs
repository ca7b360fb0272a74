//! The verdict stays right for a large footprint in a busy cluster.

use super::*;

const FOOTPRINT: usize = 1000;

/// A word that no pattern of random names masks, and that differs for each number.
fn word(number: usize) -> String {
    number.to_string().bytes().flat_map(|digit| [char::from(digit - b'0' + b'g'), 'a']).collect()
}

/// Two owners with `size` objects each, among ten times as many that have nothing to do with them.
fn crowd(size: usize, leaks: bool) -> Story {
    let mut story = Story::new();
    story.make(Role::Scaffold, object("Namespace", "ns"));
    let table = story.existing(object("ConfigMap", "system/table"));
    for number in 0..10 * size {
        let unrelated = story.existing(object("Secret", &format!("team/s-{number}")));
        story.edit(Other, unrelated, json!({"type": "Opaque"}));
    }
    story.make(Role::Need, object("Sprocket", "ns/site"));
    let owners = ["web", "web-b2"].map(|name| {
        let owner = story.owner(&format!("ns/{name}"));
        let mut make = |number: usize| {
            let name = format!("{name}-{}", word(number * name.len()));
            story.make(Role::Bystander, object("ClusterRole", &format!("{name}-bystander")));
            story.create(Operator, object("ClusterRole", &name))
        };
        let roles: Vec<_> = (0..size).map(&mut make).collect();
        let entries = |value: Value| Value::from_iter((0..size).map(|n| (format!("{name}-{n}"), value.clone())));
        story.edit(Operator, table, json!({"data": entries("taken".into())}));
        story.ready(owner);
        (owner, roles, entries(Value::Null))
    });
    story.switch_to("2");
    for (owner, roles, entries) in owners {
        story.request_delete(owner);
        story.step(Step::ControllersUp);
        for role in roles {
            if leaks { story.refuse("delete", role, 403, "forbidden") } else { story.delete(Operator, role) }
        }
        if !leaks {
            story.edit(Operator, table, json!({"data": entries}));
        }
        story.checkpoint();
    }
    story
}

#[test]
fn a_large_footprint_that_is_removed_passes() {
    assert_eq!(crowd(FOOTPRINT, false).passes().footprint.len(), 2 + 2 * FOOTPRINT + 1);
}

#[test]
fn each_leak_of_a_large_footprint_is_found() {
    let findings = crowd(FOOTPRINT, true).judge().findings;
    let count = |rule: &str| findings.iter().filter(|finding| finding.rule == rule).count();
    assert_eq!((count("orphaned"), count("residue"), count("denied")), (2 * FOOTPRINT, 1, 1));
    assert_eq!(findings.len(), 2 * FOOTPRINT + 2);
}
