//! A journal on disk: a header line, a line for each entry, and a line that counts them.

use std::io::{self, Read, Write};
use std::path::Path;

use orphanproof_harness::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{FORMAT_VERSION, Journal, v1, v2};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct End {
    entries: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Versioned {
    format_version: u32,
}

impl Journal {
    pub fn load(path: &Path) -> Result<Self> {
        let file = orphanproof_harness::os::file::open(path).map_err(|error| error.to_string());
        file.and_then(Self::read)
            .map_err(|cause| Error::Environment(format!("cannot read {}: {cause}", path.display())))
    }

    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        fn line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
            serde_json::to_writer(&mut *out, value)?;
            out.write_all(b"\n")
        }
        line(&mut out, &self.header)?;
        self.entries.iter().try_for_each(|entry| line(&mut out, entry))?;
        line(&mut out, &End { entries: self.entries.len() })?;
        out.flush()
    }

    pub fn read(mut input: impl Read) -> Result<Self, String> {
        const CUT: &str = "the journal is cut short, or lines are missing from it";
        let mut bytes = Vec::new();
        input.read_to_end(&mut bytes).map_err(|error| error.to_string())?;
        let lines: Vec<_> = bytes.split_inclusive(|byte| *byte == b'\n').collect();
        let is_whole = |line: &&&[u8]| line.ends_with(b"\n");
        let first = Some(lines.first().ok_or("the journal is empty")?).filter(is_whole).ok_or(CUT)?;
        let version = Self::check_version(&String::from_utf8_lossy(first))?;
        let end = lines.last().filter(is_whole).and_then(|line| serde_json::from_slice::<End>(line).ok());
        if end.is_none_or(|end| Some(end.entries) != lines.len().checked_sub(2)) {
            return Err(CUT.to_owned());
        }
        let lines = &lines[..lines.len() - 1];
        if version == FORMAT_VERSION {
            return Ok(Self { header: parse(1, first)?, entries: parse_all(&lines[1..])? });
        }
        let mut entries = parse_all(&lines[1..])?;
        if version == 1 {
            v1::migrate(&mut entries);
        }
        v2::migrate(parse(1, first)?, entries)
    }

    /// Checks the `formatVersion` of a JSON object before anything else in it is trusted.
    pub fn check_version(json: &str) -> Result<u32, String> {
        let Versioned { format_version } =
            serde_json::from_str(json).map_err(|error| format!("it is damaged: {error}"))?;
        if (1..=FORMAT_VERSION).contains(&format_version) {
            return Ok(format_version);
        }
        Err(format!("it has format version {format_version}, and this orphanproof reads 1 to {FORMAT_VERSION}"))
    }
}

pub(super) fn damaged(line: usize) -> impl Fn(serde_json::Error) -> String {
    move |error| format!("line {line} is damaged: {error}")
}

fn parse<T: DeserializeOwned>(number: usize, line: &[u8]) -> Result<T, String> {
    serde_json::from_slice(line).map_err(damaged(number))
}

/// The lines that follow the header.
fn parse_all<T: DeserializeOwned>(lines: &[&[u8]]) -> Result<Vec<T>, String> {
    lines.iter().zip(2..).map(|(line, number)| parse(number, line)).collect()
}
