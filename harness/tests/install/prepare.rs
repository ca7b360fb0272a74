use orphanproof_harness::cluster::Provider::{self, Existing, Kind, Local};
use orphanproof_harness::kube::object::Object;
use rstest::rstest;

use crate::project::{Project, annotated, config_map, crd, deployment, object, prepared};

const NONE: &str = "install: [{manifests: crd.yaml}]";
const ONE: &str = "install: [{manifests: [crd.yaml, one.yaml]}]";
const TWO: &str = "install: [{manifests: [crd.yaml, one.yaml, two.yaml]}]";
const COMMAND: &str = "install: [{command: {install: [make]}}]";

fn project() -> Project {
    let project = Project::new();
    project.objects("crd.yaml", [crd("Widget")]);
    project.objects("one.yaml", [deployment("manager")]);
    project.objects("two.yaml", [deployment("web")]);
    project
}

/// Each controller as its name, with `+` if it has a process and `!` if it is standalone.
#[rstest]
#[case(Local, TWO, "", "manager+ web+")]
#[case(Local, TWO, "{deployment: default/web}", "web+")]
#[case(Kind, TWO, "", "manager web")]
#[case(Kind, ONE, "{run: x}", "manager")]
#[case(Local, ONE, "{run: x}", "manager+")]
#[case(Local, TWO, "{run: x}, {deployment: default/manager, run: x}", "web+ manager+")]
#[case(Local, NONE, "{run: x}, {run: x}", "controller-1+! controller-2+!")]
#[case(Local, NONE, "{deployment: a/own, run: x}", "own+!")]
#[case(Local, COMMAND, "{deployment: a/later, run: x}", "later+")]
#[case(Kind, COMMAND, "", "")]
#[case(Existing, "install: []", "{deployment: a/there, run: x}", "there")]
#[tokio::test]
async fn controllers_are_matched_with_workloads(
    #[case] provider: Provider,
    #[case] install: &str,
    #[case] controllers: &str,
    #[case] expected: &str,
) {
    let project = project();
    let config = project.config(&format!("{install}, controllers: [{controllers}]"), "");
    let resolved = prepared(&config, provider).await.unwrap().controllers;
    let shown = resolved.iter().map(|controller| {
        let process = if controller.process.is_some() { "+" } else { "" };
        let standalone = if controller.standalone { "!" } else { "" };
        format!("{}{process}{standalone}", controller.workload.name)
    });
    assert_eq!(shown.collect::<Vec<_>>().join(" "), expected);
}

#[rstest]
#[case(Local, NONE, "", "no Deployment or StatefulSet whose image could run")]
#[case(Local, NONE, "{deployment: default/manager}", "whose image this controller would run")]
#[case(Local, TWO, "{run: x}", "`deployment: default/manager` or `deployment: default/web`")]
#[case(Local, ONE, "{deployment: default/manger, run: x}", "did you mean `deployment: default/manager`?")]
#[case(Local, ONE, "{container: manger, run: x}", "did you mean `manager`?")]
#[case(Kind, NONE, "", "there is no controller to test")]
#[case(Kind, NONE, "{run: x}", "works on the local cluster alone")]
#[case(Existing, "install: []", "", "name the installed workload")]
#[tokio::test]
async fn a_controller_that_cannot_run_is_refused(
    #[case] provider: Provider,
    #[case] install: &str,
    #[case] controllers: &str,
    #[case] cause: &str,
) {
    let project = project();
    let config = project.config(&format!("{install}, controllers: [{controllers}]"), "");
    let refusal = project.refusal(prepared(&config, provider).await);
    assert!(refusal.contains(cause), "{refusal}");
}

#[rstest]
#[case("example.com/v1", "Wigdet", "did you mean `Widget`?")]
#[case("exmaple.com/v1", "Widget", "did you mean the group `example.com`?")]
#[case("example.com/v2", "Widget", "did you mean `example.com/v1`?")]
#[tokio::test]
async fn a_misspelt_sample_is_refused(#[case] version: &str, #[case] kind: &str, #[case] end: &str) {
    let project = project();
    project.objects("widget.yaml", [object(version, kind, "a")]);
    let refusal = project.refusal(prepared(&project.config(ONE, ""), Kind).await);
    assert!(refusal.starts_with("widget.yaml:2: ") && refusal.ends_with(end), "{refusal}");
}

#[tokio::test]
async fn charts_and_kustomizations_are_rendered_with_what_came_before() {
    let project = project();
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "role");
    let hook = annotated(deployment("hook"), "helm.sh/hook", "pre-install");
    let test = annotated(config_map("test", ""), "helm.sh/hook", "test");
    let values = config_map("values", "{{ .Values.a }} {{ .Values.b.c }} {{ .Values.d }}");
    project.chart("chart", [role, hook, test, values]);
    project.objects("chart/crds/gadget.yaml", [crd("Gadget")]);
    let needs = r#"{{ if not (.Capabilities.APIVersions.Has "example.com/v1/Widget") }}{{ fail "no" }}{{ end }}"#;
    project.write("chart/templates/needs.yaml", needs);
    project.write("values.yaml", "a: file");
    project.write("kustomization.yaml", "namePrefix: k-\nresources: [one.yaml]");
    let config = project.config(
        "install: [{kustomize: .}, \
         {helm: {chart: chart, namespace: ns, values: values.yaml, set: {b.c: 'x,y', d: 2000000}}}]",
        "prerequisites: [{manifests: crd.yaml}]",
    );
    let prepared = prepared(&config, Kind).await.unwrap();
    let mut names: Vec<_> = (prepared.objects.iter().map(|o| o.reference().to_string())).collect();
    names.sort();
    let expected = [
        "ClusterRole role",
        "ConfigMap ns/values",
        "CustomResourceDefinition gadgets.example.com",
        "Deployment default/k-manager",
        "Deployment ns/hook",
    ];
    assert_eq!(names, expected);
    let values = prepared.objects.iter().find(|o| o.name() == "values");
    assert_eq!(values.unwrap()["data"]["value"], "file x,y 2000000");
    assert_eq!(prepared.controllers.len(), 1);
}

#[rstest]
#[case("{helm: {chart: chart}}", "chart/templates/bad.yaml", "{{ end }}", "bad.yaml:1")]
#[case("{helm: {chart: chart}}", "chart/templates/bad.yaml", "{{ required `set a` .Values.a }}", "set a")]
#[case("{kustomize: .}", "kustomization.yaml", "resources: [absent.yaml]", "absent.yaml")]
#[tokio::test]
async fn what_does_not_render_is_bad_input(
    #[case] step: &str,
    #[case] file: &str,
    #[case] text: &str,
    #[case] cause: &str,
) {
    let project = project();
    project.chart("chart", [deployment("manager")]);
    project.write(file, text);
    let config = project.config(&format!("install: [{step}]"), "");
    let refusal = project.refusal(prepared(&config, Kind).await);
    assert!(refusal.starts_with("cannot render") && refusal.contains(cause), "{refusal}");
}

#[rstest]
#[case::set("set: {db.password: sword<fish}")]
#[case::file("values: [values.yaml]")]
#[tokio::test]
async fn a_chart_that_fails_does_not_show_a_password_among_its_values(#[case] values: &str) {
    let project = Project::new();
    project.chart("chart", []);
    project.write("values.yaml", "db:\n  password: sword<fish\n");
    let forms = ["toJson", "urlquery", "b64enc"].map(|form| format!("({form} .Values.db.password)")).join(" ");
    project.write("chart/templates/all.yaml", format!("{{{{ fail (cat `refused:` {forms}) }}}}"));
    let config = project.config(&format!("install: [{{helm: {{chart: chart, {values}}}}}]"), "");
    let refusal = project.refusal(prepared(&config, Local).await);
    assert!(refusal.contains("refused:") && refusal.matches("redacted-").count() == 3, "{refusal}");
    assert!(!refusal.contains("sword") && !refusal.contains("c3dvcmQ"), "{refusal}");
}
