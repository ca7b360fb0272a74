//! An owner and its footprint that have come back from a backup.

use super::*;

struct Restored {
    story: Story,
    owner: Handle,
    service: Handle,
    ports: Handle,
}

/// The owner has an owned Service, and an entry in a shared table.
fn restored(is_promised: bool) -> Restored {
    let mut story = Story::new();
    let ports = story.existing(object("ConfigMap", "system/ports"));
    let lost = story.owner("ns/web");
    let saved = story.create_under(Operator, lost, object("Service", "ns/web"));
    story.edit(Operator, ports, json!({"data": {"web": "8080"}}));
    story.ready(lost);
    if !is_promised {
        story.step(Step::Lenient { reason: "no promise.".to_owned(), everything: true });
    }
    story.step(Step::ControllersDown { killed: false });
    story.request_delete(lost);
    let (entries, outside) = Default::default();
    story.step(Step::Clearing { objects: [story.uid(saved)].into(), entries, outside });
    story.delete(Harness, saved);
    let owner = story.owner("ns/web");
    let service = story.create(Harness, object("Service", "ns/web"));
    story.step(Step::Restored { owner: story.uid(owner), objects: [story.uid(service)].into() });
    story.step(Step::ControllersUp);
    story.ready(owner);
    Restored { story, owner, service, ports }
}

#[test]
fn a_restored_footprint_that_goes_passes() {
    let Restored { mut story, owner, service, ports } = restored(true);
    story.set_owners(Operator, service, &[owner]);
    story.request_delete(owner);
    story.delete(Collector, service);
    story.edit(Operator, ports, json!({"data": {"web": null}}));
    story.checkpoint().passes();
}

#[test]
fn what_a_restored_dependent_has_adopted_is_part_of_its_finding() {
    let Restored { mut story, owner, service, ports } = restored(true);
    let pod = story.create(Harness, object("Pod", "ns/web"));
    story.step(Step::Restored { owner: story.uid(owner), objects: [story.uid(pod)].into() });
    story.set_owners(Operator, service, &[pod]);
    story.request_delete(owner);
    story.edit(Operator, ports, json!({"data": {"web": null}}));
    let result = story.checkpoint().fails(&["error orphaned Pod ns/web: came back from a backup"]);
    assert_eq!(result.findings[0].related[0].kind, "Service");
}

#[rstest]
#[case(true, Verdict::Fail, "error orphaned Service ns/web: came back from a backup and has no owner reference")]
#[case(false, Verdict::Pass, "warning orphaned Service ns/web: no promise")]
fn a_dependent_that_is_never_adopted_is_orphaned(
    #[case] is_promised: bool,
    #[case] verdict: Verdict,
    #[case] finding: &str,
) {
    let Restored { mut story, owner, ports, .. } = restored(is_promised);
    story.request_delete(owner);
    story.edit(Operator, ports, json!({"data": {"web": null}}));
    let result = story.checkpoint().gives(verdict, &[finding]);
    assert!(result.findings[0].remedy.contains("every reconcile"));
}

#[test]
fn an_entry_from_before_the_backup_must_go_too() {
    let Restored { mut story, owner, service, .. } = restored(true);
    story.request_delete(owner);
    story.delete(Operator, service);
    story.checkpoint().fails(&["error residue ConfigMap system/ports: data.web"]);
}
