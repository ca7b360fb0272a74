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

fn site(url: &str) -> download::Site {
    download::Site { name: "the test", mirror_variable: "MIRROR", url: url.to_owned() }
}

/// For a machine with nothing on `PATH` and no cache.
fn tools_on(os: &str, arch: &str, options: &ClusterOptions) -> Tools {
    let tools = Tools::new(options, Progress::default()).unwrap();
    Tools { platform: Platform::of(os, arch), search_path: OsString::new(), cache: None.context("no cache"), ..tools }
}

/// A conda package that holds `bin/wanted` and `bin/other`, and the cache to put it in.
struct Archive {
    build: &'static str,
    bytes: Vec<u8>,
    sha256: String,
    cache: TempDir,
}

impl Archive {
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
            zip.start_file("pkg-demo-1.0.0-0.tar.zst", options).unwrap();
            zip.write_all(&zstd::encode_all(&tar[..], 1).unwrap()).unwrap();
            zip.finish().unwrap().into_inner()
        } else {
            let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
            encoder.write_all(&tar).unwrap();
            encoder.finish().unwrap()
        };
        let sha256 = sha256(&bytes);
        Self { build, bytes, sha256, cache: TempDir::new().unwrap() }
    }

    fn file_name(&self) -> &'static str {
        format!("demo-1.0.0-{}", self.build).leak()
    }

    fn install(&self, channel: &str, progress: &Progress) -> Result<PathBuf> {
        let package = Package {
            source: Source::Conda((self.file_name(), self.sha256.clone().leak())),
            platform: Platform::of("linux", "x86_64"),
            name: "demo",
            version: "1.0.0".to_owned(),
            programs: vec!["wanted"],
        };
        package.install(&site(channel), self.cache.path(), progress)
    }

    fn folder(&self) -> PathBuf {
        self.cache.path().join("linux-64/demo-1.0.0")
    }

    /// Answers one request with `body`, under the package's true length, once `gate` returns.
    fn serve_after(&self, body: &[u8], gate: impl FnOnce() + Send + 'static) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", self.bytes.len());
        let reply = [head.as_bytes(), body].concat();
        let expected = format!("GET /linux-64/{} HTTP/1.1", self.file_name());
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
    let package = Archive::new(build);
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
#[case::cut_connection(|bytes: &mut Vec<u8>| bytes.truncate(40), "cannot download linux-64/demo-1.0.0-0.conda")]
fn a_bad_download_is_not_kept(#[case] damage: fn(&mut Vec<u8>), #[case] expected: &str) {
    let package = Archive::new("0.conda");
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
    let package = Archive::new("0.conda");
    let leftover = PathBuf::from(format!("{}{leftover}", package.folder().display()));
    fs::create_dir_all(leftover.parent().unwrap()).unwrap();
    fs::write(&leftover, "half").unwrap();
    let folder = package.install(&package.serve(&package.bytes), &Progress::default());
    assert_eq!(fs::read(folder.unwrap().join("wanted")).unwrap(), b"bin/wanted");
    assert!(!leftover.exists());
}

#[test]
fn two_runs_at_once_download_once() {
    let package = Archive::new("0.conda");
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
#[case(Provider::Local, None, None, Some("1.34.3"))]
#[case(Provider::Local, Some("1.29"), None, Some("1.29.4"))]
#[case(Provider::Local, Some("v1.31.4"), None, Some("1.31.4"))]
#[case(Provider::Local, Some("1.34.1"), None, Some("1.34.1"))]
#[case(Provider::Local, Some("1.37"), None, Some("1.37"))]
#[case(Provider::Local, Some("1.38.0-rc.0"), None, Some("1.38.0-rc.0"))]
#[case(Provider::Kind, Some("1.35"), None, Some("1.35.0"))]
#[case(Provider::Kind, Some("1.33.7"), None, Some("1.33.7"))]
#[case(Provider::Kind, None, Some("localhost:5000/node:v1.31.2@sha256:ab"), Some("1.31.2"))]
#[case(Provider::Kind, None, Some("mine:v1.2.3"), None)]
#[case(Provider::Kind, None, None, None)]
#[case(Provider::K3s, Some("1.37"), None, Some("1.37.2"))]
#[case(Provider::K3s, None, None, Some("1.34.12"))]
#[case(Provider::Existing, None, None, None)]
fn the_version_is_that_of_the_cluster(
    #[case] provider: Provider,
    #[case] flag: Option<&str>,
    #[case] image: Option<&str>,
    #[case] expected: Option<&str>,
) {
    let (kubernetes_version, node_image) = (flag.map(str::to_owned), image.map(str::to_owned));
    let tools =
        tools_on("linux", "x86_64", &ClusterOptions { provider, kubernetes_version, node_image, ..Default::default() });
    assert_eq!(tools.knows_kubernetes_version().then(|| tools.kubernetes_version()), expected);
}

#[rstest]
#[case("x86_64", "1.34", false)]
#[case("x86_64", "1.34.1", true)]
#[case("x86_64", "1.37", true)]
#[case("aarch64", "1.34", true)]
fn what_is_not_pinned_comes_from_its_project(#[case] arch: &str, #[case] version: &str, #[case] expected: bool) {
    let options = ClusterOptions { kubernetes_version: Some(version.to_owned()), ..Default::default() };
    let tools = tools_on("linux", arch, &options);
    assert_eq!(matches!(tools.package(Tool::Etcd).unwrap().source, Source::EtcdProject), expected);
    for tool in [Tool::ApiServer, Tool::ControllerManager, Tool::Kubectl] {
        assert_eq!(matches!(tools.package(tool).unwrap().source, Source::KubernetesProject), expected);
    }
}

#[rstest]
#[case("macos", Tool::Kind, "`brew install kind`")]
#[case("macos", Tool::Helm, "`brew install helm`")]
#[case("macos", Tool::ApiServer, "use `--cluster kind`")]
#[case("linux", Tool::Bubblewrap, "package `bubblewrap`")]
#[tokio::test]
async fn a_program_with_no_download_comes_with_what_to_install(
    #[case] os: &str,
    #[case] tool: Tool,
    #[case] advice: &str,
) {
    let tools = tools_on(os, "aarch64", &ClusterOptions::default());
    assert!(tools.how_to_install(tool).unwrap().contains(advice));
    assert!(tools.path(tool).await.unwrap_err().to_string().contains(advice));
}

/// Serves these files on loopback, and 404 for any other.
fn mirror(files: Vec<(String, Vec<u8>)>) -> download::Site {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|it| !it.is_empty()).collect();
            let found = files.iter().find(|(path, _)| head[0] == format!("GET /{path} HTTP/1.1"));
            let (status, body) = found.map_or(("404 Not Found", &[][..]), |(_, body)| ("200 OK", body));
            write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
            stream.write_all(body).unwrap();
        }
    });
    site(&url)
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes))
}

#[rstest]
#[case::minor("1.37", &sha256(b"program"), Ok(()))]
#[case::release("1.37.3", &sha256(b"program"), Ok(()))]
#[case::tampered("1.37", &sha256(b"another"), Err("was discarded: its SHA-256 is"))]
#[case::login_page("1.37", "<html>", Err("holds no digest"))]
#[case::unknown_release("1.37.99", "", Err("no such release"))]
#[case::unknown_minor("1.99", "", Err("no such release"))]
#[case::marker_of_another_minor("1.38", "", Err("does not name a release"))]
fn kubernetes_for_arm_is_checked_against_its_published_digest(
    #[case] flag: &str,
    #[case] digest: &str,
    #[case] expected: Result<(), &str>,
) {
    let files = [
        ("stable-1.37.txt", "v1.37.3\n"),
        ("stable-1.38.txt", "v1.37.3\n"),
        ("v1.37.3/bin/linux/arm64/kubectl", "program"),
        ("v1.37.3/bin/linux/arm64/kubectl.sha256", digest),
    ];
    let (site, cache) = (mirror(files.map(|(path, text)| (path.into(), text.into())).into()), TempDir::new().unwrap());
    let options = ClusterOptions { kubernetes_version: Some(flag.to_owned()), ..Default::default() };
    let tools = Tools { cache: Ok(cache.path().to_owned()), ..tools_on("linux", "aarch64", &options) };
    let installed = tools.package(Tool::Kubectl).unwrap().install(&site, cache.path(), &Progress::default());
    match expected {
        Ok(()) => assert_eq!(fs::read(installed.unwrap().join("kubectl")).unwrap(), b"program"),
        Err(cause) => assert_matches!(installed, Err(error) if error.to_string().contains(cause)),
    }
    assert_eq!(tools.find(Tool::Kubectl).is_some(), expected.is_ok());
}

#[rstest]
#[case::listed("arm64", false, Ok(()))]
#[case::tampered("arm64", true, Err("was discarded"))]
#[case::not_listed("amd64", false, Err("has no digest for"))]
fn etcd_for_arm_is_checked_against_its_published_digest(
    #[case] listed: &str,
    #[case] is_tampered: bool,
    #[case] expected: Result<(), &str>,
) {
    let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    let mut header = tar::Header::new_gnu();
    header.set_size(7);
    tar.append_data(&mut header, "etcd-v3.0.0-linux-arm64/etcd", &b"program"[..]).unwrap();
    let mut archive = tar.into_inner().unwrap().finish().unwrap();
    let list = format!(
        "{}  etcd-v3.0.0-darwin-arm64.zip\n{}  etcd-v3.0.0-linux-{listed}.tar.gz\n",
        sha256(b""),
        sha256(&archive)
    );
    archive.extend(is_tampered.then_some(0));
    let site = mirror(vec![
        ("v3.0.0/SHA256SUMS".into(), list.into()),
        ("v3.0.0/etcd-v3.0.0-linux-arm64.tar.gz".into(), archive),
    ]);
    let (tools, cache) = (tools_on("linux", "aarch64", &ClusterOptions::default()), TempDir::new().unwrap());
    let package = Package { version: "3.0.0".to_owned(), ..tools.package(Tool::Etcd).unwrap() };
    let installed = package.install(&site, cache.path(), &Progress::default());
    match expected {
        Ok(()) => assert_eq!(fs::read(installed.unwrap().join("etcd")).unwrap(), b"program"),
        Err(cause) => assert_matches!(installed, Err(error) if error.to_string().contains(cause)),
    }
    assert_eq!(package.cached(cache.path()).unwrap().exists(), expected.is_ok());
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
#[case(Tool::Bubblewrap, "0.11.0", false, Some("installed"))]
#[case(Tool::Bubblewrap, "0.9.0", false, None)]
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
        bin_dir: with_bin_dir.then(|| root.path().join("given")),
        search_path: root.path().join("installed").into(),
        ..tools_on("macos", "aarch64", &ClusterOptions::default())
    };
    assert_eq!(tools.find(tool), expected.map(program_in));
}
