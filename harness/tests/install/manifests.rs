use orphanproof_harness::config::read_manifests;
use orphanproof_harness::kube::object::Object;
use rstest::rstest;
use serde_json::{Value, json};

use crate::project::{Project, config_map, crd, object, widget, with};

const PLAIN: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  value: é\n";

fn read(content: impl AsRef<[u8]>) -> Vec<Value> {
    let project = Project::new();
    let manifests = read_manifests(&project.write("m.yaml", content)).unwrap();
    manifests.into_iter().map(|m| m.object).collect()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[rstest]
#[case::crlf(PLAIN.replace('\n', "\r\n").into())]
#[case::bom(format!("\u{feff}{PLAIN}").into())]
#[case::utf16_le(utf16(&format!("\u{feff}{PLAIN}"), u16::to_le_bytes))]
#[case::utf16_be(utf16(&format!("\u{feff}{PLAIN}"), u16::to_be_bytes))]
#[case::utf16_unmarked(utf16(PLAIN, u16::to_le_bytes))]
#[case::empty_documents(format!("# a\n---\n---\n{PLAIN}---\n# b\n---\n{{}}\n").into())]
#[case::json(config_map("a", "é").to_string().into())]
#[case::json_stream(format!("{{}}\n{}\n", config_map("a", "é")).into())]
#[case::comment_with_no_space(PLAIN.replace("é", "\"é\"# comment").into())]
#[case::list(json!({"apiVersion": "v1", "kind": "List", "items": [config_map("a", "é")]}).to_string().into())]
#[case::typed_list("apiVersion: v1\nkind: ConfigMapList\nitems: [{metadata: {name: a}, data: {value: é}}]".into())]
#[case::anchors("status: &d {value: é}\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {<<: *d}".into())]
fn ordinary_files_give_the_same_object(#[case] content: Vec<u8>) {
    assert_eq!(read(content), [config_map("a", "é")]);
}

#[test]
fn only_an_exported_object_loses_its_history() {
    let history = json!({"metadata": {"finalizers": ["a/b"], "ownerReferences": [{"uid": "1"}]}});
    let written = with(widget("a"), history);
    assert_eq!(read(written.to_string()), std::slice::from_ref(&written));
    let exported = with(
        written,
        json!({"status": {"phase": "Up"}, "metadata": {
            "uid": "2", "resourceVersion": "3", "generation": 4, "managedFields": [{}],
            "creationTimestamp": "2026-01-01T00:00:00Z", "deletionTimestamp": "2026-01-01T00:00:00Z",
            "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}", "a": "b"},
        }}),
    );
    let expected = with(widget("a"), json!({"metadata": {"annotations": {"a": "b"}}}));
    assert_eq!(read(exported.to_string()), [expected]);
}

#[test]
fn generated_names_are_distinct_and_repeatable() {
    let text = "---\napiVersion: a/v1\nkind: A\nmetadata: {generateName: w-}\n".repeat(2);
    let objects = read(&text);
    assert!(objects[0].name().starts_with("w-") && objects[0].name().len() == 7);
    assert_ne!(objects[0].name(), objects[1].name());
    assert_eq!(read(&text), objects);
}

#[test]
fn a_kind_that_ends_in_list_is_an_object() {
    let allow_list = object("example.com/v1", "AllowList", "a");
    assert_eq!(read(allow_list.to_string()), [allow_list]);
}

#[rstest]
#[case("kind: Secret\nmetadata: {name: hunter2}", "1:1: the object has no `apiVersion`")]
#[case("apiversion: v1\nkind: A", "1:1: unknown key `apiversion`; did you mean `apiVersion`?")]
#[case("---\n\napiVersion: v1\nmetadata: {name: hunter2}", "3:1: the object has no `kind`")]
#[case("apiVersion: v1\nkind: A\nmetadata: {namespace: hunter2}", "3:11: the object has no `name`")]
#[case("apiVersion: v1\nkind: A\nmetadata: hunter2", "3:11: the object has no `name`")]
#[case("apiVersion: v1\nkind: A\nmetadata: {name: 12}", "3:18: `name` must be text")]
#[case("apiVersion: v1\nkind: A\nmetadata: {name: a, labels: {v: 1.0}}", "3:33: `v` must be text")]
#[case("hunter2", "1:1: expected a Kubernetes object, found text")]
#[case("```yaml\na: hunter2", "1:1: not valid YAML: unexpected character; remove the Markdown fence")]
#[case("a:\u{a0}hunter2", "1:1: expected a Kubernetes object, found text; a no-break space")]
#[case("// a\n{}", "1:1: expected a Kubernetes object, found text; a comment begins with")]
#[case("apiVersion: v1\nkind: Secret.", "2:7: `kind` holds a character")]
#[case("a: hunter2: b", "1:11: not valid YAML")]
#[case("a: \"hunter2", "1:4: not valid YAML")]
#[case("a: *hunter2", "1:4: not valid YAML")]
#[case("a: hunter2\na: b", "2:1: duplicate key `a`")]
#[case("a: {{ .Values.hunter2 }}", "1:5: a key must be text; if this is a template")]
#[case(b"a: b\nc: hunter2\xe9", "2:11: this is neither UTF-8 nor UTF-16")]
fn an_error_has_its_place_and_quotes_no_value(#[case] text: impl AsRef<[u8]>, #[case] cause: &str) {
    let project = Project::new();
    let refusal = project.refusal(read_manifests(&project.write("m.yaml", text)));
    assert!(refusal.starts_with(&format!("m.yaml:{cause}")), "{refusal}");
    assert!(!refusal.contains("hunter2"), "{refusal}");
}

#[test]
fn a_folder_is_read_in_order_of_name() {
    let project = Project::new();
    for (file, name) in [("z.YML", "3"), ("b/c.json", "2"), ("a.yaml", "1"), (".x.yaml", "0")] {
        project.objects(&format!("d/{file}"), [widget(name)]);
    }
    project.write("d/README.md", "# not: [yaml");
    project.write("d/kustomization.yaml", "resources: [./a.yaml, b/, z.YML]\npatches:\n");
    std::os::unix::fs::symlink("..", project.path("d/b/up")).unwrap();
    let manifests = read_manifests(&project.path("d")).unwrap();
    let names: Vec<_> = manifests.iter().map(|m| m.object.name()).collect();
    assert_eq!(names, ["1", "2", "3"]);
    assert!(manifests[1].origin.ends_with("d/b/c.json:2"));
}

#[rstest]
#[case("kustomization.yaml", "resources:\n- a.yaml\n# - sub/b.yaml", "leaves out sub/b.yaml")]
#[case("kustomization.yaml", "{resources: [a.yaml, sub], commonLabels: {a: b}}", "has `commonLabels`")]
#[case("Kustomization", "{resources: [a.yaml, sub], images: [{name: a, newTag: b}]}", "has `images`")]
#[case("sub/kustomization.yml", "{resources: [b.yaml], replicas: [{name: a, count: 2}]}", "has `replicas`")]
#[case("kustomization.yaml", "resources: [a.yaml, sub, ../crd]", "has `resources` from elsewhere")]
#[case("kustomization.yaml", "resources: [", "cannot be read")]
fn a_folder_is_refused_if_its_kustomization_builds_something_else(
    #[case] file: &str,
    #[case] text: &str,
    #[case] cause: &str,
) {
    let project = Project::new();
    project.objects("d/a.yaml", [widget("a")]);
    project.objects("d/sub/b.yaml", [widget("b")]);
    project.write(&format!("d/{file}"), text);
    let refusal = project.refusal(read_manifests(&project.path("d")));
    assert!(refusal.starts_with(&format!("d: {file} {cause}")), "{refusal}");
}

#[rstest]
#[case("kustomization.yaml", "namePrefix: a-", "with `kustomize:`")]
#[case("kustomization.yaml", "resources: [../crd]", "with `kustomize:`")]
#[case("sub/kustomization.yaml", "resources: []", "with `kustomize:`")]
#[case("Chart.yaml", "name: a", "with `helm: ")]
fn another_installers_folder_is_named(#[case] file: &str, #[case] text: &str, #[case] hint: &str) {
    let project = Project::new();
    project.write(&format!("d/{file}"), text);
    project.write("d/sub/patch.yaml", "- {op: remove, path: /spec}");
    let refusal = project.refusal(read_manifests(&project.path("d")));
    assert!(refusal.contains(hint), "{refusal}");
}

#[test]
fn a_large_bundle_is_read_and_an_endless_one_is_not() {
    let property = json!({"type": "string", "description": "Some words. ".repeat(40)});
    let properties: Value = (0..1000).map(|n| (format!("p{n}"), property.clone())).collect();
    let large = with(crd("Widget"), json!({"spec": {"properties": properties}}));
    let bundle = format!("---\n{large}\n").repeat(24);
    assert!(bundle.len() > 12_000_000);
    assert_eq!(read(bundle), vec![large; 24]);

    let project = Project::new();
    let huge = std::fs::File::create(project.path("huge.yaml")).unwrap();
    huge.set_len(1 << 34).unwrap();
    let refusal = project.refusal(read_manifests(&project.path("huge.yaml")));
    assert_eq!(refusal, "huge.yaml:1:1: the file is larger than the limit of 64 MiB");
}
