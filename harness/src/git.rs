//! The user's git repository, which is only ever read.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::os::process::PrivateDir;
use crate::{Context, Error, Result};

/// Stands for the newest release tag.
const LATEST: &str = "latest";
/// A git hook has these set, and they would lead a checkout to the user's own index and files.
const REDIRECTIONS: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"];

/// The commit of the repository that holds the configuration.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Commit {
    /// Its hash, in full.
    pub id: String,
    /// Whether files that git tracks had uncommitted changes.
    pub dirty: bool,
}

impl Commit {
    /// The commit that `dir` has checked out, if it is in a repository.
    pub fn of(dir: &Path) -> Option<Self> {
        let id = git(dir, &["rev-parse", "--verify", "HEAD"]).ok()?;
        Some(Self { id, dirty: !git(dir, &["status", "--porcelain", "--untracked-files=no"]).ok()?.is_empty() })
    }
}

impl fmt::Display for Commit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.12}{}", self.id, if self.dirty { ", with uncommitted changes" } else { "" })
    }
}

/// A revision in a temporary clone, which goes with this value.
pub struct Checkout {
    /// As the user named it, or the tag that `latest` stands for.
    pub revision: String,
    pub commit: Commit,
    /// The place in the clone that the configuration's folder has in the repository.
    pub dir: PathBuf,
    _clone: PrivateDir,
}

impl fmt::Debug for Checkout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Checkout({})", self.revision)
    }
}

impl Checkout {
    /// Checks out a revision of the repository that holds `dir`. One with the same files as that has now is refused.
    pub(crate) fn new(dir: &Path, revision: &str) -> Result<Self> {
        let root = git(dir, &["rev-parse", "--show-toplevel"]).map_err(|cause| {
            Error::Input(format!("`{revision}` needs a git repository that holds the configuration: {cause}"))
        })?;
        let revision = if revision == LATEST { latest_release(dir)? } else { revision.to_owned() };
        let id = git(dir, &["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")])
            .map_err(|_| lacks(dir, &format!("revision `{revision}`")))?;
        if git(root.as_ref(), &["diff-index", "--cached", "--quiet", &id, "--"]).is_ok()
            && git(root.as_ref(), &["status", "--porcelain", "--untracked-files=no"])?.lines().all(is_staged)
        {
            let cause = format!("`{revision}` is identical to the release under test; name an earlier revision");
            return Err(Error::Input(cause));
        }

        // `git worktree` would write to the repository. A shared clone borrows its objects, and a build finds its tags.
        let clone = PrivateDir::new()?;
        let step = format!("cannot check out `{revision}`");
        git(clone.path(), &["clone", "--quiet", "--shared", "--no-checkout", "--origin=origin", &root, "."])
            // A shallow repository lends nothing, so the clone has only what its branches and tags reach.
            .and_then(|_| git(clone.path(), &["fetch", "--quiet", "--update-shallow", "origin", &id]))
            .and_then(|_| git(clone.path(), &["checkout", "--quiet", "--detach", &id]))
            .context(&step)?;
        let inside = clone.path().join(git(dir, &["rev-parse", "--show-prefix"])?);
        // The configuration's folder may be younger than the revision.
        std::fs::create_dir_all(&inside).context(&step)?;
        Ok(Self { revision, commit: Commit { id, dirty: false }, dir: inside, _clone: clone })
    }
}

/// Whether a line of `git status` tells of a file that is as the index has it. `git diff` would rewrite the index.
fn is_staged(line: &str) -> bool {
    line.as_bytes().get(1) == Some(&b' ')
}

fn latest_release(dir: &Path) -> Result<String> {
    // A maintenance release follows the one before it, and not a newer line of releases.
    let own = git(dir, &["tag", "--points-at", "HEAD"])?.lines().filter_map(release_number).min();
    let tags = git(dir, &["tag", "--no-contains", "HEAD"])?;
    let releases = tags.lines().filter_map(|tag| Some((release_number(tag)?, tag)));
    let newest = releases.filter(|(number, _)| own.is_none_or(|own| *number < own)).max();
    let (_, tag) = newest.ok_or_else(|| lacks(dir, "earlier release tag, such as v1.2.3, for `latest`"))?;
    Ok(tag.to_owned())
}

/// The numbers of `v1.2.3`, `1.2.3` or `1.2.3+build`. A pre-release has none, and nor has `chart-1.2.3`.
fn release_number(tag: &str) -> Option<[u64; 3]> {
    let numbers = tag.strip_prefix('v').unwrap_or(tag).split('+').next()?.split('.');
    numbers.map(|number| number.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
}

fn lacks(dir: &Path, what: &str) -> Error {
    let advice = match git(dir, &["rev-parse", "--is-shallow-repository"]).as_deref() {
        Ok("true") => {
            "it is a shallow clone, so run `git fetch --unshallow --tags`, or give actions/checkout `fetch-depth: 0`"
        }
        _ => "`git tag` lists the tags that it has, and `git fetch --tags` gets the others",
    };
    Error::Input(format!("the git repository has no {what}; {advice}"))
}

fn git(dir: &Path, arguments: &[&str]) -> Result<String> {
    let mut git = Command::new("git");
    REDIRECTIONS.iter().for_each(|name| _ = git.env_remove(name));
    // With optional locks, even `git status` writes the index.
    git.args(["--no-optional-locks", "-c", "core.hooksPath=/dev/null", "-c", "column.ui=never"]).args(arguments);
    let output = git.current_dir(dir).stdin(Stdio::null()).output().context("cannot run git")?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(Error::Environment(text(&output.stderr))) }
}
