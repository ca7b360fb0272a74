//! Downloads files from a site or the user's mirror of it, and checks their digests.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::time::Duration;

use ring::digest;
use ureq::tls::{RootCerts, TlsConfig};

use crate::progress::{Progress, Update};
use crate::{Error, Result};

const SILENCE_LIMIT: Option<Duration> = Some(Duration::from_secs(60));
const PROGRESS_STEP: u64 = 256 << 10;
/// Several times the largest program. An endless reply must not fill the disk.
const SIZE_LIMIT: u64 = 1 << 30;

/// Where files come from.
pub(super) struct Site {
    /// For messages. A mirror's URL may hold a password, so it is never shown.
    pub name: &'static str,
    pub mirror_variable: &'static str,
    pub url: String,
}

impl Site {
    pub fn new(name: &'static str, mirror_variable: &'static str, own_url: &str) -> Self {
        let mirror = std::env::var(mirror_variable).ok().filter(|url| !url.is_empty());
        Self { name, mirror_variable, url: mirror.unwrap_or_else(|| own_url.to_owned()) }
    }

    fn get(&self, path: &str) -> Result<ureq::Body, ureq::Error> {
        Ok(agent().get(format!("{}/{path}", self.url.trim_end_matches('/'))).call()?.into_body())
    }

    fn failure(&self, path: &str, cause: impl std::fmt::Display) -> Error {
        Error::Environment(format!(
            "cannot download {path} from {}: {cause}\nTry again, name a mirror in {}, or pass --bin-dir.",
            self.name, self.mirror_variable
        ))
    }

    /// A small text file, or `None` if the site has no such file.
    pub fn text(&self, path: &str) -> Result<Option<String>> {
        match self.get(path).and_then(|mut body| body.read_to_string()) {
            Err(ureq::Error::StatusCode(404)) => Ok(None),
            other => other.map(Some).map_err(|cause| self.failure(path, cause)),
        }
    }

    /// Fills `file` and returns it, rewound, if its digest is `sha256`. `title` is what the progress bar calls it.
    pub fn fetch(&self, path: &str, sha256: &str, mut file: File, title: &str, progress: &Progress) -> Result<File> {
        let body = self.get(path).map_err(|cause| self.failure(path, cause))?;
        let size = body.content_length();
        let report = |done| size.inspect(|&total| progress.send(Update::Download { name: title.into(), done, total }));
        let digest = copy(body.into_reader().take(SIZE_LIMIT), &mut file, |done| _ = report(done));
        let digest = digest.map_err(|cause| self.failure(path, cause))?;
        if digest != sha256 {
            return Err(Error::Environment(format!(
                "the download of {path} was discarded: its SHA-256 is {digest}, not {sha256}"
            )));
        }
        Ok(file)
    }
}

/// Returns the SHA-256 of what was copied.
fn copy(mut body: impl Read, file: &mut File, report: impl Fn(u64)) -> io::Result<String> {
    let mut hash = digest::Context::new(&digest::SHA256);
    let mut chunk = Vec::new();
    report(0);
    while body.by_ref().take(PROGRESS_STEP).read_to_end(&mut chunk)? > 0 {
        hash.update(&chunk);
        file.write_all(&chunk)?;
        report(file.stream_position()?);
        chunk.clear();
    }
    file.rewind()?;
    Ok(hex::encode(hash.finish()))
}

fn agent() -> ureq::Agent {
    crate::kube::pki::install_provider();
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    ureq::Agent::config_builder()
        .tls_config(tls)
        .user_agent(concat!("orphanproof/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(SILENCE_LIMIT)
        .timeout_per_read(SILENCE_LIMIT)
        .build()
        .new_agent()
}
