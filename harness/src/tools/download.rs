//! Puts the programs of one conda package into the cache.
//!
//! A package's folder appears by one rename, so it is either whole or absent.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ring::digest;
use ureq::tls::{RootCerts, TlsConfig};

use super::is_executable;
use super::pins::Pin;
use crate::progress::{Progress, Update};
use crate::{Context, Error, Result};

const MIRROR_VARIABLE: &str = "ORPHANPROOF_CONDA_MIRROR";
const SILENCE_LIMIT: Option<Duration> = Some(Duration::from_secs(60));
const PROGRESS_STEP: u64 = 256 << 10;

/// The URL of conda-forge, or of the user's mirror of it.
pub(super) fn channel_url() -> String {
    let mirror = std::env::var(MIRROR_VARIABLE).ok().filter(|url| !url.is_empty());
    mirror.unwrap_or_else(|| {
        let config = rattler_conda_types::ChannelConfig::default_with_root_dir(PathBuf::new());
        format!("{}/conda-forge", config.channel_alias.as_str().trim_end_matches('/'))
    })
}

/// Where a package's programs are kept.
pub(super) fn folder(cache: &Path, pin: &Pin) -> PathBuf {
    cache.join(pin.platform).join(format!("{}-{}", pin.package, pin.version))
}

/// Returns the folder that holds `programs`, after downloading them unless another run has.
pub(super) fn install(
    channel: &str,
    pin: &Pin,
    programs: &[&str],
    cache: &Path,
    progress: &Progress,
) -> Result<PathBuf> {
    let target = folder(cache, pin);
    let step = format!("cannot write to the cache {} (ORPHANPROOF_CACHE moves it)", cache.display());
    fs::create_dir_all(cache.join(pin.platform)).context(&step)?;
    let _lock = lock(&target.with_added_extension("lock"), pin, progress).context(&step)?;
    let missing_from = |dir: &Path| programs.iter().find(|name| !is_executable(&dir.join(name)));
    if missing_from(&target).is_none() {
        return Ok(target);
    }

    // It has no name, so an interrupted download leaves nothing behind.
    let mut archive = tempfile::tempfile_in(cache).context(&step)?;
    fetch(channel, pin, &mut archive, progress)?;

    let staging = target.with_added_extension("partial");
    remove(&staging).and_then(|()| fs::create_dir(&staging)).context(&step)?;
    let file_name = pin.file_name();
    unpack(archive, &file_name, programs, &staging)
        .context(format_args!("cannot unpack {file_name} into {}", cache.display()))?;
    if let Some(name) = missing_from(&staging) {
        return Err(Error::Environment(format!("{file_name} does not hold {name}")));
    }
    remove(&target).and_then(|()| fs::rename(&staging, &target)).context(&step)?;
    Ok(target)
}

fn lock(path: &Path, pin: &Pin, progress: &Progress) -> io::Result<File> {
    let file = File::create(path)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            progress.step(format!("waiting for another download of {}", pin.package));
            file.lock()?;
        }
        Err(TryLockError::Error(cause)) => return Err(cause),
    }
    Ok(file)
}

fn remove(dir: &Path) -> io::Result<()> {
    match fs::remove_dir_all(dir) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

fn fetch(channel: &str, pin: &Pin, archive: &mut File, progress: &Progress) -> Result<()> {
    let file_name = pin.file_name();
    let url = format!("{}/{}/{file_name}", channel.trim_end_matches('/'), pin.platform);
    let digest = copy_from(&url, pin, archive, progress).map_err(|cause| {
        // A mirror's URL may hold a password, so it is not shown.
        Error::Environment(format!(
            "cannot download {file_name} from conda-forge: {cause}\n\
             Try again, name a mirror in {MIRROR_VARIABLE}, or pass --bin-dir."
        ))
    })?;
    if digest != pin.sha256 {
        return Err(Error::Environment(format!(
            "the download of {file_name} was discarded: its SHA-256 is {digest}, not {}",
            pin.sha256
        )));
    }
    Ok(())
}

/// Returns the SHA-256 of what was copied.
fn copy_from(url: &str, pin: &Pin, archive: &mut File, progress: &Progress) -> io::Result<String> {
    let response = agent().get(url).call().map_err(ureq::Error::into_io)?;
    // One byte too many spoils the digest, and an endless reply cannot fill the disk.
    let mut body = response.into_body().into_reader().take(pin.size + 1);
    let report = |done: u64| {
        progress.send(Update::Download {
            name: format!("{} {}", pin.package, pin.version),
            done: done.min(pin.size),
            total: pin.size,
        });
    };
    let mut hash = digest::Context::new(&digest::SHA256);
    let mut chunk = Vec::new();
    let mut done = 0;
    report(done);
    while body.by_ref().take(PROGRESS_STEP).read_to_end(&mut chunk)? > 0 {
        hash.update(&chunk);
        archive.write_all(&chunk)?;
        done += chunk.len() as u64;
        report(done);
        chunk.clear();
    }
    if done < pin.size {
        return Err(io::Error::other(format!("it ended after {done} of {} bytes", pin.size)));
    }
    Ok(hex(hash.finish().as_ref()))
}

pub(super) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn agent() -> ureq::Agent {
    crate::pki::install_provider();
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    ureq::Agent::config_builder()
        .tls_config(tls)
        .user_agent(concat!("orphanproof/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(SILENCE_LIMIT)
        .timeout_per_read(SILENCE_LIMIT)
        .build()
        .new_agent()
}

fn unpack(mut archive: File, file_name: &str, programs: &[&str], into: &Path) -> io::Result<()> {
    archive.rewind()?;
    let archive = BufReader::new(archive);
    match file_name.strip_suffix(".conda") {
        Some(stem) => {
            let mut zip = zip::ZipArchive::new(archive)?;
            let payload = zip.by_name(&format!("pkg-{stem}.tar.zst"))?;
            extract(zstd::Decoder::new(payload)?, programs, into)
        }
        None => extract(bzip2::bufread::MultiBzDecoder::new(archive), programs, into),
    }
}

fn extract(tar: impl Read, programs: &[&str], into: &Path) -> io::Result<()> {
    let mut wanted = programs.to_vec();
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let position = wanted.iter().position(|name| path == Path::new("bin").join(name));
        let Some(position) = position.filter(|_| entry.header().entry_type().is_file()) else {
            continue;
        };
        let target = into.join(wanted.swap_remove(position));
        let file = File::options().write(true).create_new(true).mode(0o755).open(target)?;
        let mut writer = io::BufWriter::with_capacity(1 << 20, file);
        io::copy(&mut entry, &mut writer)?;
        writer.into_inner()?.sync_all()?;
        if wanted.is_empty() {
            break;
        }
    }
    Ok(())
}
