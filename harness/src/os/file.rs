//! Opens the files that a user names, and refuses what would never open or never end.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

/// Where a shell puts the pipes of `<(command)` and `command |`, which have a writer.
const SHELL_PIPES: [&str; 3] = ["/dev/fd", "/proc/self/fd", "/dev/stdin"];

/// Fails, and says what `path` is, unless it is a file, a folder or a shell's pipe.
pub fn refuse_special(path: &Path) -> io::Result<()> {
    let kind = path.metadata()?.file_type();
    let is_from_shell = SHELL_PIPES.iter().any(|place| path.starts_with(place));
    let what = match () {
        () if kind.is_file() || kind.is_dir() || (is_from_shell && kind.is_fifo()) => return Ok(()),
        () if kind.is_fifo() => "a named pipe",
        () if kind.is_socket() => "a socket",
        () => "a device",
    };
    Err(io::Error::new(io::ErrorKind::InvalidInput, format!("it is {what}, not a regular file")))
}

/// Like [`File::open`], which would wait for ever on a named pipe.
pub fn open(path: &Path) -> io::Result<File> {
    refuse_special(path)?;
    File::open(path)
}

/// Like [`std::fs::read`], through [`open`].
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.read_to_end(&mut bytes).map(|_| bytes)
}

/// Like [`std::fs::read_to_string`], through [`open`].
pub fn read_to_string(path: &Path) -> io::Result<String> {
    io::read_to_string(open(path)?)
}
