use std::net::TcpListener;
use std::sync::mpsc;

use rstest::rstest;

use super::files::*;
use crate::Desk;

#[rstest]
#[case::a_patch("app/kustomization.yaml", "{resources: [templates/all.yaml], patches: [{path: 'URL'}]}")]
#[case::a_generator(
    "app/kustomization.yaml",
    "{resources: [templates/all.yaml], configMapGenerator: [{name: a, files: ['URL']}]}"
)]
#[case::a_transformer("app/kustomization.yaml", "{resources: [templates/all.yaml], transformers: ['URL']}")]
#[case::a_charts_schema("app/values.schema.json", r#"{"$ref": "URL"}"#)]
fn makes_no_request_that_a_repository_chooses(#[case] file: &str, #[case] text: &str) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/file.json", listener.local_addr().unwrap());
    let (tell, connections) = mpsc::channel();
    std::thread::spawn(move || listener.incoming().try_for_each(|_connection| tell.send(())));

    let desk = Desk::new();
    desk.chart("app", "toys", &[crd("Kite"), role(), operator()]);
    desk.write(file, text.replace("URL", &url));
    let written = desk.init(if file.ends_with(".json") { "--helm app" } else { "--kustomize app" });
    assert_eq!(connections.try_iter().count(), 0);
    written.remarks("init has no network");
    written.remarks(&url);
}
