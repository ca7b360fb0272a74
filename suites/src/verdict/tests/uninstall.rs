use super::*;

/// `install` runs first; then an owner comes and goes, and the uninstall begins.
fn after_a_life<T>(install: impl FnOnce(&mut Story) -> T) -> (Story, T) {
    let mut story = Story::new();
    story.switch_to("1.0");
    let manager = story.create(Installer, object("Deployment", "system/manager"));
    let installed = install(&mut story);
    let web = story.finalized_owner("ns/web");
    story.request_delete(web);
    story.release(web);
    story.checkpoint().step(Step::Uninstalling);
    story.delete(Installer, manager);
    (story, installed)
}

#[rstest]
#[case(Installer, "the installer")]
#[case(Operator, "the operator")]
fn what_came_with_the_install_goes_with_the_uninstall(#[case] by: Party, #[case] maker: &str) {
    let (mut story, role) = after_a_life(|story| story.create(by, object("ClusterRole", "bootstrap")));
    story.passes();
    let found = format!("error orphaned ClusterRole bootstrap: outlived the uninstall. It was created by {maker}");
    story.clone().checkpoint_at(Checkpoint::Uninstall).fails(&[&found]);
    story.delete(Installer, role);
    story.checkpoint_at(Checkpoint::Uninstall).passes();
}

#[test]
fn an_entry_from_start_up_goes_with_the_uninstall() {
    let (mut story, ()) = after_a_life(|story| {
        let node = story.existing(object("Node", "node"));
        story.edit(Operator, node, json!({"metadata": {"labels": {"gpu": "yes"}}}));
    });
    story.passes();
    story
        .checkpoint_at(Checkpoint::Uninstall)
        .fails(&["error residue Node node: metadata.labels.gpu, which the operator added at start-up"]);
}

#[test]
fn what_the_installer_keeps_by_design_is_a_note() {
    let (mut story, crd) = after_a_life(|story| {
        story.create(Operator, object("Lease", "system/leader"));
        story.create(Installer, object("CustomResourceDefinition", "widgets.example.com"))
    });
    story.step(Step::Kept { object: story[crd].reference(), reason: "it is in crds/".to_owned() });
    let notes = story.checkpoint_at(Checkpoint::Uninstall).passes().notes;
    assert!(notes.len() == 2 && notes[1].ends_with("widgets.example.com stays by design: it is in crds/"), "{notes:?}");
}

#[test]
fn a_broken_cluster_is_unhealthy() {
    let (mut story, ()) = after_a_life(|_| {});
    let cause = "a Pod cannot be created".to_owned();
    story
        .checkpoint_at(Checkpoint::Uninstall)
        .step(Step::Unhealthy { object: object("Pod", "ns/health").reference(), cause });
    story.fails(&["error unhealthy Pod ns/health: After the uninstall, a Pod cannot be created"]);
}

#[test]
fn an_uninstall_that_takes_live_owners_with_their_crd_is_an_error_if_they_were_promised_to_stay() {
    let spec = json!({"spec": {"group": "example.com", "names": {"kind": "Widget"}}});
    let uninstall = |mut story: Story| {
        let crd = story.create(Installer, object_with("CustomResourceDefinition", "widgets.example.com", spec.clone()));
        let web = story.owner("ns/web");
        story.step(Step::Uninstalling);
        story.delete(Installer, crd);
        story.delete(Kubernetes, web);
        story.checkpoint_at(Checkpoint::Survival).checkpoint_at(Checkpoint::Uninstall);
        story
    };
    uninstall(Story::new()).fails(&["error collateral Widget ns/web: was destroyed with its CRD, widgets.example.com"]);
    let mut lenient = Story::new();
    lenient.step(Step::Lenient { reason: "no promise.".to_owned(), everything: true });
    uninstall(lenient).warns(&["warning collateral Widget ns/web: Only a warning: no promise."]);
}

#[test]
fn a_need_that_goes_with_its_crd_has_the_cause_of_the_owner_that_does() {
    let mut story = Story::new();
    let crds = ["Widget", "Template"].map(|kind| {
        let spec = json!({"spec": {"group": "example.com", "names": {"kind": kind}}});
        story.create(Installer, object_with("CustomResourceDefinition", &kind.to_lowercase(), spec))
    });
    let template = object_with("ConfigMap", "ns/base", json!({"apiVersion": "example.com/v1", "kind": "Template"}));
    let needs = [template, object("Secret", "ns/login")].map(|need| story.make(Role::Need, need));
    let web = story.owner("ns/web");
    story.step(Step::Uninstalling);
    crds.into_iter().for_each(|crd| story.delete(Installer, crd));
    needs.into_iter().chain([web]).for_each(|gone| story.delete(Kubernetes, gone));
    let findings = story.checkpoint_at(Checkpoint::Survival).checkpoint_at(Checkpoint::Uninstall).judge().findings;
    let cause_of = |name: &str| &findings.iter().find(|it| it.message.starts_with(name)).unwrap().diagnosis.id;
    assert_eq!([cause_of("Widget"), cause_of("Template")], ["collateral/crd"; 2]);
    assert_eq!(cause_of("Secret"), "collateral/uninstall");
}

#[test]
fn an_owner_that_hangs_below_its_crd_is_not_called_destroyed() {
    let spec = json!({"spec": {"group": "example.com", "names": {"kind": "Widget"}}});
    let mut story = Story::new();
    let crd = story.create(Installer, object_with("CustomResourceDefinition", "widgets.example.com", spec));
    let web = story.finalized_owner("ns/web");
    story.step(Step::Uninstalling);
    story.delete(Installer, crd);
    story.delete(Kubernetes, web);
    story.checkpoint_at(Checkpoint::Survival).fails(&["error collateral Widget ns/web: is being deleted with its CRD"]);
}

#[test]
fn what_is_left_in_a_surviving_namespace_is_one_finding() {
    let (mut story, ()) = after_a_life(|story| {
        story.create(Operator, object("Namespace", "agents"));
        let agent = story.create(Operator, object("Deployment", "agents/agent"));
        story.create_under(Kubernetes, agent, object("ReplicaSet", "agents/agent-1"));
    });
    let result =
        story.checkpoint_at(Checkpoint::Uninstall).fails(&["error orphaned Namespace agents: outlived the uninstall"]);
    assert_eq!(result.findings[0].related.len(), 2);
}

#[test]
fn what_another_controller_made_for_the_install_is_a_warning_while_it_is_uninstalled() {
    let (mut story, tls) = after_a_life(|story| story.create(Other, object("Secret", "system/tls")));
    story.passes();
    story
        .clone()
        .checkpoint_at(Checkpoint::Uninstall)
        .warns(&["warning orphaned Secret system/tls: is new and outlived"]);
    story.delete(Kubernetes, tls);
    story.checkpoint_at(Checkpoint::Uninstall).switch_to("1.0");
    story.create(Other, object("Secret", "system/tls"));
    story.checkpoint().passes();
}

#[rstest]
#[case(Kubernetes, Verdict::Pass, "warning collateral Secret system/credentials: is the user's")]
#[case(Operator, Verdict::Fail, "error collateral Secret system/credentials: is the user's")]
fn a_need_that_goes_with_the_operators_namespace_is_a_warning(
    #[case] by: Party,
    #[case] verdict: Verdict,
    #[case] found: &str,
) {
    let (mut story, need) = after_a_life(|story| story.make(Role::Need, object("Secret", "system/credentials")));
    story.delete(by, need);
    story.checkpoint_at(Checkpoint::Uninstall).gives(verdict, &[found]);
}

#[test]
fn what_was_made_for_a_need_is_told_from_the_install_and_the_footprint() {
    let mut story = Story::new();
    story.create(Operator, object("ClusterRole", "bootstrap"));
    story.make(Role::Need, object("Sprocket", "ns/site"));
    story.create(Operator, object("Namespace", "for-site"));
    story.owner("ns/web");
    story.create(Operator, object("ClusterRole", "for-web"));
    let model = crate::model::Model::of(&story.journal);
    assert_eq!(Vec::from_iter(model.made_for_needs().map(|history| history.name.name.as_str())), ["for-site"]);
}
