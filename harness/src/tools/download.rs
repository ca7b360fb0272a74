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

/// A file of a [`Site`].
pub(super) struct Download<'a> {
    pub path: String,
    /// What the progress bar calls it.
    pub title: String,
    pub sha256: &'a str,
    pub size: Option<u64>,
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

    /// Fills `file` and returns it, rewound, if its digest is the expected one.
    pub fn fetch(&self, download: &Download, mut file: File, progress: &Progress) -> Result<File> {
        let Download { path, sha256, .. } = download;
        let digest = self.copy(download, &mut file, progress).map_err(|cause| self.failure(path, cause))?;
        if digest != *sha256 {
            return Err(Error::Environment(format!(
                "the download of {path} was discarded: its SHA-256 is {digest}, not {sha256}"
            )));
        }
        Ok(file)
    }

    /// Returns the SHA-256 of what was copied.
    fn copy(&self, download: &Download, file: &mut File, progress: &Progress) -> io::Result<String> {
        let body = self.get(&download.path).map_err(ureq::Error::into_io)?;
        let size = download.size.or(body.content_length());
        // One byte too many spoils the digest.
        let mut body = body.into_reader().take(size.unwrap_or(SIZE_LIMIT).min(SIZE_LIMIT) + 1);
        let report = |done: u64| {
            if let Some(total) = size {
                progress.send(Update::Download { name: download.title.clone(), done: done.min(total), total });
            }
        };
        let mut hash = digest::Context::new(&digest::SHA256);
        let mut chunk = Vec::new();
        let mut done = 0;
        report(done);
        while body.by_ref().take(PROGRESS_STEP).read_to_end(&mut chunk)? > 0 {
            hash.update(&chunk);
            file.write_all(&chunk)?;
            done += chunk.len() as u64;
            report(done);
            chunk.clear();
        }
        if let Some(size) = size.filter(|size| done < *size) {
            return Err(io::Error::other(format!("it ended after {done} of {size} bytes")));
        }
        file.rewind()?;
        Ok(hex::encode(hash.finish()))
    }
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
