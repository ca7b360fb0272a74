//! The output folder. Old results never pass for new ones, and other people's files stay.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use orphanproof_harness::{Context, Error, Result};
use serde::{Deserialize, Serialize};
use tempfile::Builder;

use crate::gate::Gate;
use crate::output::stored;
use crate::render::Format;
use crate::report::{FORMAT_VERSION, Report, RunKey};

const INDEX: &str = "orphanproof-runs.json";
/// The last report is kept under this name, since it may be someone's baseline.
const PREVIOUS: &str = "report.previous.json";
/// What the suites write for each run.
pub const RUN_FILE: &str = "run.json";
const RUN_FOLDERS: [&str; 2] = ["journals", "logs"];

/// What `judge` needs beyond the journals. It also marks the folder as ours.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Index {
    format_version: u32,
    pub runs: Vec<Slot>,
    #[serde(flatten)]
    pub gate: Gate,
    /// The report of the previous release, once that has been judged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<Report>,
    /// The journals and logs that were not there when the command began.
    /// Absent until it has ended.
    written: Option<BTreeSet<String>>,
    /// What someone else had put among them.
    foreign: BTreeSet<String>,
}

/// A run that the command set out to make.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Slot {
    pub key: RunKey,
    /// Stands in for the run's own record if it never wrote one.
    pub planned: orphanproof_suites::outcome::RunInfo,
    /// What went wrong that the run's own record does not tell.
    pub trouble: Option<String>,
}

impl Index {
    pub fn read(dir: &Path) -> Result<Option<Self>> {
        let file = dir.join(INDEX);
        file.exists().then(|| stored::versioned(&file)).transpose()
    }

    pub fn new(runs: Vec<Slot>, gate: Gate) -> Self {
        Self { format_version: FORMAT_VERSION, runs, gate, previous: None, written: None, foreign: BTreeSet::new() }
    }

    fn wrote(&self, file: &str) -> bool {
        let likely = || [".json", ".jsonl", ".log"].iter().any(|end| file.ends_with(end));
        match &self.written {
            Some(written) => written.contains(file),
            None => likely() && !self.foreign.contains(file),
        }
    }

    /// The folders of its runs, relative to the output folder, which is itself one.
    fn folders(&self) -> BTreeSet<PathBuf> {
        let below = self.runs.iter().map(|slot| slot.key.folder().into());
        below.chain([PathBuf::new()]).collect()
    }
}

/// An output folder that no other orphanproof is writing to.
pub struct Folder {
    pub path: PathBuf,
    _lock: File,
}

impl Folder {
    /// Makes the folder if need be, and refuses one in which we would overwrite a stranger's file.
    pub fn claim(path: &Path) -> Result<Self> {
        let refuse =
            |cause: &dyn std::fmt::Display| Error::Input(format!("cannot write to {}: {cause}", path.display()));
        fs::create_dir_all(path).map_err(|cause| refuse(&cause))?;
        let lock = File::open(path).map_err(|cause| refuse(&cause))?;
        // Some network file systems have no locks, and are good enough without.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(refuse(&"another orphanproof is using it; pass another --out"));
        }
        tempfile::tempfile_in(path).map_err(|cause| refuse(&cause))?;
        let folder = Self { path: path.to_owned(), _lock: lock };
        if !folder.is_ours() {
            let names = Format::ALL.map(Format::file_name).into_iter();
            folder.check_free(names.chain([INDEX, PREVIOUS, RUN_FILE]).chain(RUN_FOLDERS))?;
        }
        Ok(folder)
    }

    fn is_ours(&self) -> bool {
        [INDEX, RUN_FILE, Format::Json.file_name(), PREVIOUS].iter().any(|name| {
            let bytes = fs::read(self.path.join(name)).unwrap_or_default();
            let json = serde_json::from_slice::<serde_json::Value>(&bytes);
            json.is_ok_and(|json| json["formatVersion"].is_u64())
        })
    }

    fn check_free(&self, names: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
        let mut paths = names.into_iter().map(|name| self.path.join(name));
        match paths.find(|path| is_taken(path)) {
            Some(path) => Err(Error::Input(format!(
                "{} is in the way, and orphanproof did not write it: pass another --out",
                path.display()
            ))),
            None => Ok(()),
        }
    }

    /// Takes away the earlier reports. The journals stay, so `judge` can bring them back.
    pub fn withdraw_reports(&self) -> Result<()> {
        let json = self.path.join(Format::Json.file_name());
        unless_absent(fs::rename(&json, self.path.join(PREVIOUS)), &json)?;
        let files = Format::ALL.map(|format| self.path.join(format.file_name()));
        files.iter().try_for_each(|file| remove(file))
    }

    /// Removes the earlier runs, and announces the new ones.
    pub fn begin(&self, index: &mut Index) -> Result<()> {
        self.withdraw_reports()?;
        let earlier = Index::read(&self.path).ok().flatten();
        let earlier = earlier.unwrap_or_else(|| Index::new(Vec::new(), Gate::default()));
        let (files, folders) = self.contents(&earlier);
        for file in files.iter().filter(|file| earlier.wrote(file)) {
            remove(&self.path.join(file))?;
        }
        for folder in folders.iter().rev() {
            // It fails, as it should, if the folder still holds someone else's file.
            let _ = fs::remove_dir(self.path.join(folder));
        }
        remove(&self.path.join(RUN_FILE))?;
        self.check_free(index.folders().iter().map(|dir| dir.join(RUN_FILE)))?;
        index.foreign = self.contents(index).0;
        self.write_index(index)
    }

    /// Notes what the runs wrote, so that the next command removes that and nothing else.
    pub fn end(&self, index: &mut Index) -> Result<()> {
        index.written = Some(&self.contents(index).0 - &index.foreign);
        self.write_index(index)
    }

    /// The files and folders in the places where these runs write. No link is followed.
    fn contents(&self, index: &Index) -> (BTreeSet<String>, BTreeSet<PathBuf>) {
        let (mut files, mut folders) = (BTreeSet::new(), BTreeSet::new());
        let mut waiting = Vec::new();
        for run in index.folders() {
            let is_top = run.as_os_str().is_empty();
            if is_top || !self.path.join(&run).is_symlink() {
                waiting.extend(RUN_FOLDERS.iter().chain(&[RUN_FILE]).map(|n| run.join(n)));
                folders.extend((!is_top).then_some(run));
            }
        }
        while let Some(name) = waiting.pop() {
            let path = self.path.join(&name);
            match path.symlink_metadata() {
                Ok(found) if found.is_dir() => {
                    let entries = fs::read_dir(path).into_iter().flatten().flatten();
                    waiting.extend(entries.map(|entry| name.join(entry.file_name())));
                    folders.insert(name);
                }
                Ok(found) if found.is_file() => files.extend(name.to_str().map(String::from)),
                _ => {}
            }
        }
        (files, folders)
    }

    pub fn write_index(&self, index: &Index) -> Result<()> {
        let json = serde_json::to_string_pretty(index).context("cannot encode the list of runs")?;
        self.write(INDEX, json.as_bytes())
    }

    /// Writes every format that it can, and returns the first failure.
    pub fn write_reports(&self, report: &Report) -> Result<()> {
        let write = |format: Format| self.write(format.file_name(), format.render(report)?.as_bytes());
        Format::ALL.map(write).into_iter().collect()
    }

    /// A reader sees all of the file or none of it.
    pub fn write(&self, name: impl AsRef<Path>, bytes: &[u8]) -> Result<()> {
        let path = self.path.join(name);
        let write = || -> io::Result<()> {
            let dir = path.parent().unwrap_or(&self.path);
            fs::create_dir_all(dir)?;
            let as_umask_allows = fs::Permissions::from_mode(0o666);
            let mut file = Builder::new().permissions(as_umask_allows).tempfile_in(dir)?;
            file.write_all(bytes)?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            Ok(())
        };
        write().context(format_args!("cannot write {}", path.display()))
    }
}

fn is_taken(path: &Path) -> bool {
    match fs::read_dir(path) {
        Ok(mut entries) => entries.next().is_some(),
        Err(_) => path.symlink_metadata().is_ok(),
    }
}

fn remove(file: &Path) -> Result<()> {
    unless_absent(fs::remove_file(file), file)
}

fn unless_absent(result: io::Result<()>, file: &Path) -> Result<()> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other.context(format_args!("cannot remove {}", file.display())),
    }
}

#[cfg(test)]
mod tests {
    use assert_matches::assert_matches;
    use rstest::rstest;

    use super::*;

    fn put(dir: &Path, name: &str, text: &str) {
        fs::create_dir_all(dir.join(name).parent().unwrap()).unwrap();
        fs::write(dir.join(name), text).unwrap();
    }

    fn repeated() -> Index {
        let mut slot = Slot::default();
        slot.key.repeat = Some(2);
        Index::new(vec![slot], Gate::default())
    }

    #[rstest]
    fn a_strangers_file_is_never_overwritten(
        #[values("report.json", "junit.xml", "badge.svg", "run.json", "logs/app.log")] name: &str,
    ) {
        let dir = tempfile::tempdir().unwrap();
        put(dir.path(), name, "{}");
        let refusal = Folder::claim(dir.path()).err();
        assert_matches!(refusal, Some(Error::Input(text)) if text.contains("is in the way"));
        assert_eq!(fs::read_to_string(dir.path().join(name)).unwrap(), "{}");
    }

    #[rstest]
    #[case::ended(true, "logs/mine.log")]
    #[case::killed(false, "logs/mine.txt")]
    fn a_new_run_removes_only_what_earlier_ones_wrote(#[case] ended: bool, #[case] added: &str) {
        let (dir, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let (folder, mut index) = (Folder::claim(dir.path()).unwrap(), repeated());
        folder.begin(&mut index).unwrap();
        let stale = ["report.json", "junit.xml", "repeat-2/run.json", "journals/a/b.jsonl"];
        stale.iter().for_each(|name| put(dir.path(), name, name));
        if ended {
            folder.end(&mut index).unwrap();
        }
        let others = ["notes.json", added, "repeat-3/run.json"];
        others.iter().for_each(|name| put(dir.path(), name, name));
        put(elsewhere.path(), "linked.log", "");
        std::os::unix::fs::symlink(elsewhere.path(), dir.path().join("logs/link")).unwrap();

        for _ in 0..2 {
            folder.begin(&mut Index::new(Vec::new(), Gate::default())).unwrap();
        }

        assert_eq!(stale.map(|name| dir.path().join(name).exists()), [false; 4]);
        assert_eq!(others.map(|name| dir.path().join(name).exists()), [true; 3]);
        assert!(elsewhere.path().join("linked.log").exists());
        assert!(!dir.path().join("repeat-2").exists());
        assert_eq!(fs::read(dir.path().join(PREVIOUS)).unwrap(), b"report.json");
    }

    #[test]
    fn two_commands_cannot_share_a_folder() {
        let dir = tempfile::tempdir().unwrap();
        let _first = Folder::claim(dir.path()).unwrap();
        let refusal = Folder::claim(dir.path()).err();
        assert_matches!(refusal, Some(Error::Input(text)) if text.contains("another orphanproof"));
    }
}
