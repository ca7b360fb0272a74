use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rstest::rstest;
use serde_json::json;
use tar::EntryType;
use tempfile::TempDir;

use super::store::digest_of;
use super::*;
use crate::progress::Update;

/// Each entry is `folder/`, `file=content`, `link->target`, `hard=>original`, or the name of an empty file.
fn layer(entries: &str) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for entry in entries.split_whitespace() {
        let (kind, path, link, content) = match (entry.split_once("->"), entry.split_once("=>"), entry.split_once('='))
        {
            (Some((path, target)), ..) => (EntryType::Symlink, path, target, ""),
            (_, Some((path, original)), _) => (EntryType::Link, path, original, ""),
            (.., Some((path, content))) => (EntryType::Regular, path, "", content),
            _ => (if entry.ends_with('/') { EntryType::Directory } else { EntryType::Regular }, entry, "", ""),
        };
        // The crate's own setters refuse the paths that some tests need.
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.as_old_mut().linkname[..link.len()].copy_from_slice(link.as_bytes());
        header.set_entry_type(kind);
        header.set_mode(0o4555);
        header.set_size(content.len() as u64);
        header.set_cksum();
        tar.append(&header, content.as_bytes()).unwrap();
    }
    tar.into_inner().unwrap()
}

/// The files and links below `root`, as [`layer`] writes them.
fn listing(root: &Path) -> String {
    let walk = ignore::WalkBuilder::new(root).standard_filters(false).sort_by_file_name(Ord::cmp).build();
    let describe = |path: &Path| {
        let name = path.strip_prefix(root).unwrap().display();
        let link = path.read_link().map(|target| format!("{name}->{}", target.display()));
        link.or_else(|_| fs::read_to_string(path).map(|content| format!("{name}={content}"))).ok()
    };
    Vec::from_iter(walk.filter_map(|entry| describe(entry.unwrap().path()))).join(" ")
}

#[rstest]
#[case::a_later_layer_wins(&["a=1 d/ d/b=2", "a=3 d/ d/c=4"], "a=3 d/b=2 d/c=4")]
#[case::a_whiteout(&["a=1 d/b=2 e=3", ".wh.a .wh.d"], "e=3")]
#[case::a_whiteout_spares_its_own_layer(&["a=1", "a=2 .wh.a"], "a=2")]
#[case::an_opaque_folder(&["d/a=1 d/e/b=2 f=3", "d/e/c=4 d/.wh..wh..opq d/g=5"], "d/e/c=4 d/g=5 f=3")]
#[case::kinds_change(&["a/b=1 c=2 d->c", "a=3 c/ c/e=4 d=5"], "a=3 c/e=4 d=5")]
#[case::a_hard_link_keeps_its_content(&["a=1 b=>a", "a=2"], "a=2 b=1")]
#[case::links_lead_into_the_image(&["bin->/usr/bin up->../../..", "bin/a=1 up/b=2"], "b=2 bin->/usr/bin up->../../.. usr/bin/a=1")]
#[case::an_absolute_path(&["/etc/a=1 ./b=2 ./"], "b=2 etc/a=1")]
fn layers_lie_over_each_other(#[case] layers: &[&str], #[case] expected: &str) {
    let root = TempDir::new().unwrap();
    layers.iter().for_each(|entries| rootfs::apply_layer(&layer(entries)[..], root.path()).unwrap());
    assert_eq!(listing(root.path()), expected);
}

#[rstest]
#[case("../outside/kept=changed", true)]
#[case("../outside/.wh.kept", true)]
#[case(".wh...", true)]
#[case("copy=>../outside/kept", true)]
#[case("link->OUTSIDE copy=>link/kept", true)]
#[case("a->b b->a a/c=1", true)]
#[case("link->OUTSIDE link/kept=changed link/new=1", false)]
#[case("link->../outside link/.wh.kept link/.wh..wh..opq", false)]
#[case("link->OUTSIDE/kept link=changed", false)]
#[case("link->OUTSIDE link/", false)]
fn a_layer_cannot_write_outside_its_folder(#[case] entries: &str, #[case] is_refused: bool) {
    let dir = TempDir::new_in("/tmp").unwrap();
    let (root, outside) = (dir.path().join("root"), dir.path().join("outside"));
    [&root, &outside].iter().for_each(|folder| fs::create_dir(folder).unwrap());
    fs::write(outside.join("kept"), "as it was").unwrap();
    let applied = rootfs::apply_layer(&layer(&entries.replace("OUTSIDE", outside.to_str().unwrap()))[..], &root);
    assert_eq!((applied.is_err(), listing(&outside).as_str()), (is_refused, "kept=as it was"));
}

#[test]
fn files_are_the_users_to_change_and_none_is_setuid() {
    let root = TempDir::new().unwrap();
    rootfs::apply_layer(&layer("d/ d/a=1")[..], root.path()).unwrap();
    let mode = |path| root.path().join(path).metadata().unwrap().permissions().mode() & 0o7777;
    assert_eq!([mode("d"), mode("d/a")], [0o755, 0o755]);
}

#[test]
fn the_size_limit_counts_what_is_decompressed() {
    let (root, tar) = (TempDir::new().unwrap(), layer(&format!("a={}", "0".repeat(100_000))));
    let packed = zstd::encode_all(&tar[..], 0).unwrap();
    let error = store::apply(&packed[..], &digest_of(&tar), root.path(), &mut 50_000).unwrap_err();
    assert!(error.to_string().contains("larger than the limit"), "{error}");
}

#[rstest]
#[case("busybox", Some("docker.io/library/busybox:latest"))]
#[case("oci://localhost:5000/a/b:v1", Some("localhost:5000/a/b:v1"))]
#[case("Upper/Case", None)]
#[case("a:b:c", None)]
#[case("a@sha256:short", None)]
#[case("", None)]
fn names_are_read_as_a_kubelet_reads_them(#[case] name: &str, #[case] whole: Option<&str>) {
    match parse(name) {
        Ok(reference) => assert_eq!(Some(&*reference.whole()), whole),
        Err(error) => assert!(whole.is_none() && error.to_string().contains("is not the name of an image")),
    }
}

#[test]
fn a_mirror_serves_its_registry_or_every_remote_one() {
    let mirrors = Mirrors::parse("all.example, docker.io=http://127.0.0.1:5000").unwrap();
    let of = |registry| mirrors.of(registry).map(ToString::to_string);
    assert_eq!(of("docker.io").as_deref(), Some("http://127.0.0.1:5000/"));
    assert_eq!((of("other.example").as_deref(), of("localhost:5000")), (Some("https://all.example/"), None));
    let first = ("_default/hosts.toml".to_owned(), "server = \"https://all.example/\"\n".to_owned());
    assert_eq!(mirrors.for_containerd().next(), Some(first));
    assert!(mirrors.for_k3s().contains(r#""*":{"endpoint":["https://all.example/"]}"#));
}

#[rstest]
fn a_bad_mirror_is_refused_and_not_quoted(
    #[values("http://m.example", "https://me:hunter2@m.example", "https://m.example/v2", "..=m.example")] text: &str,
) {
    assert!(!Mirrors::parse(text).unwrap_err().to_string().contains("m.example"));
}

/// The blobs of an image with a gzip and a zstd layer, by digest. `index` lists it for each of `architectures`.
struct Built {
    blobs: BTreeMap<String, Vec<u8>>,
    index: Value,
    last_layer: String,
}

fn own_architecture() -> String {
    manifest::own_platform().replace("linux/", "")
}

fn build(architectures: &[&str]) -> Built {
    let mut blobs = BTreeMap::new();
    let mut add = |media_type: &str, bytes: Vec<u8>| {
        let descriptor = json!({"mediaType": media_type, "digest": digest_of(&bytes), "size": bytes.len()});
        blobs.insert(digest_of(&bytes), bytes);
        descriptor
    };
    let tars = [layer("a=1 b=2"), layer(".wh.a c=3")];
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&tars[0]).unwrap();
    let layers = [
        add("application/vnd.oci.image.layer.v1.tar+gzip", gzip.finish().unwrap()),
        add("application/vnd.oci.image.layer.v1.tar+zstd", zstd::encode_all(&tars[1][..], 0).unwrap()),
    ];
    let manifests = Vec::from_iter(architectures.iter().map(|architecture| {
        let configuration = json!({"os": "linux", "architecture": architecture, "config": {"Cmd": [architecture]},
            "rootfs": {"diff_ids": tars.each_ref().map(|tar| digest_of(tar))}});
        let configuration = add("application/vnd.oci.image.config.v1+json", configuration.to_string().into());
        let manifest = json!({"schemaVersion": 2, "config": configuration, "layers": layers});
        let mut entry = add("application/vnd.oci.image.manifest.v1+json", manifest.to_string().into());
        entry["platform"] = json!({"os": "linux", "architecture": architecture});
        entry
    }));
    let index = json!({"schemaVersion": 2, "manifests": manifests});
    add("", index.to_string().into());
    Built { blobs, index, last_layer: layers[1].text("/digest").to_owned() }
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    CutsTheLayer,
    ChangesTheLayer,
    WantsALogin,
}

/// Serves `built` as `app:v1` on loopback, and returns that name.
fn serve(built: Built, fault: Fault) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let path = Vec::from_iter(head)[0].split([' ', '?']).nth(1).unwrap().to_owned();
            let (status, mut body) = match path.rsplit('/').next().unwrap() {
                _ if fault == Fault::WantsALogin => (401, Vec::new()),
                "" => (200, Vec::new()),
                "v1" => (200, built.index.to_string().into()),
                digest => built.blobs.get(digest).map_or((404, Vec::new()), |blob| (200, blob.clone())),
            };
            let head = format!("HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
            match fault {
                Fault::CutsTheLayer if path.ends_with(&built.last_layer) => body.truncate(10),
                Fault::ChangesTheLayer if path.ends_with(&built.last_layer) => body[10] ^= 1,
                _ => {}
            }
            let _ = stream.write_all(&[head.into_bytes(), body].concat());
        }
    });
    format!("{host}/app:v1")
}

fn images_in(cache: &TempDir) -> Images {
    Images::new(Ok(cache.path().to_owned()), Mirrors::default(), Progress::default())
}

#[tokio::test]
async fn an_image_is_pulled_for_this_machine_and_then_comes_from_the_cache() {
    let (cache, built) = (TempDir::new().unwrap(), build(&["s390x", &own_architecture()]));
    let digest = digest_of(built.index.to_string().as_bytes());
    let (name, updates) = (serve(built, Fault::None), Arc::new(Mutex::new(Vec::new())));
    let seen = updates.clone();
    let images = Images { progress: Progress::new(move |update| seen.lock().push(update)), ..images_in(&cache) };
    let image = images.of_container(&json!({"image": name})).await.unwrap();
    assert_eq!((listing(&image.root).as_str(), &image.defaults.cmd), ("b=2 c=3", &Some(vec![own_architecture()])));
    assert_eq!(images.digests(), [(name, digest.clone())]);
    assert!(matches!(updates.lock().last(), Some(Update::Download { done, total, .. }) if done == total));

    let with_no_registry = images_in(&cache).pull(&format!("127.0.0.1:9/app@{digest}")).await.unwrap();
    assert_eq!(with_no_registry.root, image.root);
}

#[tokio::test]
async fn a_mirror_is_asked_in_place_of_the_registry() {
    let (cache, name) = (TempDir::new().unwrap(), serve(build(&[&own_architecture()]), Fault::None));
    let mirrors = Mirrors::parse(&format!("127.0.0.1:9=http://{}", name.replace("/app:v1", ""))).unwrap();
    let image = Images { mirrors, ..images_in(&cache) }.pull("127.0.0.1:9/app:v1").await.unwrap();
    assert_eq!(listing(&image.root), "b=2 c=3");
}

#[rstest]
#[case(Fault::CutsTheLayer, &["OWN"], "app:v1", "was discarded: after")]
#[case(Fault::ChangesTheLayer, &["OWN"], "app:v1", "was discarded: after")]
#[case(Fault::WantsALogin, &["OWN"], "app:v1", "run `docker login 127.0.0.1:")]
#[case(Fault::None, &["OWN"], "app:v2", "has no such image")]
#[case(Fault::None, &["s390x", "ppc64le"], "app:v1", "built for linux/s390x, linux/ppc64le, and this machine needs")]
#[case(Fault::None, &["s390x"], "app:v1", "built for linux/s390x, and this machine needs")]
#[tokio::test]
async fn a_failure_is_explained_and_leaves_the_cache_sound(
    #[case] fault: Fault,
    #[case] architectures: &[&str],
    #[case] tag: &str,
    #[case] cause: &str,
) {
    let (cache, own) = (TempDir::new().unwrap(), own_architecture());
    let architectures = Vec::from_iter(architectures.iter().map(|it| if *it == "OWN" { &own } else { *it }));
    let name = serve(build(&architectures), fault).replace("app:v1", tag);
    let error = images_in(&cache).of_container(&json!({"image": name})).await.unwrap_err().to_string();
    assert!(error.starts_with(&format!("cannot get the image {name}: ")) && error.contains(cause), "{error}");
    assert!(!listing(cache.path()).contains(".partial"));
    let image = images_in(&cache).pull(&serve(build(&[&own]), Fault::None)).await.unwrap();
    assert_eq!(listing(&image.root), "b=2 c=3");
}

#[tokio::test]
async fn a_failure_is_remembered_for_the_run() {
    let (cache, listener) = (TempDir::new().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (images, address) = (images_in(&cache), listener.local_addr().unwrap());
    drop(listener);
    let first = images.pull(&format!("{address}/app")).await.unwrap_err().to_string();
    assert!(first.contains(&format!("cannot reach {address}: Connection refused")), "{first}");
    let _silent = TcpListener::bind(address).unwrap();
    assert_eq!(images.pull(&format!("{address}/app:latest")).now_or_never().unwrap().unwrap_err().to_string(), first);
}

fn layout(mut built: Built, name: &str) -> TempDir {
    let dir = TempDir::new().unwrap();
    fs::create_dir_all(dir.path().join("blobs/sha256")).unwrap();
    for (digest, bytes) in &built.blobs {
        fs::write(dir.path().join("blobs").join(digest.replace(':', "/")), bytes).unwrap();
    }
    built.index["manifests"][0]["annotations"] = json!({"org.opencontainers.image.ref.name": name});
    fs::write(dir.path().join("index.json"), built.index.to_string()).unwrap();
    dir
}

#[rstest]
#[tokio::test]
async fn a_saved_image_stands_in_for_its_name(#[values(false, true)] as_docker_saves_it: bool) {
    let (cache, dir) = (TempDir::new().unwrap(), layout(build(&[&own_architecture()]), "127.0.0.1:9/app:dev"));
    let mut saved = archive::read(dir.path()).unwrap();
    if as_docker_saves_it {
        saved[0].write_archive(&dir.path().join("saved.tar")).unwrap();
        saved = archive::read(&dir.path().join("saved.tar")).unwrap();
    }
    let (images, container) = (images_in(&cache), json!({"image": "127.0.0.1:9/app:dev", "imagePullPolicy": "Never"}));
    assert!(images.of_container(&container).await.unwrap_err().to_string().contains("list it under `operator.images`"));
    images.declare(&[], &saved).unwrap();
    let image = images.of_container(&container).await.unwrap();
    assert_eq!((listing(&image.root), &image.digest), ("b=2 c=3".to_owned(), &saved[0].digest()));
}

#[test]
fn a_saved_layer_that_was_changed_is_refused() {
    let (cache, built) = (TempDir::new().unwrap(), build(&[&own_architecture()]));
    let blob = built.last_layer.replace(':', "/");
    let dir = layout(built, "dev");
    fs::write(dir.path().join("blobs").join(blob), layer("c=other")).unwrap();
    let saved = archive::read(dir.path()).unwrap().remove(0);
    assert!(saved.names.is_empty());
    let store = Store { dir: cache.path().to_owned(), title: String::new(), progress: Progress::default() };
    assert!(saved.unpack(&store).unwrap_err().to_string().contains("has the digest"));
    assert!(store.unpacked(&saved.digest()).is_none());
}

#[rstest]
#[case(b"not an archive".to_vec(), "not a whole tar archive")]
#[case(layer("a=1"), "neither the index.json")]
fn another_file_is_refused(#[case] content: Vec<u8>, #[case] cause: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    assert!(archive::read(file.path()).err().unwrap().to_string().contains(cause));
}
