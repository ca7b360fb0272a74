//! Works out the command that runs a controller from its source.

use std::path::Path;

use orphanproof_harness::object::Object;
use serde_json::Value;

use super::repository::Repository;

const GO_MAINS: [(&str, &str); 5] = [
    ("cmd/main.go", "./cmd"),
    ("main.go", "."),
    ("cmd/manager/main.go", "./cmd/manager"),
    ("cmd/operator/main.go", "./cmd/operator"),
    ("cmd/controller/main.go", "./cmd/controller"),
];

/// The usual flags of a controller-runtime manager, with values that suit a shared machine.
const GO_FLAGS: [(&str, &str); 7] = [
    ("metrics-bind-address", "0"),
    ("metrics-addr", "0"),
    ("health-probe-bind-address", "127.0.0.1:$(ORPHANPROOF_PORT_1)"),
    ("webhook-host", "127.0.0.1"),
    ("webhook-port", "$(ORPHANPROOF_WEBHOOK_PORT)"),
    ("webhook-cert-path", "$(ORPHANPROOF_CERT_DIR)"),
    ("webhook-cert-dir", "$(ORPHANPROOF_CERT_DIR)"),
];

pub struct Process {
    pub command: Vec<String>,
    /// Whether the command compiles the controller first.
    pub compiles: bool,
}

/// `container` is the one in the install, if there is one.
pub fn guess(repository: &Repository, container: &Value) -> Option<Process> {
    let source = |path: &Path| std::fs::read_to_string(repository.root.join(path)).unwrap_or_default();
    let process = |start: &[&str], rest: Vec<String>, compiles| Process {
        command: start.iter().map(|&word| word.to_owned()).chain(rest).collect(),
        compiles,
    };
    if let Some((main, package)) = GO_MAINS.iter().find(|(main, _)| repository.has(main)) {
        let flags = go_flags(&source(Path::new(main)), container);
        return Some(process(&["go", "run", package], flags, true));
    }
    if repository.has("Cargo.toml") && repository.has("src/main.rs") {
        return Some(process(&["cargo", "run", "--quiet"], Vec::new(), true));
    }
    let mut python = repository.files.iter().filter(|path| path.extension().is_some_and(|e| e == "py"));
    let handlers = python.find(|path| source(path).contains("@kopf."))?;
    let file = vec![handlers.display().to_string()];
    Some(process(&["kopf", "run", "--all-namespaces"], file, false))
}

fn go_flags(main: &str, container: &Value) -> Vec<String> {
    let known = GO_FLAGS.iter().filter(|(flag, _)| main.contains(&format!("\"{flag}\"")));
    let mounts = container.items("/volumeMounts");
    let shipped = container.items("/args").iter().filter_map(Value::as_str);
    // A lone process needs no election, and each restart would wait for the Lease.
    let shipped = shipped.filter(|argument| {
        let flag = argument.trim_start_matches('-').split('=').next().unwrap_or_default();
        let replaced = argument.contains('=') && GO_FLAGS.iter().any(|(own, _)| *own == flag);
        !replaced && !matches!(flag, "leader-elect" | "enable-leader-election")
    });
    let shipped = shipped.map(|argument| match argument.split_once('=') {
        Some((flag, path)) if mounts.iter().any(|m| Path::new(path).starts_with(m.text("/mountPath"))) => {
            format!("{flag}=$(ORPHANPROOF_POD_ROOT){path}")
        }
        _ => argument.to_owned(),
    });
    shipped.chain(known.map(|(flag, value)| format!("--{flag}={value}"))).collect()
}
