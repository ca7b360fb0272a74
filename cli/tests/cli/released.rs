//! Every flag, configuration key and report field that has been released still exists.
//!
//! The lists in `tests/stored/interface/` are those of release 0.1.0. Add to them at each release. Only a new
//! `formatVersion` may take a report field out.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use crate::{Desk, in_repository};

#[test]
fn every_released_command_and_flag_exists() {
    let mut current = BTreeSet::new();
    list_usage(&Desk::new(), "", &mut current);
    assert_has_released("flags.txt", &current);
}

#[test]
fn every_released_configuration_key_exists_and_none_has_become_required() {
    assert_has_released("config-keys.txt", &Schema::of("config", Presence::Optional));
}

#[test]
fn every_released_report_field_exists_and_none_has_become_optional() {
    assert_has_released("report-fields.txt", &Schema::of("report", Presence::Required));
}

#[track_caller]
fn assert_has_released(file: &str, current: &BTreeSet<String>) {
    let path = in_repository("cli/tests/stored/interface").join(file);
    let released = fs::read_to_string(path).unwrap();
    assert!(!released.is_empty(), "{file} is empty");
    let gone: Vec<_> = released.lines().filter(|line| !current.contains(*line)).collect();
    assert!(gone.is_empty(), "these lines of {file} no longer hold:\n{}", gone.join("\n"));
}

/// Reads the help of a command and of its subcommands, and adds a line for each spelling and listed value.
fn list_usage(desk: &Desk, command: &str, lines: &mut BTreeSet<String>) {
    lines.insert(format!("orphanproof{command}"));
    let help = desk.run(&format!("{command} -h")).exits(0).out;
    let subcommands = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    for name in subcommands.map_while(|line| line.split_whitespace().next()).filter(|name| *name != "help") {
        list_usage(desk, &format!("{command} {name}"), lines);
    }
    let mut name = "";
    for line in help.lines().map(str::trim_start) {
        if line.starts_with(['-', '<', '[']) {
            let spellings = line.split("  ").next().unwrap();
            lines.extend(spellings.split(", ").map(|spelling| format!("orphanproof{command} {spelling}")));
            name = spellings.rsplit(", ").next().unwrap();
        }
        if let Some((_, values)) = line.split_once("[possible values: ") {
            let values = values.trim_end_matches(']').split(", ");
            lines.extend(values.map(|value| format!("orphanproof{command} {name} = {value}")));
        }
    }
}

/// What users rely on: that they may leave a key out, or that they will find a field.
#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Optional,
    Required,
}

/// Flattens a JSON Schema to a line for each path's types and values, whatever its definitions are called.
struct Schema<'s> {
    root: &'s Value,
    promised: Presence,
    lines: BTreeSet<String>,
}

impl Schema<'_> {
    fn of(name: &str, promised: Presence) -> BTreeSet<String> {
        let root = serde_json::from_str(&Desk::new().run(&format!("schema {name}")).exits(0).out).unwrap();
        let mut schema = Schema { root: &root, promised, lines: BTreeSet::new() };
        schema.visit(&root, "$");
        schema.lines
    }

    fn visit(&mut self, node: &Value, path: &str) {
        if let Some(reference) = node["$ref"].as_str() {
            self.visit(self.root.pointer(reference.trim_start_matches('#')).unwrap(), path);
        }
        for part in ["allOf", "anyOf", "oneOf"].iter().flat_map(|key| values(node, key)) {
            self.visit(part, path);
        }
        self.lines.extend(values(node, "type").iter().map(|name| format!("{path}: {}", name.as_str().unwrap())));
        let constants = values(node, "enum").iter().chain(values(node, "const"));
        self.lines.extend(constants.map(|value| format!("{path} = {value}")));

        for (key, step) in [("items", "[]"), ("additionalProperties", ".*")] {
            if node[key].is_object() {
                self.visit(&node[key], &format!("{path}{step}"));
            }
        }
        for (name, property) in node["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{name}");
            self.lines.insert(path.clone());
            let is_required = values(node, "required").iter().any(|required| required == name);
            if is_required == (self.promised == Presence::Required) {
                self.lines.insert(format!("{path} is {}", if is_required { "required" } else { "optional" }));
            }
            self.visit(property, &path);
        }
    }
}

/// The values of a keyword that takes one or a list.
fn values<'v>(node: &'v Value, key: &str) -> &'v [Value] {
    match node.get(key) {
        Some(Value::Array(values)) => values,
        Some(value) => std::slice::from_ref(value),
        None => &[],
    }
}
