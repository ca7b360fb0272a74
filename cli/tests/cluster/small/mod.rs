//! A project for one of the operators in `manager.py`.

use serde_json::{Value, json};

use crate::Desk;

pub const REPORT: &str = "orphanproof-out/report.json";

/// `arguments` name the operator and its option. `patch` is merged into the configuration.
pub fn project(arguments: &str, patch: Value) -> Desk {
    let desk = Desk::new();
    desk.write("manager.py", include_str!("manager.py"));
    desk.write("install.yaml", include_str!("install.yaml"));
    let spec = json!({"metrics": false, "dashboard": "Managed", "enabled": true});
    desk.write(
        "shop.yaml",
        json!({"apiVersion": "example.com/v1", "kind": "Shop", "metadata": {"name": "shop"}, "spec": spec}),
    );
    let mut config = json!({
        "operator": {
            "name": "small",
            "install": [{"manifests": "install.yaml"}],
            "controllers": [controller(arguments)],
        },
        "samples": [{"owner": "shop.yaml"}],
        "timeouts": {"cleanup": "5s", "lateWork": "0s", "ready": "8s"},
    });
    json_patch::merge(&mut config, &patch);
    desk.write("orphanproof.yaml", config);
    desk
}

pub fn controller(arguments: &str) -> Value {
    json!({"deployment": "small/manager", "entrypoint": format!("python3 -B manager.py {arguments}")})
}

/// The ids of a run's causes, with their severities.
pub fn causes(desk: &Desk) -> Vec<String> {
    let report = desk.json(REPORT);
    let word = |value: &Value| value.as_str().unwrap().to_owned();
    report["causes"].as_array().unwrap().iter().map(|it| word(&it["severity"]) + " " + &word(&it["id"])).collect()
}
