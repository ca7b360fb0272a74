//! The cache of images, in which everything is named by its digest and appears by one rename.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::PathBuf;

use ring::digest::{self, SHA256};

use super::manifest::{self, Configuration};
use super::{Image, rootfs};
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
    fn cannot_write(&self) -> String {
        format!("cannot write to the cache {} (ORPHANPROOF_CACHE moves it)", self.dir.display())
    }

    /// A file with no name, so that an interrupted download leaves nothing behind.
    pub fn scratch_file(&self) -> Result<File> {
        tempfile::tempfile_in(&self.dir).context(self.cannot_write())
    }

    /// A manifest or a configuration. `fetch` gets it if the cache has no sound copy.
    pub fn document(&self, digest: &str, fetch: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        let path = self.dir.join(digits(digest)?).with_extension("json");
        if let Some(bytes) = fs::read(&path).ok().filter(|bytes| digest_of(bytes) == digest) {
            return Ok(bytes);
        }
        let bytes = fetch()?;
        check(&digest_of(&bytes), digest)?;
        let keep = || -> io::Result<()> {
            self.make_dir()?;
            let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
            file.write_all(&bytes)?;
            Ok(file.persist(&path).map(drop)?)
        };
        keep().context(self.cannot_write()).map(|()| bytes)
    }

    /// It is private, since an image may have needed a login.
    fn make_dir(&self) -> io::Result<()> {
        std::os::unix::fs::DirBuilderExt::mode(&mut fs::DirBuilder::new(), 0o700).recursive(true).create(&self.dir)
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
        let lock = self.make_dir().and_then(|()| File::create(root.with_extension("lock")));
        let _lock = lock.and_then(|lock| lock.lock().map(|()| lock)).context(self.cannot_write())?;
        if !root.is_dir() {
            self.progress.step(format!("getting the image {}", self.title));
            let partial = root.with_extension("partial");
            rootfs::remove(&partial).and_then(|()| fs::create_dir(&partial)).context(self.cannot_write())?;
            let mut room = SIZE_LIMIT;
            let filled =
                layers.zip(expected).try_for_each(|(layer, expected)| apply(layer?, expected, &partial, &mut room));
            filled.inspect_err(|_| _ = rootfs::remove(&partial))?;
            fs::rename(&partial, &root).context(self.cannot_write())?;
        }
        Ok(Image { root, digest, defaults: configuration.config.unwrap_or_default(), platform })
    }
}

/// Unpacks one layer, and takes its size off `room`.
pub(super) fn apply(layer: impl Read, expected: &str, root: &std::path::Path, room: &mut u64) -> Result<()> {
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
