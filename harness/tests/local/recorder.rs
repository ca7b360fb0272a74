use orphanproof_harness::kube::object::Object;
use orphanproof_harness::record::{Record, Recorder};
use serde_json::json;

use crate::support::*;

/// Otherwise a case would start from a state that the reset before it had already undone.
#[tokio::test]
#[ignore = "live run; ci/nightly runs it"]
async fn a_tape_holds_no_change_from_before_it_began() {
    let cluster = start(None).await;
    let recorder = Recorder::start(&cluster).await.unwrap();
    let large = json!({"metadata": {"namespace": "default"}, "data": {"a": "a".repeat(500_000)}});
    let writes = async {
        let api = connect(&cluster).await;
        for number in 0..40 {
            api.create(&core("ConfigMap", &format!("large-{number}"), large.clone())).await.unwrap();
        }
    };
    // This thread also runs the watches, so they fall far behind while it waits.
    std::thread::scope(|scope| _ = scope.spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(writes)));

    recorder.turn().await.unwrap();
    recorder.sync_watches().await.unwrap();
    let late = recorder.tape().await.unwrap().into_iter().filter_map(|(_, record)| match record {
        Record::Change(change) if change.object.kind() == "ConfigMap" => Some(change.object.name().to_owned()),
        _ => None,
    });
    assert_eq!(late.filter(|name| name.starts_with("large")).collect::<Vec<_>>(), Vec::<String>::new());
}
