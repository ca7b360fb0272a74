use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use proptest::prelude::*;
use rstest::rstest;
use serde_json::{Value, json};

use super::pieces::Source;
use super::{CUT_LINE, LAST_APPLIED, Redactor, SHORTEST, Secrets};
use crate::kube::object::Object;

/// It has every character that some format escapes, and no word that would be found on its own.
const PASSWORD: &str = "zq<1 zq&2\"zq\\3/zq+4%41é😀'zq";

fn secret(value: impl AsRef<[u8]>) -> Value {
    let applied = json!({"stringData": String::from_utf8_lossy(value.as_ref())}).to_string();
    json!({"apiVersion": "v1", "kind": "Secret", "data": {"key": STANDARD.encode(value)},
        "metadata": {"annotations": {LAST_APPLIED: applied}}})
}

fn knowing(value: impl AsRef<[u8]>) -> Secrets {
    let mut secrets = Secrets::new(SHORTEST).unwrap();
    secrets.learn(&secret(value));
    secrets
}

fn redactor(value: impl AsRef<[u8]>) -> Redactor {
    knowing(value).redactor("").unwrap()
}

/// `text` with each hash as `#`.
fn outline(text: &str) -> String {
    super::pieces::regex("redacted-[0-9a-f]{16}").replace_all(text, "#").into_owned()
}

fn url(text: &str) -> String {
    let escape = |byte: u8| if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!("%{byte:02X}") };
    text.bytes().map(escape).collect()
}

fn query(text: &str) -> String {
    url(text).replace("%20", "+")
}

fn quoted(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

fn go_json(text: &str) -> String {
    quoted(text).replace('<', "\\u003c").replace('&', "\\u0026")
}

fn ascii_json(text: &str) -> String {
    let escape = |unit: u16| if unit < 128 { char::from(unit as u8).into() } else { format!("\\u{unit:04x}") };
    quoted(text).encode_utf16().map(escape).collect()
}

fn python_bytes(text: &str) -> String {
    text.as_bytes().escape_ascii().to_string()
}

fn xml(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&#34;").replace('\'', "&#x27;")
}

fn sql(text: &str) -> String {
    text.replace('\'', "''")
}

fn base64(text: &str) -> String {
    STANDARD.encode(text)
}

fn base64_for_urls(text: &str) -> String {
    URL_SAFE_NO_PAD.encode(text)
}

fn basic(text: &str) -> String {
    STANDARD.encode(format!("app:{text}"))
}

fn wrapped_base64(text: &str) -> String {
    let encoded = STANDARD.encode(format!("{}{text}", ".".repeat(50)));
    Vec::from_iter(encoded.as_bytes().chunks(76).map(|line| str::from_utf8(line).unwrap())).join("\n")
}

fn hexadecimal(text: &str) -> String {
    hex::encode(text)
}

fn go_bytes(text: &str) -> String {
    Vec::from_iter(text.bytes().map(|byte| byte.to_string())).join(" ")
}

type Encoding = fn(&str) -> String;

const ENCODINGS: [(&str, Encoding); 15] = [
    ("plain", str::to_owned),
    ("url", url),
    ("query", query),
    ("quoted", quoted),
    ("go_json", go_json),
    ("ascii_json", ascii_json),
    ("python_bytes", python_bytes),
    ("xml", xml),
    ("sql", sql),
    ("base64", base64),
    ("base64_for_urls", base64_for_urls),
    ("basic", basic),
    ("wrapped_base64", wrapped_base64),
    ("hexadecimal", hexadecimal),
    ("go_bytes", go_bytes),
];

#[test]
fn a_copy_is_found_under_any_two_encodings() {
    let redactor = redactor(format!("{PASSWORD}\n"));
    let mut missed = Vec::new();
    for (inner_name, inner) in ENCODINGS {
        for (outer_name, outer) in ENCODINGS {
            let clean = outline(&redactor.path(&format!("a[{}] b", outer(&inner(PASSWORD)))));
            if clean != "a[#] b" {
                missed.push(format!("{inner_name} in {outer_name}: {clean}"));
            }
        }
    }
    assert_eq!(missed, [""; 0]);
}

#[rstest]
#[case::uri("amqp://app:swordfish@mq/", "swordfish")]
#[case::escaped_in_a_uri("amqp://app:sword%40fish@mq/", "sword@fish")]
#[case::unescaped_in_a_uri("amqp://app:sword@fi/sh@mq/", "sword@fi/sh")]
#[case::query("jdbc:postgresql://db/x?user=app&password=swordfish&ssl=true", "swordfish")]
#[case::no_scheme("app:swordfish@tcp(db:3306)/x", "swordfish")]
#[case::user_and_password("app:swordfish", "swordfish")]
#[case::json(r#"{"db": {"password": "sword \"fish\u0026"}}"#, "sword \"fish&")]
#[case::json_with_any_key(r#"{"first": ["Xk29fjq0Lp"]}"#, "Xk29fjq0Lp")]
#[case::yaml("db:\n  password: >-\n    swordfish\n", "swordfish")]
#[case::variable("HOST=db\nexport DB_PASSWORD='sword fish'\n", "sword fish")]
#[case::variable_with_separators("A=b\nPWD=sw,o;rd&\n", "sw,o;rd&")]
#[case::keywords("host=db password=swordfish port=1", "swordfish")]
#[case::semicolons("Server=db;Pwd=swordfish;", "swordfish")]
#[case::xml("<user><password>swordfish</password></user>", "swordfish")]
#[case::directive("port 6379\nrequirepass swordfish\n", "swordfish")]
#[case::pull_secret(r#"{"auths": {"r": {"auth": "YXBwOnN3b3JkZmlzaA=="}}}"#, "swordfish")]
#[case::unknown_format("app|Xk29fjq0Lp|db", "Xk29fjq0Lp")]
fn a_credential_that_is_cut_out_of_a_value_is_found(#[case] value: &str, #[case] piece: &str) {
    for encode in [str::to_owned, url, basic] {
        assert_eq!(outline(&redactor(value).path(&format!("a[{}]", encode(piece)))), "a[#]");
    }
}

#[test]
fn the_other_values_of_a_document_leave_logs_and_stay_in_paths() {
    let redactor = redactor(r#"{"host": "db.example.com", "mode": "Available", "at": "2030-01-01T00:00:00Z"}"#);
    let text = "db.example.com host mode Available 2030-01-01T00:00:00Z";
    assert_eq!(outline(&redactor.text(text)), "# host mode Available 2030-01-01T00:00:00Z");
    assert_eq!(redactor.path(text), text);
}

#[rstest]
#[case(json!({"db": {"password": "swordfish"}}), "swordfish", true)]
#[case(json!({"db.adminToken": 12345678}), "12345678", true)]
#[case(json!({"env": [{"name": "DB_PASSWORD", "value": "swordfish"}]}), "swordfish", true)]
#[case(json!({"args": ["--password", "swordfish"]}), "swordfish", true)]
#[case(json!({"args": ["--password=swordfish"]}), "swordfish", true)]
#[case(json!({"url": "db://app:swordfish@db"}), "swordfish", true)]
#[case(json!({"clientSecret": "sw0rd!"}), "sw0rd!", true)]
#[case(json!({"licence": "Xk29fjq0Lp"}), "Xk29fjq0Lp", true)]
#[case(json!({"existingSecret": "database-login"}), "database-login", false)]
#[case(json!({"token": "/var/run/token"}), "/var/run/token", false)]
#[case(json!({"args": ["--use-token", "--verbose"]}), "--verbose", false)]
#[case(json!({"image": {"tag": "1a2b3c4d5e"}}), "1a2b3c4d5e", false)]
#[case(json!({"host": "db.example.com"}), "db.example.com", false)]
fn of_helm_values_only_credentials_are_secret(#[case] values: Value, #[case] text: &str, #[case] is_secret: bool) {
    let mut secrets = Secrets::new(SHORTEST).unwrap();
    secrets.pieces.add_document(&values, Source::Settings);
    assert_eq!(outline(&secrets.redactor("").unwrap().text(text)), if is_secret { "#" } else { text });
}

#[rstest]
#[case("Bearer eyJhbGci.eyJzdWIi.c2ln-_, é eyJrZXki", "Bearer #, é eyJrZXki")]
#[case("dial db://app:pw@db:1/x, https://a:1/b@c", "dial db://app:#@db:1/x, https://a:1/b@c")]
#[case(r#"{"Authorization":["Basic YTpi"]} Basic training"#, r#"{"Authorization":["Basic #"]} Basic training"#)]
#[case("Bearer abcdefghijklmnopq; Bearer token", "Bearer #; Bearer token")]
fn a_credential_from_no_secret_is_known_by_its_form(#[case] text: &str, #[case] clean: &str) {
    assert_eq!(outline(&redactor("").text(text)), clean);
}

#[test]
fn any_twelve_characters_of_a_random_value_are_found() {
    let value = "Xk29fjq0Lp7dWm3Zs8Rt5Yv1Bn6Hc4Gq0Ae9Uo2I";
    let redactor = redactor(value);
    for (start, encode) in (0..=value.len() - 12).zip([str::to_owned, basic, hexadecimal].iter().cycle()) {
        assert_eq!(outline(&redactor.path(&format!("a[{}...]", encode(&value[start..start + 12])))), "a[#...]");
    }
    assert_eq!(redactor.text(&value[..11]), value[..11]);
}

#[test]
fn a_part_that_may_be_chance_leaves_logs_and_stays_in_paths_and_names() {
    let (secrets, part) = (knowing("correct-horse-battery-staple"), "correct-horse-batter");
    let redactor = secrets.redactor("").unwrap();
    assert_eq!((outline(&redactor.text(part)), redactor.path(part)), ("#".to_owned(), part.to_owned()));
    assert_eq!(secrets.redactor("correct-horse-batteries").unwrap().text(part), part);
}

#[rstest]
#[case("GITHUB_TOKEN", "swordfish", "#")]
#[case("PGPASSWORD", "sword fish", "#")]
#[case("CLIENT_SECRET", "plain-words", "#")]
#[case("AWS_SECRET_ACCESS_KEY", "/Xk29fj/q0Lp", "#")]
#[case("SECRET_KEY_BASE", "Xk29fjq0Lp", "#")]
#[case("LICENCE", "3f2a9c1e-77b0-4c1d-9e55-0a1b2c3d4e5f", "#")]
#[case("DATABASE_URL", "db://app:swordfish@db", "db://app:#@db")]
#[case("JAVA_OPTS", "-Xmx1g -Ddb.password=swordfish", "-Xmx1g -Ddb.password=#")]
#[case("PWD", "/tmp/Xk29fjq0Lp7dWm3Z", "/tmp/Xk29fjq0Lp7dWm3Z")]
#[case("GITHUB_REPOSITORY", "acme/route53operator", "acme/route53operator")]
#[case("TERM", "xterm-256color", "xterm-256color")]
#[case("AUTH_MODE", "kubernetes", "kubernetes")]
#[case("USE_TOKEN", "false", "false")]
fn of_the_users_variables_only_credentials_are_secret(#[case] name: &str, #[case] value: &str, #[case] clean: &str) {
    let mut secrets = Secrets::new(4).unwrap();
    super::environment::learn(&mut secrets.pieces, name, value);
    assert_eq!(outline(&secrets.redactor("").unwrap().path(value)), clean);
}

#[test]
fn bytes_that_are_no_text_are_found_in_binary_data() {
    for length in [32, 10_000] {
        let key: Vec<u8> = (0..length).map(|n: u32| (n * n + 200) as u8).collect();
        let mut copy = json!({"binaryData": {"store": STANDARD.encode([b"\xfe\xed", &key[..]].concat())}});
        redactor(&key).value(&mut copy);
        assert_eq!(outline(copy.text("/binaryData/store")), "#");
    }
}

#[test]
fn a_key_is_redacted_as_its_path_is_and_a_longer_word_is_left() {
    let redactor = redactor("replica");
    let mut object = json!({"spec": {"replicas": 1, "users": {"replica": 2}}});
    redactor.value(&mut object);
    assert_eq!(object, json!({"spec": {"replicas": 1, "users": {redactor.path("replica"): 2}}}));
    assert_eq!(outline(&redactor.path("spec.users.replica")), "spec.users.#");
}

#[test]
fn a_copy_goes_on_naming_its_owner() {
    let mut secrets = knowing("web-b2.shop.svc:5672");
    ["web", "web-b2"].into_iter().for_each(|name| secrets.add_owner(name));
    secrets.add_namespace("shop");
    assert_eq!(outline(&secrets.redactor("").unwrap().path("hosts[web-b2.shop.svc:5672]")), "hosts[#_shop_web-b2]");
}

#[test]
fn the_rest_of_a_secret_at_the_start_of_a_cut_line_is_dropped() {
    let clean = redactor("swordfish").text(&format!("{CUT_LINE}ordfish{}end\nnext", " ".repeat(100_000)));
    assert_eq!(outline(&clean).split_whitespace().skip(8).collect::<Vec<_>>(), ["#", "end", "next"]);
}

#[test]
fn hashes_hide_values_and_still_tell_them_apart() {
    let secrets = Secrets::new(SHORTEST).unwrap();
    let hashed = |value| {
        let mut object = secret(value);
        secrets.hash(&mut object);
        object.to_string()
    };
    assert!(!hashed("hunter2!").contains("hunter2") && !hashed("hunter2!").contains("aHVudGVy"));
    assert_eq!(hashed("a"), hashed("a"));
    assert_ne!(hashed("a"), hashed("b"));
}

#[test]
fn a_hash_tells_which_owners_a_document_names_and_nothing_of_a_password() {
    let mut secrets = Secrets::new(SHORTEST).unwrap();
    ["web", "web-b2"].into_iter().for_each(|name| secrets.add_owner(name));
    let told = |value| {
        let mut object = secret(value);
        secrets.hash(&mut object);
        outline(object.text("/data/key"))
    };
    assert_eq!(told(r#"{"web": "hunter2", "web-b2": "x"}"#), "# (web, web-b2)");
    assert_eq!(told("admin:x\nweb-b2:y\n"), "# (web-b2)");
    assert_eq!(told("a webhook, a cobweb"), "#");
    assert_eq!(told("web-2030\n"), "#");
}

#[test]
fn a_value_that_names_an_object_is_left_alone() {
    let secrets = knowing("postgres");
    assert_eq!(secrets.redactor("postgres-operator").unwrap().text("postgres"), "postgres");
    assert_ne!(secrets.redactor("other").unwrap().text("postgres"), "postgres");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_password_is_found_in_any_encoding(password in "[a-z][ -~é😀]{5,20}[0-9]", index in 0..ENCODINGS.len()) {
        let encoded = ENCODINGS[index].1(&password);
        prop_assert_eq!(outline(&redactor(&password).path(&format!("[{encoded}]"))), "[#]");
    }

    #[test]
    fn a_text_with_no_secret_is_not_changed(text in "([%\\\\&#;'ux0-9a-f \\né]|&#x|\\\\ud83d){0,40}") {
        prop_assert_eq!(redactor("swordfish").text(&text), text);
    }
}
