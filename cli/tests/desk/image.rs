//! Makes an image of the reference operator from this machine's files, with no container engine.

use std::path::PathBuf;
use std::process::Command;

use orphanproof_fixtures::{IMAGE, Project};
use serde_json::json;

use super::{Desk, PROGRAM, Ran};

/// Writes `image.tar` as `docker save` would. Its image has the program and bash, with their libraries.
const BUILD: &str = r#"
mkdir -p image/root/{bin,srv,var}
cd image
ln -s /run root/var/run
cp "$PROGRAM" root/bin/operator
cp /bin/bash /bin/sleep root/bin
ldd root/bin/* | grep -o '[[:space:]]/[^ ]*' | sort -u | xargs cp --parents -t root
tar -cf layer.tar -C root .
echo "${CONFIGURATION/DIGEST/$(sha256sum <layer.tar | cut -c-64)}" >config.json
echo "$MANIFEST" >manifest.json
tar -cf ../image.tar layer.tar config.json manifest.json
rm -r ../image
"#;

impl Desk {
    /// With controllers that have no `run`, and their image in an archive.
    pub fn with_image(project: Project) -> Self {
        let desk = Self::with(project);
        let config = desk.read("orphanproof.yaml").replace(IMAGE, "image.tar");
        let lines = config.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("run: "));
        desk.write("orphanproof.yaml", String::from_iter(lines));
        let configuration = json!({
            "os": "linux",
            "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
            "config": {"Entrypoint": ["operator"], "Env": ["PATH=/bin", "FROM=image"], "User": "1234", "WorkingDir": "/srv"},
            "rootfs": {"diff_ids": ["sha256:DIGEST"]},
        });
        let manifest = json!([{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]);
        let mut build = Command::new("bash");
        build.args(["-ec", BUILD]).current_dir(desk.0.path()).env("PROGRAM", PROGRAM);
        Ran::of(build.env("CONFIGURATION", configuration.to_string()).env("MANIFEST", manifest.to_string())).exits(0);
        desk.make_own_cache();
        desk
    }

    /// Each build gives another image, so those go with the desk. The downloaded programs are still the user's.
    fn make_own_cache(&self) {
        let variable = |name| std::env::var_os(name).map(PathBuf::from);
        let usual = variable("XDG_CACHE_HOME").unwrap_or(std::env::home_dir().unwrap().join(".cache"));
        let users = variable("ORPHANPROOF_CACHE").unwrap_or(usual.join("orphanproof"));
        let platform = if cfg!(target_arch = "aarch64") { "linux-aarch64" } else { "linux-64" };
        [users.join(platform), self.path("cache")].iter().for_each(|dir| std::fs::create_dir_all(dir).unwrap());
        std::os::unix::fs::symlink(users.join(platform), self.path("cache").join(platform)).unwrap();
    }
}
