//! Brings one object to what the updates that select it ask for.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::status::{self, Stamp};
use crate::cluster::Simulated;
use crate::config::StandInUpdate;
use crate::kube::api::{Api, ApiError};
use crate::kube::object::Object;

/// What all the updates that select an object come to.
#[derive(Default)]
pub(super) struct Wanted<'a> {
    pub origins: Vec<&'a str>,
    labels: BTreeMap<&'a str, &'a str>,
    status: Option<Value>,
}

pub(super) enum Failure {
    /// The object has changed or gone, which its watch will tell.
    Outdated,
    Temporary(String),
    Lasting(String),
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        match error.code {
            Some(404 | 409) => Self::Outdated,
            None | Some(408 | 429 | 500..) => Self::Temporary(error.message),
            Some(_) => Self::Lasting(format!("the API server refused it: {error}")),
        }
    }
}

impl<'a> Wanted<'a> {
    pub fn of(updates: &'a [StandInUpdate], object: &Value) -> Self {
        let (name, mut wanted) = (object.reference(), Self::default());
        let selects = |update: &&StandInUpdate| {
            update.objects.matches(&name) && update.labels.iter().all(|(key, value)| has_label(object, key, value))
        };
        for update in updates.iter().filter(selects) {
            wanted.origins.push(&update.origin);
            wanted.labels.extend(update.set_labels.iter().map(|(key, value)| (key.as_str(), value.as_str())));
            if let Some(status) = &update.status {
                wanted.status = Some(status::merged(&wanted.status.unwrap_or_default(), status, None));
            }
        }
        wanted
    }

    pub fn is_met_by(&self, object: &Value) -> bool {
        self.has_labels(object) && self.missing_status(object).is_none()
    }

    fn has_labels(&self, object: &Value) -> bool {
        self.labels.iter().all(|(key, value)| has_label(object, key, value))
    }

    fn missing_status(&self, object: &Value) -> Option<&Value> {
        self.status.as_ref().filter(|wanted| !status::holds(&object["status"], wanted, generation(object)))
    }

    /// Adds to `written` each write that changed the object, even if a later one fails.
    pub async fn write(&self, api: &Api, mut object: Value, written: &mut Vec<Simulated>) -> Result<(), Failure> {
        if !self.has_labels(&object) {
            let patch = json!({"metadata": {"resourceVersion": object.resource_version(), "labels": self.labels}});
            object = api.merge(&object.reference(), "", &patch).await?;
            if !self.has_labels(&object) {
                return Err(Failure::Lasting("the API server did not keep the labels".to_owned()));
            }
            written.push(Simulated::LabelsSet);
        }
        let Some(wanted) = self.missing_status(&object) else { return Ok(()) };
        let stored = write_status(api, &object, wanted).await?;
        if stored.resource_version() != object.resource_version() {
            written.push(Simulated::StatusSet);
        }
        match status::dropped(&stored["status"], wanted) {
            Some(path) => Err(Failure::Lasting(format!(
                "the API server did not keep status{path}; does the schema of {} have that field?",
                object.kind()
            ))),
            None => Ok(()),
        }
    }
}

async fn write_status(api: &Api, object: &Value, wanted: &Value) -> Result<Value, ApiError> {
    // A list of conditions is replaced whole, so the resource version guards those that others write meanwhile.
    let patch = |generation: Option<u64>| {
        let stamp = Stamp { generation, time: format!("{:.0}", jiff::Timestamp::now()) };
        let status = status::merged(&object["status"], wanted, Some(&stamp));
        json!({"metadata": {"resourceVersion": object.resource_version()}, "status": status})
    };
    match api.merge(&object.reference(), "/status", &patch(generation(object))).await {
        // With no status subresource the status is part of the object, and writing it raises the generation.
        Err(error) if error.code == Some(404) => {
            api.merge(&object.reference(), "", &patch(generation(object).map(|old| old + 1))).await
        }
        other => other,
    }
}

fn has_label(object: &Value, key: &str, value: &str) -> bool {
    object["metadata"]["labels"][key] == value
}

fn generation(object: &Value) -> Option<u64> {
    object["metadata"]["generation"].as_u64()
}
