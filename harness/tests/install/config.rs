//! How a configuration is loaded, and how a bad one is refused.

use assert_matches::assert_matches;
use orphanproof_harness::config::{Config, InstallStep, Network, Readiness};
use orphanproof_harness::kube::object::Object;
use orphanproof_harness::yaml::parse_embedded;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rstest::rstest;
use serde_json::{Value, json};

use crate::manual::{examples, manual_project};
use crate::project::{Project, config_map, object, widget, with};

/// Line 3 is `operator`, line 6 is `sample`, and line 7 is `rest`.
fn text(operator: &str, sample: &str, rest: &str) -> String {
    format!("operator:\n  name: w\n  {operator}\nsamples:\n  - owner: widget.yaml\n    {sample}\n{rest}")
}

/// The keys of the first kind begin at 8:7.
fn stub(keys: &str) -> String {
    text("", "", &format!("standIns: {{kinds:\n    [{{{keys}}}]}}"))
}

/// The keys after `kind` begin at 8:16.
fn update(keys: &str) -> String {
    text("", "", &format!("standIns: {{updates:\n    [{{kind: A, {keys}}}]}}"))
}

#[rstest]
#[case(text("", "", "timeout: {}"), "7:1: unknown key `timeout`; did you mean `timeouts`?")]
#[case(text("install: [{helm: {chrat: x}}]", "", ""), "3:21: unknown key `chrat`; did you mean `chart`?")]
#[case(text("", "ready: {conditon: A}", ""), "6:13: unknown key `conditon`; did you mean `condition`?")]
#[case(text("", "never_ready: {}", ""), "6:5: unknown key `never_ready`; did you mean `neverReady`?")]
#[case(text("", "", "lifecycle: {x: 1}"), "7:13: unknown key `x`; the keys here are `rollbackCrds`, ")]
#[case(text("", "withoutShared: wait", ""), "6:20: unknown choice; did you mean `waits`?")]
#[case(text("name: v", "", ""), "3:3: duplicate key `name`, first given on line 2")]
#[case(text("install: deploy/", "", ""), "3:12: expected a list")]
#[case(text("install: [{}]", "", ""), "3:13: a step needs exactly one of")]
#[case(text("install: [{manifests: widget.yaml, kustomize: .}]", "", ""), "3:13: a step needs exactly one of")]
#[case(
    text("install: [{manifests: [widget.yaml, widget.yml]}]", "", ""),
    "3:39: widget.yml does not exist; did you mean `widget.yaml`?"
)]
#[case(text("install: [{manifests: empty.yaml}]", "", ""), "3:25: empty.yaml holds no object")]
#[case(text("install: [{kustomize: sub}]", "", ""), "3:25: sub has no kustomization.yaml")]
#[case(text("install: [{helm: {chart: ./sub}}]", "", ""), "3:28: sub has no Chart.yaml")]
#[case(text("install: [{helm: {chart: a/b, release: -x}}]", "", ""), "3:42: `release` must be")]
#[case(
    text("install: [{helm: {chart: a/b}}, {helm: {chart: c/b}}]", "", ""),
    "3:35: the Helm release default/b is listed twice"
)]
#[case(text("controllers: [{run: []}]", "", ""), "3:23: the command is empty")]
#[case(text("controllers: [{run: ''}]", "", ""), "3:23: the command is empty")]
#[case(text("controllers: [{deployment: a/b, run: }]", "", ""), "3:35: the command is empty")]
#[case(text("controllers: [{run: a && b}]", "", ""), "3:23: no shell runs this command")]
#[case(text("controllers: [{run: a 'b}]", "", ""), "3:23: the command has an open quote")]
#[case(text("controllers: [{deployment: b}]", "", ""), "3:30: `deployment` must be `namespace/name`")]
#[case(text("controllers: [{deployment: a/b}, {deployment: a/b}]", "", ""), "3:36: Deployment a/b is listed twice")]
#[case(
    text("controllers: [{deployment: a/b, container: c}, {deployment: a/b}]", "", ""),
    "3:50: Deployment a/b is listed twice; to run several of its containers, give each a `container`"
)]
#[case(text("controllers: [{}]", "", ""), "3:17: a controller needs")]
#[case(text("", "name: a", "  - {owner: widget.yaml, name: a}"), "7:32: two samples are named `a`")]
#[case(text("", "name: My Widget", ""), "6:11: a sample's name is made of `a-z`, `0-9` and `-`, such as `my-widget`")]
#[case(
    text("", "", "  - owner: sub/two.yaml"),
    "7:12: `owner` must be one object, and sub/two.yaml holds 2 (Widget a, Widget b)"
)]
#[case(text("", "", "  - owner: empty.yaml"), "7:12: empty.yaml holds no object")]
#[case(text("", "", "  - needs: widget.yaml"), "7:5: `owner` is missing")]
#[case(text("", "singleton: true", "    sibling: widget.yaml"), "7:14: a singleton cannot have a `sibling`")]
#[case(text("", "sibling: widget.yaml", ""), "6:14: the sibling is the owner itself")]
#[case(text("", "needs: widget.yaml", ""), "6:12: `needs` holds the owner itself")]
#[case(text("", "singleton: maybe", ""), "6:16: expected `true` or `false`")]
#[case(text("", "ready: Ready", ""), "6:5: expected `quiet`, ")]
#[case(text("", "ready: {condition: A, equals: b}", ""), "6:12: `ready` has either")]
#[case(text("", "ready: {field: 'a[?(@.b)]'}", ""), "6:20: `field` must be a plain path")]
#[case(text("", "", "previous: [{version: 1}]"), "7:12: a previous release needs `git`, `install`")]
#[case(text("", "", "timeouts: {cleanup: 30}"), "7:21: `cleanup` must be a duration with its unit")]
#[case(text("", "", "timeouts: {cleanup: 0s}"), "7:21: `cleanup` must be longer than zero")]
#[case(text("", "", "timeouts: {cleanup: 1M}"), "7:21: `cleanup` must be 24h at most")]
#[case(text("", "", "resilience: {maxPoints: 0}"), "7:14: expected ")]
#[case(text("", "", "retain: [{kind: secrets, reason: r}]"), "7:17: write the kind as a manifest does")]
#[case(text("", "", "retain: [{kind: Secret, reason: ''}]"), "7:33: `reason` is empty")]
#[case(text("", "", "waivers: [{rule: a, reason: b, expires: 2027-02-30}]"), "7:41: `expires` must be a real date")]
#[case(text("", "", "waivers: [{rule: a, reason: b, expires: 01/02/2027}]"), "7:41: `expires` must be a real date")]
#[case(
    text("controllers: [{entrypoint: a, run: b}]", "", ""),
    "3:38: a controller has `entrypoint` or `run`, not both"
)]
#[case(text("controllers: [{run: a, passEnv: [A=b]}]", "", ""), "3:35: `passEnv` takes the whole names")]
#[case(text("controllers: [{run: a, passEnv: [KUBECONFIG]}]", "", ""), "3:35: `passEnv` cannot pass KUBECONFIG")]
#[case(text("controllers: [{deployment: a/b, entrypoint: }]", "", ""), "3:35: the command is empty")]
#[case(text("controllers: [{entrypoint: a, build: }]", "", ""), "3:33: the command is empty")]
#[case(text("controllers: [{entrypoint: a, build: b && c}]", "", ""), "3:40: no shell runs this command")]
#[case(text("controllers: [{deployment: a/b, build: make}]", "", ""), "3:42: `build` makes the program of")]
#[case(text("controllers: [{run: a, network: host}]", "", ""), "3:35: `network` is for an `entrypoint`")]
#[case(text("controllers: [{entrypoint: a, network: none}]", "", ""), "3:42: unknown choice; it can be `pod`, `host`")]
#[case(text("", "", "cluster: existing"), "7:10: unknown choice; it can be `local`, `kind`, `k3s`")]
#[case(text("", "", "prerequisites: [{namespace: My_Space}]"), "7:29: `namespace` must be at most 63")]
#[case(text("install: [{helm: {chart: a/b}, namespace: a}]", "", ""), "3:45: `namespace` is a step of its own")]
#[case(
    text("", "", "  - owner: {file: sub/two.yaml, kind: Widget}"),
    "7:12: sub/two.yaml holds Widget a, Widget b; say which"
)]
#[case(
    text("", "", "  - owner: {file: sub/two.yaml, kind: Gadget}"),
    "7:12: sub/two.yaml holds no such Gadget, only Widget a"
)]
#[case(
    text("", "", "  - owner: {file: sub/two.yaml, kind: Widget, name: c}"),
    "7:12: sub/two.yaml holds no such Widget"
)]
#[case(text("", "", "  - owner: {file: sub/two.yaml}"), "7:13: `kind` is missing")]
#[case(text("", "", "  - owner: {file: absent.yaml, kind: Widget}"), "7:19: absent.yaml does not exist")]
#[case(text("", "", "  - owner: [widget.yaml]"), "7:5: expected a file, or `{file: PATH, kind: KIND}`")]
#[case(stub("apiVersion: v1, kind: A"), "8:19: `apiVersion` must be `group/version`")]
#[case(stub("apiVersion: a.io, kind: A"), "8:19: `apiVersion` must be `group/version`")]
#[case(stub("apiVersion: a.io/v1, kind: gateways"), "8:34: write the kind as a manifest does")]
#[case(stub("apiVersion: a.io/v1, kind: A, plural: As"), "8:45: `plural` must be")]
#[case(stub("apiVersion: a.io/v1, kind: A, scope: cluster"), "8:44: unknown choice; did you mean `Cluster`?")]
#[case(stub("apiVersion: a.io/v1, kind: A}, {apiVersion: a.io/v1, kind: A"), "8:38: A is listed twice")]
#[case(stub("apiVersion: a.io/v1, kind: A}, {apiVersion: a.io/v2, kind: A, plural: b"), "8:38: A must have the same")]
#[case(update("labels: {a: b}"), "8:6: an update needs `status` or `setLabels`")]
#[case(update("setLabels: {a: b c}"), "8:28: write each label as `name: value`")]
#[case(update("labels: {a=b}, status: {a: b}"), "8:25: write each label as `name: value`")]
#[case(update("status: {conditions: [Ready]}"), "8:38: a condition needs a `type`")]
#[case(update("status: {conditions: {type: Ready}}"), "8:37: `conditions` is a list")]
#[case(update("status: {a: [{conditions: [{type: A, status: 1}]}]}"), "8:61: `status` must be True, False or Unknown")]
#[case(text("", "", "---\na: b"), "8:1: a second document begins here")]
#[case(text("", "", "retain: a: b"), "7:10: not valid YAML")]
#[case("operator: {name: w}\nsamples: []".into(), "2:10: `samples` is empty")]
#[case("# nothing\n".into(), "1:1: the configuration is empty")]
#[case("apiVersion: v1\nkind: Secret".into(), "1:1: this is a Kubernetes manifest")]
#[case("#".repeat(2 << 20), "1:1: the file is larger than the limit of 1 MiB")]
fn an_error_has_its_place_and_cause(#[case] text: String, #[case] expected: &str) {
    let project = Project::new();
    project.write("empty.yaml", "# nothing\n---\n");
    project.objects("sub/two.yaml", [widget("a"), widget("b")]);
    let refusal = project.refusal(project.load(&text));
    let expected = format!("orphanproof.yaml:{expected}");
    assert!(refusal.starts_with(&expected), "{refusal}");
}

/// Nine lists of nine aliases each stand for 387 million values.
fn alias_bomb() -> String {
    let link = |n| format!("&a{n} [{}], ", format!("*a{}, ", n - 1).repeat(9));
    format!("[&a0 x, {}]", (1..=9).map(link).collect::<String>())
}

#[rstest]
#[case::nested("[".repeat(100_000), "limit of 100 levels")]
#[case::bomb(alias_bomb(), "limit of 1000000 values")]
fn endless_text_is_refused_in_the_file_that_holds_it(#[case] value: String, #[case] limit: &str) {
    let project = Project::new();
    project.write("endless.yaml", format!("kind: Secret\ndata: {value}"));
    for (sample, place) in
        [(&*format!("neverReady: {value}"), "orphanproof.yaml:6:"), ("needs: endless.yaml", "endless.yaml:2:")]
    {
        let refusal = project.refusal(project.load(&text("", sample, "")));
        assert!(refusal.starts_with(place) && refusal.contains(limit), "{refusal}");
    }
}

#[test]
fn text_stays_as_it_was_written() {
    let config = Project::new().config(
        "controllers: [{run: [x, 1.10, on, 0644], env: {A: 1.10, B: yes, C: }}, {run: a 'b c'}], \
         install: [{helm: {chart: a/b, set: {a: 1.10, b: 007, c: 2, d: true, e: [x]}}}]",
        "retain:\ntimeouts:\n",
    );
    let [list, line] = &config.operator.controllers[..] else {
        panic!("expected two controllers");
    };
    assert_eq!(json!(list.run), json!(["x", "1.10", "on", "0644"]));
    assert_eq!(json!(list.env), json!({"A": "1.10", "B": "yes", "C": ""}));
    assert_eq!(json!(line.run), json!(["a", "b c"]));
    assert_matches!(&config.operator.install[0], InstallStep::Helm(chart) => {
        let set = json!({"a": "1.10", "b": "007", "c": 2, "d": true, "e": ["x"]});
        assert_eq!((&*chart.chart, json!(chart.set)), ("a/b", set));
    });
}

#[rstest]
#[case("status.phase", "/status/phase")]
#[case("{.status.members[0].up}", "/status/members/0/up")]
#[case("metadata.labels.example\\.com/up", "/metadata/labels/example.com~1up")]
#[case("/status/phase", "/status/phase")]
fn a_field_becomes_a_pointer(#[case] field: &str, #[case] pointer: &str) {
    let ready = format!("ready: {{field: '{field}', equals: 3}}");
    let config = Project::new().load(&text("", &ready, "")).unwrap();
    let expected = Readiness::Field { pointer: pointer.into(), equals: Some(3.into()) };
    assert_eq!(config.samples[0].ready, expected);
}

#[test]
fn an_entrypoint_has_its_own_network_unless_it_asks_for_the_hosts() {
    let controllers =
        "controllers: [{entrypoint: ./manager -v, build: make manager}, {entrypoint: [a], network: host}]";
    let config = Project::new().config(controllers, "");
    let [built, on_host] = &config.operator.controllers[..] else {
        panic!("expected two controllers");
    };
    assert_eq!(
        json!([built.command(), built.build, built.run]),
        json!([["./manager", "-v"], ["make", "manager"], null])
    );
    assert_eq!((built.network, on_host.network), (Network::Pod, Network::Host));
}

#[rstest]
fn a_previous_release_can_be_a_version_of_the_chart(#[values("", ":2.0.0")] tag: &str) {
    let install = format!("install: [{{helm: {{chart: 'oci://localhost:1/app{tag}', set: {{a: b}}}}}}]");
    let operator = format!("{install}, controllers: [{{deployment: a/b, entrypoint: x, build: make}}]");
    let previous = Project::new().config(&operator, "previous: [{version: 1.10.0}]").previous.remove(0);
    let [InstallStep::Helm(chart)] = &previous.install[..] else { panic!("expected one chart") };
    assert_eq!(json!([chart.chart, chart.version, chart.set]), json!(["oci://localhost:1/app", "1.10.0", {"a": "b"}]));
    let controller = &previous.controllers[0];
    assert!(controller.workload.is_some() && controller.command().is_none() && controller.build.is_none());
}

#[test]
fn every_list_and_map_that_may_be_left_out_may_be_left_empty() {
    let operator = "install: , images: , samples: , controllers: [{run: a, env: }]";
    let config = Project::new().config(operator, "previous:\nprerequisites:\nwaivers:\n# - a\nstandIns: {kinds: }");
    assert!(config.operator.install.is_empty() && config.waivers.is_empty());
}

#[test]
fn a_patch_means_what_it_would_in_a_manifest() {
    let value = "{a: 1.0, b: 1e400, c: 0644}";
    let keys =
        format!("neverReady: {value}\n    ready: {{field: a, equals: {value}}}\n    changes: [{{patch: {value}}}]");
    let sample = Project::new().load(&text("", &keys, "")).unwrap().samples.remove(0);
    let meant = json!({"a": 1, "b": "1e400", "c": 420});
    assert_eq!((sample.never_ready.as_ref(), &sample.changes[0].patch), (Some(&meant), &meant));
    assert_eq!(sample.ready, Readiness::Field { pointer: "/a".into(), equals: Some(meant) });
}

#[test]
fn a_namespace_step_is_the_manifest_of_that_namespace() {
    let config = Project::new().config("install: []", "prerequisites: [{namespace: 2024}]");
    assert_matches!(&config.prerequisites[..], [InstallStep::Manifests(manifests)] => {
        assert_eq!(Vec::from_iter(manifests.iter().map(|it| &it.object)), [&object("v1", "Namespace", "2024")]);
    });
}

#[rstest]
#[case("kind: Widget, name: b", "widget", "Widget b", "Widget one, ConfigMap settings, Widget a")]
#[case("kind: ConfigMap", "configmap", "ConfigMap settings", "Widget one, Widget a, Widget b")]
fn the_other_objects_of_a_picked_owners_file_are_its_needs(
    #[case] keys: &str,
    #[case] name: &str,
    #[case] owner: &str,
    #[case] needs: &str,
) {
    let project = Project::new();
    project.objects("all.yaml", [config_map("settings", ""), widget("a"), widget("b")]);
    let text = format!("operator: {{name: w}}\nsamples: [{{owner: {{file: all.yaml, {keys}}}, needs: widget.yaml}}]");
    let sample = project.load(&text).unwrap().samples.remove(0);
    assert_eq!((&*sample.name, &*sample.owner.object.reference().to_string()), (name, owner));
    assert_eq!(Vec::from_iter(sample.needs.iter().map(|need| need.object.reference().to_string())).join(", "), needs);
}

#[rstest]
#[case("Gateway", "gateways")]
#[case("NetworkPolicy", "networkpolicies")]
#[case("Prometheus", "prometheuses")]
#[case("Mesh", "meshes")]
fn a_stubs_plural_is_the_english_one(#[case] kind: &str, #[case] plural: &str) {
    let config = Project::new().load(&stub(&format!("apiVersion: a.io/v1, kind: {kind}"))).unwrap();
    assert_eq!(config.stand_ins.kinds[0].plural, plural);
}

#[test]
fn an_update_has_text_where_kubernetes_wants_text() {
    let keys = "setLabels: {a: true, b: 1.10}, status: {ok: true, conditions: [{type: A}, {type: B, status: False}]}";
    let update = Project::new().load(&update(keys)).unwrap().stand_ins.updates.remove(0);
    assert_eq!(json!(update.set_labels), json!({"a": "true", "b": "1.10"}));
    let conditions = json!([{"type": "A", "status": "True"}, {"type": "B", "status": "False"}]);
    assert_eq!(update.status, Some(json!({"ok": true, "conditions": conditions})));
}

#[test]
fn default_names_give_way_to_chosen_ones() {
    let rest = "  - {owner: widget.yaml}\n  - {owner: widget.yaml, name: widget}";
    let config = Project::new().load(&text("", "", rest)).unwrap();
    let names: Vec<_> = config.samples.iter().map(|sample| &sample.name).collect();
    assert_eq!(names, ["widget-2", "widget-3", "widget"]);
}

#[test]
fn the_hash_follows_meaning_but_not_secret_values() {
    let hash = |comment: &str, data: Value| {
        let project = Project::new();
        let secret = with(object("v1", "Secret", "s"), json!({"stringData": data}));
        project.objects("secret.yaml", [secret]);
        let config = project.load(&text("", "needs: secret.yaml", comment));
        config.unwrap().hash
    };
    let first = hash("", json!({"a": "one"}));
    assert_eq!(first, hash("# note", json!({"a": "two"})));
    assert_ne!(first, hash("", json!({"b": "one"})));
    assert_ne!(first, hash("timeouts: {ready: 1s}", json!({"a": "one"})));
}

/// Values of every type, and the extremes of each.
const ODD_VALUES: &[&str] = &[
    "null",
    "true",
    "0",
    "-1",
    "1e400",
    "99999999999999999999",
    "''",
    "'é/'",
    "'/'",
    "'['",
    "'\"'",
    "\"\\0\"",
    "9999999999999h",
    "[]",
    "[[]]",
    "[null]",
    "{}",
    "{'': {}}",
];

/// The JSON pointer of every value in `value`.
fn pointers(value: &Value, at: &str) -> Vec<String> {
    let fields = value.as_object().into_iter().flatten().map(|(key, child)| (key.replace('/', "~1"), child));
    let items = value.as_array().into_iter().flatten().enumerate().map(|(index, child)| (index.to_string(), child));
    fields
        .chain(items)
        .flat_map(|(key, child)| pointers(child, &format!("{at}/{key}")))
        .chain([at.to_owned()])
        .collect()
}

#[track_caller]
fn assert_has_place(refusal: &str, file: &str, text: &str) {
    let [named, line, column, _cause] = refusal.splitn(4, ':').collect::<Vec<_>>()[..] else { panic!("{refusal}") };
    let is_in_text = line.parse().is_ok_and(|line| (1..=text.lines().count() + 1).contains(&line));
    assert!(named == file && is_in_text && column.parse::<usize>().is_ok(), "{refusal}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_example_loads_or_is_refused_with_a_place(
        example in prop::sample::select(examples()),
        place: prop::sample::Index,
        cut in 0..12_usize,
        insert in "[-:&*!|\\[\\]{},'\"# \\n\\ta0é]{0,3}",
    ) {
        let project = manual_project();
        let start = place.index(example.len());
        let rest = &example[(start + cut).min(example.len())..];
        let damaged = format!("{}{insert}{rest}", &example[..start]);
        let outcome = Config::from_text(&damaged, &project.path("c.yaml"));
        if outcome.is_err() {
            assert_has_place(&project.refusal(outcome), "c.yaml", &damaged);
        }
    }

    #[test]
    fn any_value_at_any_key_loads_or_is_refused_with_a_place(
        example in prop::sample::select(examples()),
        place: prop::sample::Index,
        value in prop::sample::select(ODD_VALUES),
    ) {
        let mut config = parse_embedded(example).unwrap();
        *config.pointer_mut(place.get::<String>(&pointers(&config.clone(), ""))).unwrap() = "ODD".into();
        let changed = format!("{config:#}").replace("\"ODD\"", value);
        let project = manual_project();
        let outcome = Config::from_text(&changed, &project.path("c.yaml"));
        if outcome.is_err() {
            assert_has_place(&project.refusal(outcome), "c.yaml", &changed);
        }
    }

    #[test]
    fn any_bytes_in_a_sample_are_refused_with_a_place(
        start in prop::sample::select(vec![&b""[..], b"\xff\xfe", b"\xfe\xff", b"\xef\xbb\xbf", b"{", b"kind: "]),
        rest: Vec<u8>,
    ) {
        let project = Project::new();
        project.write("noise.yaml", [start, &rest].concat());
        let refusal = project.refusal(project.load(&text("", "", "  - owner: noise.yaml")));
        prop_assert!(refusal.starts_with("noise.yaml:") || refusal.starts_with("orphanproof.yaml:7:"), "{}", refusal);
    }

    #[test]
    fn a_doubled_letter_in_any_key_gets_its_remedy(
        example in prop::sample::select(examples()),
        place: prop::sample::Index,
    ) {
        let keys: Vec<_> = example.lines().enumerate().filter_map(|(line, text)| {
            Some((line, text.trim_start_matches([' ', '-', '{']).split_once(':')?.0))
        }).collect();
        let &(line, key) = place.get(&keys);
        let mut lines: Vec<_> = example.lines().map(str::to_owned).collect();
        lines[line] = lines[line].replacen(key, &format!("{}{key}", &key[..1]), 1);
        let project = manual_project();
        let refusal = project.refusal(project.load(&lines.join("\n")));
        let (start, end) = (format!("orphanproof.yaml:{}:", line + 1), format!("mean `{key}`?"));
        prop_assert!(refusal.starts_with(&start) && refusal.ends_with(&end), "{}", refusal);
    }
}

#[test]
fn a_samples_namespace_is_that_of_an_owner_that_names_none() {
    let project = Project::new();
    let text = "operator: {name: w}\nsamples: [{owner: widget.yaml, namespace: watched}]";
    assert_eq!(project.load(text).unwrap().samples[0].owner.object.namespace(), Some("watched"));
    let mut elsewhere = widget("a");
    elsewhere["metadata"]["namespace"] = "other".into();
    project.objects("widget.yaml", [elsewhere]);
    let error = project.load(text).unwrap_err().to_string();
    assert!(error.contains("names the namespace other itself"), "{error}");
}
