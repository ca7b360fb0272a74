//! Makes a desk a git repository.

use std::process::Command;

use super::{Desk, Ran};

impl Desk {
    /// Runs git without the settings of whoever runs the test, and returns its output.
    #[track_caller]
    pub fn git(&self, line: &str) -> String {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]).args(shlex::split(line).unwrap());
        git.current_dir(self.0.path()).env("GIT_CONFIG_GLOBAL", "/dev/null");
        ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"].iter().for_each(|name| _ = git.env_remove(name));
        Ran::of(&mut git).exits(0).out.trim().to_owned()
    }

    /// Commits every file, and a change of its own, under these tags.
    pub fn release(&self, tags: &str) {
        self.write("NEWS", tags);
        for line in ["init --quiet", "add --all", "commit --quiet --message release"] {
            self.git(line);
        }
        tags.split_whitespace().for_each(|tag| _ = self.git(&format!("tag {tag}")));
    }
}
