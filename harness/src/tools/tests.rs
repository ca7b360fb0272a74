use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, mpsc};
use std::thread;

use assert_matches::assert_matches;
use parking_lot::Mutex;
use rstest::rstest;
use tempfile::TempDir;

use super::*;
use crate::progress::Update;

/// A package that holds `bin/wanted` and `bin/other`, and the cache to put it in.
struct Package {
    build: &'static str,
    bytes: Vec<u8>,
    sha256: String,
    cache: TempDir,
}

impl Package {
    fn new(build: &'static str) -> Self {
        let mut tar = tar::Builder::new(Vec::new());
        for path in ["bin/other", "bin/wanted"] {
            let mut header = tar::Header::new_gnu();
            header.set_size(path.len() as u64);
            tar.append_data(&mut header, path, path.as_bytes()).unwrap();
        }
        let tar = tar.into_inner().unwrap();
        let bytes = if build.ends_with(".conda") {
            let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
            let options = zip::write::SimpleFileOptions::default();
            zip.start_file("pkg-demo-1.0-0.tar.zst", options).unwrap();
            zip.write_all(&zstd::encode_all(&tar[..], 1).unwrap()).unwrap();
            zip.finish().unwrap().into_inner()
        } else {
            let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
            encoder.write_all(&tar).unwrap();
            encoder.finish().unwrap()
        };
        let sha256 = download::hex(ring::digest::digest(&ring::digest::SHA256, &bytes).as_ref());
        Self { build, bytes, sha256, cache: TempDir::new().unwrap() }
    }

    fn pin(&self) -> Pin<'_> {
        Pin {
            platform: "linux-64",
            package: "demo",
            version: "1.0",
            build: self.build,
            size: self.bytes.len() as u64,
            sha256: &self.sha256,
        }
    }

    fn install(&self, channel: &str, progress: &Progress) -> Result<PathBuf> {
        download::install(channel, &self.pin(), &["wanted"], self.cache.path(), progress)
    }

    fn folder(&self) -> PathBuf {
        download::folder(self.cache.path(), &self.pin())
    }

    /// Answers one request with `body`, under the package's true length, once `gate` returns.
    fn serve_after(&self, body: &[u8], gate: impl FnOnce() + Send + 'static) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", self.bytes.len());
        let reply = [head.as_bytes(), body].concat();
        let expected = format!("GET /linux-64/{} HTTP/1.1", self.pin().file_name());
        thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            assert_eq!(request[0], expected);
            gate();
            stream.write_all(&reply).unwrap();
        });
        url
    }

    fn serve(&self, body: &[u8]) -> String {
        self.serve_after(body, || ())
    }
}

#[rstest]
fn only_the_wanted_programs_are_unpacked(#[values("0.conda", "0.tar.bz2")] build: &'static str) {
    let package = Package::new(build);
    let last = Arc::new(Mutex::new(None));
    let seen = last.clone();
    let progress = Progress::new(move |update| *seen.lock() = Some(update));
    let folder = package.install(&package.serve(&package.bytes), &progress).unwrap();
    assert_eq!(fs::read(folder.join("wanted")).unwrap(), b"bin/wanted");
    assert!(is_executable(&folder.join("wanted")));
    assert_eq!(fs::read_dir(folder).unwrap().count(), 1);
    assert_matches!(&*last.lock(), Some(Update::Download { done, total, .. }) if done == total);
}

#[rstest]
#[case::wrong_hash(|bytes: &mut Vec<u8>| bytes[40] ^= 1, "its SHA-256 is")]
#[case::cut_connection(|bytes: &mut Vec<u8>| bytes.truncate(40), "cannot download demo-1.0-0.conda")]
fn a_bad_download_is_not_kept(#[case] damage: fn(&mut Vec<u8>), #[case] expected: &str) {
    let package = Package::new("0.conda");
    let mut damaged = package.bytes.clone();
    damage(&mut damaged);
    let result = package.install(&package.serve(&damaged), &Progress::default());
    assert_matches!(result, Err(Error::Environment(message)) if message.contains(expected));
    assert!(!package.folder().exists());
    let again = package.install(&package.serve(&package.bytes), &Progress::default());
    assert_eq!(again.unwrap(), package.folder());
}

#[rstest]
#[case::interrupted_unpacking(".partial/wanted")]
#[case::program_deleted("/unrelated")]
fn a_damaged_cache_is_repaired(#[case] leftover: &str) {
    let package = Package::new("0.conda");
    let leftover = PathBuf::from(format!("{}{leftover}", package.folder().display()));
    fs::create_dir_all(leftover.parent().unwrap()).unwrap();
    fs::write(&leftover, "half").unwrap();
    let folder = package.install(&package.serve(&package.bytes), &Progress::default());
    assert_eq!(fs::read(folder.unwrap().join("wanted")).unwrap(), b"bin/wanted");
    assert!(!leftover.exists());
}

#[test]
fn two_runs_at_once_download_once() {
    let package = Package::new("0.conda");
    let (waiting, someone_waits) = mpsc::channel();
    // The one reply is held until the second run has met the first one's lock.
    let url = package.serve_after(&package.bytes, move || someone_waits.recv().unwrap());
    let progress = Progress::new(move |update| {
        if let Update::Step(_) = update {
            waiting.send(()).unwrap();
        }
    });
    thread::scope(|scope| {
        for run in [(); 2].map(|()| scope.spawn(|| package.install(&url, &progress))) {
            assert!(is_executable(&run.join().unwrap().unwrap().join("wanted")));
        }
    });
}

#[rstest]
#[case(None, "1.34.3")]
#[case(Some("1.29"), "1.29.4")]
#[case(Some("v1.31.4"), "1.31.4")]
fn a_pinned_version_is_picked(#[case] wanted: Option<&str>, #[case] expected: &str) {
    assert_eq!(pick_version(wanted).unwrap(), expected);
}

#[rstest]
fn another_version_is_refused(#[values("1.28", "1.3", "1", "1.34.1", "", "latest")] wanted: &str) {
    let result = pick_version(Some(wanted));
    assert_matches!(result, Err(Error::Input(message)) if message.contains("1.29.4, 1.30.3"));
}

#[rstest]
#[case("absent", "No such file")]
#[case("empty", "it holds none of etcd, kube-apiserver")]
#[case("plain", "helm is not an executable file")]
#[case("plain/helm", "Not a directory")]
fn a_bad_bin_dir_is_refused(#[case] dir: &str, #[case] expected: &str) {
    let root = TempDir::new().unwrap();
    fs::create_dir(root.path().join("empty")).unwrap();
    fs::create_dir(root.path().join("plain")).unwrap();
    fs::write(root.path().join("plain/helm"), "").unwrap();
    let result = check_bin_dir(&root.path().join(dir));
    assert_matches!(result, Err(Error::Input(message)) if message.contains(expected));
}

#[rstest]
#[case(Tool::Helm, "3.0.0", true, Some("given"))]
#[case(Tool::Helm, "3.0.0", false, Some("installed"))]
#[case(Tool::Etcd, "3.4.16", true, Some("given"))]
#[case(Tool::Etcd, "3.5.13", false, Some("installed"))]
#[case(Tool::Etcd, "3.6.0-rc.1", false, Some("installed"))]
#[case(Tool::Etcd, "3.5.9", false, None)]
#[case(Tool::ApiServer, "1.34.3", false, None)]
fn programs_are_found_in_order(
    #[case] tool: Tool,
    #[case] version: &str,
    #[case] with_bin_dir: bool,
    #[case] expected: Option<&str>,
) {
    let root = TempDir::new().unwrap();
    let program_in = |dir: &str| root.path().join(dir).join(tool.program());
    for dir in ["given", "installed"] {
        // A file that this process has open for writing may be busy in another test's fork.
        let script = r#"mkdir "${1%/*}"; printf '#!/bin/sh\necho Version: %s' "$2" >"$1"; chmod +x "$1""#;
        let mut shell = std::process::Command::new("/bin/sh");
        shell.args(["-c", script, "sh"]).arg(program_in(dir)).arg(version);
        assert!(shell.status().unwrap().success());
    }
    let tools = Tools {
        own_program: None,
        bin_dir: with_bin_dir.then(|| root.path().join("given")),
        search_path: vec![root.path().join("installed")],
        cache: None,
        kubernetes_version: "1.34.3",
        progress: Progress::default(),
    };
    assert_eq!(tools.find(tool), expected.map(program_in));
}
