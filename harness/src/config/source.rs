//! The configuration file's location: errors point into it, and paths are relative to it.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use super::{Manifest, read_manifests};
use crate::git::Checkout;
use crate::suggest::nearest;
use crate::yaml::Node;
use crate::{Error, Result};

pub(super) struct Source<'a> {
    /// As the user named it, so that messages stay short.
    pub file: &'a Path,
    /// Set for a previous release from git, whose paths lead there.
    pub checkout: Option<&'a Checkout>,
    /// Whether today's file stands in for one that the checkout lacks.
    pub falls_back: bool,
}

impl Source<'_> {
    /// For files that may have been written for the tests, after the revision.
    pub fn or_todays(&self) -> Self {
        Self { falls_back: true, ..*self }
    }

    pub fn error(&self, node: &Node, cause: impl Display) -> Error {
        node.at.error(cause).in_file(self.file.display())
    }

    pub fn origin(&self, node: &Node) -> String {
        format!("{}:{}", self.file.display(), node.at.line)
    }

    /// Converts each item of the list under `key`, giving it its own node.
    pub fn each<T, U>(
        &self,
        items: Vec<T>,
        parent: &Node,
        key: &str,
        convert: impl Fn(&Self, T, &Node) -> Result<U>,
    ) -> Result<Vec<U>> {
        let list = parent.key(key);
        let convert = |(index, item)| convert(self, item, list.item(index));
        items.into_iter().enumerate().map(convert).collect()
    }

    /// The text under `key`, which must say something.
    pub fn filled(&self, text: String, parent: &Node, key: &str) -> Result<String> {
        if text.trim().is_empty() || parent.get(key).is_none() {
            return Err(self.error(parent.key(key), format_args!("`{key}` is empty")));
        }
        Ok(text)
    }

    /// A kind that is misspelt would match nothing, in silence.
    pub fn kind(&self, kind: String, parent: &Node) -> Result<String> {
        let kind = self.filled(kind, parent, "kind")?;
        let plain = kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        if !plain || !kind.contains(|c: char| c.is_ascii_uppercase()) {
            let cause = "write the kind as a manifest does, such as `ClusterRole`";
            return Err(self.error(parent.key("kind"), cause));
        }
        Ok(kind)
    }

    pub fn check_namespace(&self, name: &str, parent: &Node) -> Result<()> {
        let cause = "`namespace` must be at most 63 of `a-z`, `0-9` and `-`";
        if is_label(name) { Ok(()) } else { Err(self.error(parent.key("namespace"), cause)) }
    }

    /// The `status` of a condition, spelt as Kubernetes does.
    pub fn condition_status(&self, written: Option<String>, parent: &Node) -> Result<&'static str> {
        match written.map(|text| text.to_lowercase()).as_deref() {
            None | Some("true") => Ok("True"),
            Some("false") => Ok("False"),
            Some("unknown") => Ok("Unknown"),
            Some(_) => Err(self.error(parent.key("status"), "`status` must be True, False or Unknown")),
        }
    }

    /// Where a path of the configuration leads, seen from the working folder.
    pub fn join(&self, path: &str) -> PathBuf {
        let checked_out = self.checkout.map(|checkout| checkout.dir.join(path));
        let joined = match (path.strip_prefix("~/"), std::env::home_dir(), checked_out) {
            (Some(rest), Some(home), _) => home.join(rest),
            (.., Some(old)) if old.exists() || !self.falls_back => old,
            _ => self.file.parent().unwrap_or(Path::new("")).join(path),
        };
        joined.components().collect()
    }

    /// Like [`Source::join`], for a path that must exist.
    pub fn existing(&self, path: &str, node: &Node) -> Result<PathBuf> {
        if path.trim().is_empty() {
            return Err(self.error(node, "the path is empty"));
        }
        let joined = self.join(path);
        match crate::os::file::refuse_special(&joined) {
            Ok(()) => Ok(joined),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                let cause = match self.checkout {
                    Some(checkout) => format!("the revision {} has no {path}", checkout.revision),
                    None => format!("{} does not exist{}", joined.display(), missing_hint(path, &joined)),
                };
                Err(self.error(node, cause))
            }
            Err(error) => {
                let cause = format!("cannot read {}: {error}", joined.display());
                Err(self.error(node, cause))
            }
        }
    }

    /// Like [`Source::existing`], as an absolute path.
    pub fn absolute(&self, path: &str, node: &Node) -> Result<PathBuf> {
        std::path::absolute(self.existing(path, node)?).map_err(|error| self.error(node, error))
    }

    /// The objects of a file or a folder, of which there must be some.
    pub fn manifests(&self, path: String, node: &Node) -> Result<Vec<Manifest>> {
        let path = self.existing(&path, node)?;
        let manifests = read_manifests(&path).map_err(|error| match error {
            // An error about a whole file or folder has no line number.
            Error::Input(cause) if cause.starts_with(&format!("{}: ", path.display())) => self.error(node, cause),
            other => other,
        })?;
        if manifests.is_empty() {
            return Err(self.error(node, format_args!("{} holds no object", path.display())));
        }
        Ok(manifests)
    }

    /// The objects of all the paths under `key`.
    pub fn all_manifests(&self, paths: Vec<String>, parent: &Node, key: &str) -> Result<Vec<Manifest>> {
        let lists = self.each(paths, parent, key, Self::manifests)?;
        Ok(lists.into_iter().flatten().collect())
    }
}

fn missing_hint(written: &str, joined: &Path) -> String {
    if written.contains('*') {
        return "; patterns are not expanded, so name the folder".into();
    }
    if written.contains("://") {
        return "; a URL is not fetched, so download the file first".into();
    }
    if written.contains('\\') {
        return "; separate folders with `/`".into();
    }
    let folder = Path::new(".").join(joined.parent().unwrap_or(joined));
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    let name = joined.file_name().unwrap_or_default().to_string_lossy();
    match nearest(&name, names.iter().map(String::as_str)) {
        Some(meant) => format!("; did you mean `{meant}`?"),
        None => "; paths are relative to the configuration file".into(),
    }
}

/// `text` in `a-z`, `0-9` and `-`, or `fallback` if nothing is left of it.
pub(crate) fn slug(text: &str, fallback: &str) -> String {
    let text = text.to_ascii_lowercase();
    let words = text.split(|c: char| !c.is_ascii_alphanumeric());
    let mut slug = words.filter(|w| !w.is_empty()).collect::<Vec<_>>().join("-");
    slug.truncate(50);
    match slug.trim_end_matches('-') {
        "" => fallback.to_owned(),
        slug => slug.to_owned(),
    }
}

/// Whether `text` could name a namespace.
pub(crate) fn is_label(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    (1..=63).contains(&text.len()) && text.chars().all(allowed) && !text.starts_with('-') && !text.ends_with('-')
}
