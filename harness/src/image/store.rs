//! The cache of images, in which everything is named by its digest.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use ring::digest::{self, SHA256};

use super::manifest::{self, Configuration};
use super::{Image, rootfs};
use crate::os::cache;
use crate::os::write::write_private;
use crate::progress::Progress;
use crate::{Context, Error, Result};

/// For an image's layers together, both as they are downloaded and once they are decompressed.
pub(super) const SIZE_LIMIT: u64 = 8 << 30;
/// For a manifest or a configuration.
pub(super) const LARGEST_DOCUMENT: u64 = 16 << 20;

pub(super) fn too_large() -> Error {
    Error::Input(format!("it is larger than the limit of {} GiB; use `--cluster kind`", SIZE_LIMIT >> 30))
}

pub(super) fn digest_of(bytes: &[u8]) -> String {
    written(digest::digest(&SHA256, bytes))
}

fn written(digest: digest::Digest) -> String {
    format!("sha256:{}", hex::encode(digest))
}

/// The digits of a digest, which are safe as the name of a file.
pub(super) fn digits(digest: &str) -> Result<&str> {
    let digits = digest.strip_prefix("sha256:").filter(|it| it.len() == 64 && hex::decode(it).is_ok());
    digits.ok_or_else(|| Error::Input(format!("{digest:?} is not a SHA-256 digest")))
}

pub(super) fn check(found: &str, expected: &str) -> Result<()> {
    (found == expected).then_some(()).context(format_args!("what should be {expected} has the digest {found}"))
}

pub(super) struct Store {
    pub dir: PathBuf,
    /// The name of the image that is wanted.
    pub title: String,
    pub progress: Progress,
}

impl Store {
    /// A manifest or a configuration. `fetch` gets it if the cache has no sound copy.
    pub fn document(&self, digest: &str, fetch: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        let path = self.dir.join(digits(digest)?).with_extension("json");
        if let Some(bytes) = fs::read(&path).ok().filter(|bytes| digest_of(bytes) == digest) {
            return Ok(bytes);
        }
        let bytes = fetch()?;
        check(&digest_of(&bytes), digest)?;
        self.make_dir()?;
        write_private(&path, &bytes).map(|()| bytes)
    }

    /// It is private, since an image may have needed a login.
    fn make_dir(&self) -> Result<()> {
        fs::DirBuilder::new().mode(0o700).recursive(true).create(&self.dir).context(cache::cannot_write(&self.dir))
    }

    /// The image whose configuration has this digest, if the cache has its files.
    pub fn unpacked(&self, digest: &str) -> Option<Image> {
        let absent = || Error::Environment("it is not in the cache".to_owned());
        let bytes = self.document(digest, || Err(absent())).ok()?;
        let layers = manifest::parse::<Configuration>(&bytes, "configuration").ok()?.rootfs.diff_ids;
        self.unpack(digest.to_owned(), &bytes, layers.iter().map(|_| Err(absent()))).ok()
    }

    /// Lays the layers over each other, unless the cache has the result. In that case `layers` is not read.
    pub fn unpack(
        &self,
        digest: String,
        configuration: &[u8],
        layers: impl ExactSizeIterator<Item = Result<File>>,
    ) -> Result<Image> {
        // The configuration lists the digests of the layers, so its own digest stands for all the files.
        let root = self.dir.join(digits(&digest_of(configuration))?);
        let configuration: Configuration = manifest::parse(configuration, "configuration")?;
        let (platform, expected) = (configuration.platform(), &configuration.rootfs.diff_ids);
        if layers.len() != expected.len() {
            return Err(Error::Input("its manifest and its configuration list different layers".to_owned()));
        }
        self.make_dir()?;
        cache::fill_once(&root, &self.title, &self.progress, Path::is_dir, |folder| {
            self.progress.step(format!("getting the image {}", self.title));
            let mut room = SIZE_LIMIT;
            layers.zip(expected).try_for_each(|(layer, expected)| apply(layer?, expected, folder, &mut room))
        })?;
        Ok(Image { root, digest, defaults: configuration.config.unwrap_or_default(), platform })
    }
}

/// Unpacks one layer, and takes its size off `room`.
pub(super) fn apply(layer: impl Read, expected: &str, root: &Path, room: &mut u64) -> Result<()> {
    let step = format!("cannot unpack the layer {expected}");
    let mut tar = Hashed(decompress(layer).context(&step)?.take(*room), digest::Context::new(&SHA256));
    // The digest covers the padding after the archive's end too.
    let unpacked = rootfs::apply_layer(&mut tar, root).and_then(|()| io::copy(&mut tar, &mut io::sink()));
    *room = tar.0.limit();
    if *room == 0 {
        return Err(too_large());
    }
    unpacked.context(step)?;
    check(&written(tar.1.finish()), expected)
}

/// The first bytes tell the compression, since an archive of `docker save` names no media types.
pub(super) fn decompress<'a>(file: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut file = BufReader::with_capacity(1 << 16, file);
    Ok(match file.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(file)?),
        _ => Box::new(file),
    })
}

struct Hashed<R>(R, digest::Context);

impl<R: Read> Read for Hashed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|length| self.1.update(&buffer[..*length]))
    }
}
