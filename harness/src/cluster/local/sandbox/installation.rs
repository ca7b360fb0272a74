//! The files that a controller's program needs, which it gets although its home is empty.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

/// What a program uses of the folder above its `bin`. The rest may be a tool's logins, as in `~/.cargo` and `~/.local`.
const LIBRARIES: [&str; 3] = ["lib", "lib64", "libexec"];
/// A folder with one of these holds one installation and nothing else: a virtual environment, conda's, a JDK or Go.
const MARKERS: [&str; 4] = ["pyvenv.cfg", "conda-meta", "lib/jvm.cfg", "pkg/tool"];
/// The packages and compilers that a program looks for below `$HOME`, wherever it is installed.
const BELOW_HOME: [(&str, &[&str]); 3] = [
    ("cargo", &[".rustup", ".cargo/config.toml", ".cargo/git", ".cargo/registry"]),
    ("go", &["go/pkg", ".cache/go-build"]),
    ("python", &[".local/lib"]),
];
/// Linux reads no more of a `#!` line.
const LONGEST_SHEBANG: u64 = 256;

pub(crate) struct Installation<'a> {
    project: &'a Path,
    search_path: &'a str,
    /// Files and folders, some of which may not exist.
    pub paths: BTreeSet<PathBuf>,
    /// More of them, relative to the home. The program may write to these.
    pub below_home: BTreeSet<&'static str>,
    programs: BTreeSet<PathBuf>,
}

impl<'a> Installation<'a> {
    /// What `command` needs when it starts in `project`, with `search_path` as its `PATH`.
    pub fn of(command: &[String], project: &'a Path, search_path: &'a str) -> Self {
        let (paths, below_home, programs) = Default::default();
        let mut found = Self { project, search_path, paths, below_home, programs };
        // A wrapper script may start any program on `PATH`.
        std::env::split_paths(search_path).for_each(|folder| found.add_program_folder(&project.join(folder)));
        for word in command.iter().flat_map(|argument| words(argument)) {
            found.add_word(word);
            // A script imports the files beside it. A hidden folder holds settings and logins instead.
            let file = project.join(word).canonicalize().ok().filter(|path| path.is_file());
            let folder = file.as_deref().and_then(Path::parent).filter(|it| !it.to_string_lossy().contains("/."));
            found.paths.extend(folder.map(Path::to_owned));
        }
        found
    }

    /// Adds the files and programs that the value of a variable names.
    pub fn add_value(&mut self, value: &str) {
        words(value).for_each(|word| self.add_word(word));
    }

    fn add_word(&mut self, word: &str) {
        // Java's class path names the jars of a folder as `lib/*`.
        self.paths.insert(self.project.join(word.strip_suffix("/*").unwrap_or(word)));
        if let Ok(program) = which::which_in(word, Some(self.search_path), self.project) {
            self.add_program(program);
        }
    }

    fn add_program(&mut self, program: PathBuf) {
        let (Some(folder), Some(name)) = (program.parent(), program.file_name()) else { return };
        if !self.programs.insert(program.clone()) {
            return;
        }
        let name = name.to_string_lossy();
        let tools = BELOW_HOME.iter().filter(|(tool, _)| *tool == name.trim_end_matches(|c: char| !c.is_alphabetic()));
        self.below_home.extend(tools.flat_map(|(_, paths)| *paths));
        if folder.ends_with("bin") {
            self.add_program_folder(folder);
        }
        match program.read_link() {
            Ok(target) => self.add_program(folder.join(target)),
            Err(_) => self.add_value(&shebang(&program).unwrap_or_default()),
        }
        self.paths.insert(program);
    }

    fn add_program_folder(&mut self, folder: &Path) {
        let is_new = self.paths.insert(folder.to_owned());
        let Some(prefix) = folder.parent().filter(|_| is_new) else { return };
        self.paths.extend(LIBRARIES.map(|name| prefix.join(name)));
        // A version manager such as pyenv keeps its versions beside its shims.
        if folder.ends_with("shims") || MARKERS.iter().any(|marker| prefix.join(marker).exists()) {
            self.paths.insert(prefix.to_owned());
        }
        let settings = fs::read_to_string(prefix.join("pyvenv.cfg")).unwrap_or_default();
        if let Some(base) = settings.lines().find_map(|line| line.strip_prefix("home = ")) {
            self.add_program_folder(Path::new(base));
        }
    }
}

/// A text, and each part of it that may be a path, as in `--config=a`, `a:b` and a shell's command.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let parts = text.split(|c: char| c.is_whitespace() || "=:;'\"".contains(c));
    parts.chain(text.split(['=', ':'])).filter(|word| !word.is_empty())
}

/// The interpreter of a script, with its arguments.
fn shebang(program: &Path) -> Option<String> {
    let line = BufReader::new(File::open(program).ok()?.take(LONGEST_SHEBANG)).lines().next()?.ok()?;
    line.strip_prefix("#!").map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use rstest::rstest;

    use super::*;

    /// Files with their text, or after `>` their target. `~` is the home.
    const HOME: [(&str, &str); 19] = [
        (".aws/config", ""),
        (".aws/credentials", ""),
        (".cargo/bin/cargo", ""),
        (".cargo/credentials.toml", ""),
        (".cargo/registry/crate", ""),
        (".local/bin/kopf", ">../share/pipx/kopf/bin/kopf"),
        (".local/share/keyrings/login", ""),
        (".local/share/pipx/kopf/bin/kopf", "#!~/.local/share/pipx/kopf/bin/run -E"),
        (".local/share/pipx/kopf/bin/run", ""),
        (".local/share/pipx/kopf/pyvenv.cfg", "home = ~/.pyenv/versions/3/bin"),
        (".nvm/v20/bin/node", ""),
        (".nvm/v20/lib/module", ""),
        (".pyenv/shims/pip", ""),
        (".pyenv/versions/2/bin/python", ""),
        (".pyenv/versions/3/lib/os.py", ""),
        ("src/operator/e2e/orphanproof.yaml", ""),
        ("src/operator/lib/handlers.py", ""),
        ("src/operator/lib/main.py", ""),
        ("src/other/notes", ""),
    ];

    #[rstest]
    #[case::nothing("manager", "", "")]
    #[case::nvm("sh", "~/.nvm/v20/bin", "node module")]
    #[case::pyenv("pip", "~/.pyenv/shims", "pip python os.py")]
    #[case::pipx("kopf", "~/.local/bin", "kopf kopf run pyvenv.cfg os.py")]
    #[case::cargo("exec cargo run", "~/.cargo/bin", "cargo crate")]
    #[case::script("../lib/main.py", "", "handlers.py main.py")]
    #[case::class_path("classes:../lib/*", "", "handlers.py main.py")]
    #[case::settings("--config=~/.aws/config", "", "config")]
    fn a_program_gets_its_installation_and_no_login(#[case] command: &str, #[case] path: &str, #[case] files: &str) {
        let dir = tempfile::Builder::new().prefix("home").tempdir().unwrap();
        let home = dir.path().canonicalize().unwrap();
        let expand = |text: &str| text.replace('~', home.to_str().unwrap());
        for (name, text) in HOME {
            let file = home.join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            match text.strip_prefix('>') {
                Some(target) => symlink(target, file).unwrap(),
                None => fs::write(&file, expand(text))
                    .and_then(|()| fs::set_permissions(file, fs::Permissions::from_mode(0o755)))
                    .unwrap(),
            }
        }
        let (project, path) = (home.join("src/operator/e2e"), expand(if path.is_empty() { "/none" } else { path }));
        let found = Installation::of(&[expand(command)], &project, &path);
        let given = found.paths.iter().cloned().chain(found.below_home.iter().map(|path| home.join(path)));
        let given = Vec::from_iter(given.filter_map(|path| path.canonicalize().ok()));
        let seen = HOME.iter().filter(|(name, _)| given.iter().any(|path| home.join(name).starts_with(path)));
        assert_eq!(Vec::from_iter(seen.map(|(name, _)| name.rsplit('/').next().unwrap())).join(" "), files);
    }
}
