//! Reads the API server's audit log as it grows and rotates.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;

/// The fields of an audit event that attribution needs. Bodies are skipped as they are read.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Event {
    pub stage: String,
    #[serde(rename = "requestURI")]
    pub uri: String,
    pub verb: String,
    pub user: User,
    pub impersonated_user: Option<User>,
    pub user_agent: String,
    pub object_ref: Target,
    pub response_status: Status,
    pub response_object: Option<Response>,
    pub request_received_timestamp: jiff::Timestamp,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct User {
    pub username: String,
    pub extra: Extra,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Extra {
    /// Set if the token is bound to a Pod.
    #[serde(rename = "authentication.kubernetes.io/pod-uid")]
    pub pod_uid: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Target {
    pub api_group: String,
    pub api_version: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: Option<String>,
    pub name: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    pub code: u16,
    pub message: String,
}

/// An object, a list, or the `Status` that a deletion returns.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Response {
    pub metadata: Metadata,
    pub spec: Option<Box<serde_json::value::RawValue>>,
    // A custom resource may use these two names for anything.
    pub details: serde_json::Value,
    pub items: serde_json::Value,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub uid: String,
    pub resource_version: String,
    pub deletion_timestamp: Option<String>,
    pub finalizers: Option<Vec<String>>,
    pub owner_references: Vec<serde_json::Value>,
}

pub(super) struct AuditLog {
    path: PathBuf,
    reader: Option<BufReader<File>>,
    /// The start of a line whose end is not written yet.
    partial: Vec<u8>,
}

impl AuditLog {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), reader: None, partial: Vec::new() }
    }

    /// Calls `each` for every event that was appended since the last call.
    pub fn read(&mut self, mut each: impl FnMut(Event)) -> io::Result<()> {
        loop {
            // Looked at first: once the name has moved on, the old file is complete.
            let current = match File::open(&self.path) {
                Ok(file) => Some(file),
                Err(error) if error.kind() == io::ErrorKind::NotFound => None,
                Err(error) => return Err(error),
            };
            if let Some(reader) = &mut self.reader {
                while reader.read_until(b'\n', &mut self.partial)? > 0 && self.partial.ends_with(b"\n") {
                    match serde_json::from_slice(&self.partial) {
                        Ok(event) => each(event),
                        // The change that it describes stays unattributed, which is reported.
                        Err(error) => tracing::warn!(line = error.column(), "unreadable audit event"),
                    }
                    self.partial.clear();
                }
            }
            let open = self.reader.as_ref().map(|reader| reader.get_ref().metadata()).transpose()?;
            match current {
                Some(file) if open.map(|open| open.ino()) != Some(file.metadata()?.ino()) => {
                    self.reader = Some(BufReader::new(file));
                    self.partial.clear();
                }
                _ => return Ok(()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn no_event_is_lost_to_a_half_written_line_or_a_rotation() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("audit.log");
        let mut log = AuditLog::new(&path);
        let mut read = || {
            let mut verbs = Vec::new();
            log.read(|event| verbs.push(event.verb)).unwrap();
            verbs
        };
        assert!(read().is_empty());
        let mut file = File::create(&path).unwrap();
        file.write_all(b"{\"verb\":\"a\"}\n{\"verb\":").unwrap();
        assert_eq!(read(), ["a"]);
        file.write_all(b"\"b\"}\n").unwrap();
        std::fs::rename(&path, dir.path().join("audit-1.log")).unwrap();
        std::fs::write(&path, "{\"verb\":\"c\"}\n").unwrap();
        assert_eq!(read(), ["b", "c"]);
    }

    #[test]
    #[tracing_test::traced_test]
    fn a_damaged_line_is_logged_and_passed_over() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), "{\"verb\n{\"verb\":\"a\"}\n").unwrap();
        let mut count = 0;
        AuditLog::new(file.path()).read(|_| count += 1).unwrap();
        assert_eq!(count, 1);
        assert!(logs_contain("unreadable audit event"));
    }
}
