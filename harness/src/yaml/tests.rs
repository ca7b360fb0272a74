use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rstest::rstest;
use serde_json::{Value, json};

use super::{Dialect, each_document, parse_embedded};

fn read(text: &str, dialect: Dialect) -> Result<Vec<Value>, String> {
    let mut documents = Vec::new();
    let outcome = each_document(text, dialect, |node| {
        documents.push(node.to_value());
        Ok(())
    });
    outcome.map_err(|error| error.in_file("f").to_string())?;
    Ok(documents)
}

/// The expected values are what kubectl 1.32 printed for the same scalars.
#[rstest]
#[case("[0644, 0o17, 0x1F, 0X1f, 0b11, -0644, 00]", json!([420, 15, 31, 31, 3, -420, 0]))]
#[case("[1_000, 089, 0_8, +1, -0, 1e3, 12e03]", json!([1000, 89, 8, 1, 0, 1000, 12000]))]
#[case("[1.0, 1., 1.10, .5, +.5, 1_0.5]", json!([1, 1, 1.1, 0.5, 0.5, 10.5]))]
#[case("[yes, Yes, YES, y, on, N, Off]", json!([true, true, true, true, true, false, false]))]
#[case("[~, Null, nULL, yEs, 'yes']", json!([null, null, "nULL", "yEs", "yes"]))]
#[case("[1:30, 2001-01-01, 1e, _1, 1e400, =]", json!(["1:30", "2001-01-01", "1e", "_1", "1e400", "="]))]
#[case("[!!str 1, !!int '2', !!binary aGk=, !!float 3, !x 4]", json!(["1", 2, "hi", 3, "4"]))]
#[case("{a: 1, <<: [{a: 2, b: 2}, {b: 3, c: 3}], c: 1}", json!({"a": 2, "b": 2, "c": 1}))]
#[case("a: \"one\"# comment\nb: ['é#']#c\nc: |# d\n  \"x\"#y\n", json!({"a": "one", "b": ["é#"], "c": "\"x\"#y\n"}))]
#[case("a: |\n  no line feed", json!({"a": "no line feed\n"}))]
#[case("{é: &n 0644, b: *n, c: , d: [é, 1.0], e}", json!({"é": 420, "b": 420, "c": null, "d": ["é", 1], "e": null}))]
#[case("a:\nb: !!null\nc: &c\nd: *c\ne:\n-\n- 1\n? f", json!({"a": null, "b": null, "c": null, "d": null, "e": [null, 1], "f": null}))]
#[case("[-f, -, [a, -]]", json!(["-f", "-", ["a", "-"]]))]
fn manifests_read_as_in_kubectl(#[case] text: &str, #[case] expected: Value) {
    assert_eq!(read(text, Dialect::Manifest).unwrap(), [expected]);
}

#[rstest]
#[case::own_keys_win("{a: 1, <<: {a: 2, b: 2}}", json!([{"a": 1, "b": 2}]))]
#[case::keys_stay_text("{on: 1, y: 2, 1.10: 3}", json!([{"on": 1, "y": 2, "1.10": 3}]))]
#[case::empty_documents("# a\n---\n---\na:\n...\n---\n# b\n", json!([{"a": null}]))]
#[case::joined_files("\u{feff}a: 1\r\n---\r\n\u{feff}b: |\r\n  x\r\n", json!([{"a": 1}, {"b": "x\n"}]))]
#[case::json("{\"a\":\t1, \"b\": \"\\ud83d\\ude00\\/\"}", json!([{"a": 1, "b": "😀/"}]))]
fn ordinary_text_is_read(#[case] text: &str, #[case] expected: Value) {
    assert_eq!(Value::from(read(text, Dialect::Config).unwrap()), expected);
}

#[rstest]
#[case(Dialect::Config, "a: 1\na: 1", None)]
#[case(Dialect::Manifest, "a: 1\na: 1", Some(1))]
#[case(Dialect::Manifest, "a: 1\na: 2", None)]
#[case(Dialect::Generated, "a: 1\na: 2", Some(2))]
fn repeated_keys(#[case] dialect: Dialect, #[case] text: &str, #[case] value: Option<u8>) {
    let refusal = "f:2:1: duplicate key `a`, first given on line 1".to_owned();
    let expected = value.map(|value| vec![json!({"a": value})]).ok_or(refusal);
    assert_eq!(read(text, dialect), expected);
}

fn chain_of_aliases(links: usize, width: usize) -> String {
    let link = |n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(width));
    "a0: &a0 x\n".to_owned() + &(1..=links).map(link).collect::<String>()
}

#[rstest]
#[case::flow("[".repeat(1_000_000), "limit of 100 levels")]
#[case::block("- ".repeat(1_000_000), "limit of 100 levels")]
#[case::json(r#"{"a":"#.repeat(100_000), "limit of 100 levels")]
#[case::deep_by_alias(chain_of_aliases(200, 1), "limit of 100 levels")]
#[case::many_by_alias(chain_of_aliases(30, 9), "limit of 1000000 values")]
#[case::long_by_alias(format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(700)), "64 MiB")]
#[case::circular("&a [*a]".to_owned(), "inside its own anchor")]
fn endless_text_is_refused(#[case] text: String, #[case] cause: &str) {
    let refusal = read(&text, Dialect::Manifest).unwrap_err();
    assert!(refusal.contains(cause), "{refusal}");
    assert_eq!(parse_embedded(&text), None);
}

#[rstest]
#[case::maps(format!("a:\n{}", "- {}\n".repeat(300_000)), "f:250001:3: the file has more than the limit of 250000 maps")]
#[case::maps_by_alias(format!("- &a [{}]\n- *a", "{},".repeat(130_000)), "f:2:3: the file has more than the limit of 250000 maps")]
#[case::values("- 1\n".repeat(1_000_001), "limit of 1000000 values")]
fn a_file_that_would_take_gigabytes_is_refused(#[case] text: String, #[case] cause: &str) {
    let refusal = read(&text, Dialect::Manifest).unwrap_err();
    assert!(refusal.contains(cause), "{refusal}");
}

#[rstest]
#[case(r#"{"a": [1]}"#, Some(json!({"a": [1]})))]
#[case("- rolearn: x\n", Some(json!([{"rolearn": "x"}])))]
#[case("a:\n  b: c", Some(json!({"a": {"b": "c"}})))]
#[case("a:", Some(json!({"a": null})))]
#[case("# b\n[a-b]", Some(json!(["a-b"])))]
#[case("default/widget:8080", None)]
#[case("plain words", None)]
#[case("a: 1\n---\nb: 2", None)]
#[case("[section]\nkey=value", None)]
#[case("", None)]
fn embedded_text_counts_only_as_a_collection(#[case] text: &str, #[case] value: Option<Value>) {
    assert_eq!(parse_embedded(text), value);
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        "\\PC{0,8}|yes|0644|1\\.10|[\\n\\t\"' #:-]{1,4}".prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 32, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map("[a-z:# ]{0,4}", inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn json_reads_back_as_itself(value in any_json()) {
        let wrapped = json!({"value": value});
        for text in [format!("{wrapped}"), format!("{wrapped:#}").replace('\n', "\r\n")] {
            prop_assert_eq!(read(&text, Dialect::Manifest), Ok(vec![wrapped.clone()]));
        }
    }

    #[test]
    fn any_text_is_read_or_refused_with_a_line(text in "([-:?&*!|>\\[\\]{},'\"#% \\n\\ta0é]|<<|---){0,40}") {
        if let Err(refusal) = read(&text, Dialect::Manifest) {
            let line: usize = refusal.split(':').nth(1).unwrap().parse().unwrap();
            prop_assert!((1..=text.lines().count() + 1).contains(&line), "{}", refusal);
        }
    }
}
