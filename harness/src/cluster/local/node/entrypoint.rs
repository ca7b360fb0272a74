//! An `entrypoint`: a program of this machine, which stands in for that of a container's image.

use std::path::{Path, PathBuf};

use nix::unistd::{Uid, User};
use serde_json::Value;

use super::environment::{Variables, expand};
use super::isolation::Program;
use crate::cluster::ControllerProcess;
use crate::cluster::local::sandbox::installation::Installation;
use crate::cluster::local::sandbox::mounts::Mounts;
use crate::kube::object::Object;
use crate::os::process::program_in;

/// This machine's files, less those that are the user's own business.
pub(super) fn machine() -> Mounts {
    let mut mounts = Mounts::new();
    // The machine's /run has the sockets of its daemons, and its temporary folder the cluster's credentials.
    let temporary = ["/run", "/tmp", "/var/tmp"].map(PathBuf::from).into_iter().chain([std::env::temp_dir()]);
    // Java and OpenSSH take the home from the user's account, whatever `HOME` says.
    let account = User::from_uid(Uid::current()).ok().flatten().map(|user| user.dir);
    temporary.chain(std::env::home_dir()).chain(account).for_each(|folder| mounts.hide(&folder));
    mounts
}

/// Also shows in `mounts` what the program needs of the hidden folders. `project` is the configuration's folder.
pub(super) fn program(
    process: &ControllerProcess,
    container: &Value,
    variables: Variables,
    project: &Path,
    mounts: &mut Mounts,
) -> Program {
    // Only what the user names is kept in sight. The container's own paths are places in its image.
    let own = Vec::from_iter(process.command.iter().map(|word| expand(word, &variables)));
    let mut installation = Installation::of(&own, project, variables.get("PATH").map_or("", String::as_str));
    let named = process.env.keys().chain(&process.pass_env).filter_map(|name| variables.get(name).cloned());
    named.chain(std::env::var("LD_LIBRARY_PATH")).for_each(|value| installation.add_value(&value));
    installation.paths.iter().for_each(|path| mounts.keep(path));
    if let Some(home) = std::env::home_dir() {
        installation.below_home.iter().for_each(|path| mounts.overlay(&home.join(path)));
    }
    mounts.overlay(project);

    let mut command = command_line(&process.command, container, &variables);
    if working_folder(container).is_some() {
        let files = command.iter_mut().take(process.command.len()).filter(|word| project.join(&**word).is_file());
        files.for_each(|word| *word = project.join(&*word).display().to_string());
    }
    if let Some(program) = command.first_mut() {
        *program = program_in(project, program).display().to_string();
    }
    let folder = working_folder(container).unwrap_or(project).display().to_string();
    Program { command, variables, flags: vec!["--chdir".to_owned(), folder] }
}

/// The container's `workingDir`, if a volume is mounted there. Any other is a place in its image, for which the project stands.
fn working_folder(container: &Value) -> Option<&Path> {
    let folder = Path::new(container["workingDir"].as_str()?);
    container.items("/volumeMounts").iter().any(|mount| folder == Path::new(mount.text("/mountPath"))).then_some(folder)
}

/// The `entrypoint` in place of the image's program, and then the container's own arguments.
fn command_line(entrypoint: &[String], container: &Value, variables: &Variables) -> Vec<String> {
    let own = container.items("/command").iter().skip(1).chain(container.items("/args"));
    let own = own.map(|word| with_absolute_path(expand(word.text(""), variables), container));
    entrypoint.iter().map(|word| expand(word, variables)).chain(own).collect()
}

/// The process starts in the project, so an argument that names a mount from the container's folder must name it in full.
fn with_absolute_path(argument: String, container: &Value) -> String {
    let (flag, value) = argument.split_at(argument.find('=').map_or(0, |at| at + 1));
    let folder = Path::new("/").join(container.text("/workingDir"));
    let path: PathBuf = folder.join(value).components().collect();
    let mut mounts = container.items("/volumeMounts").iter().map(|mount| mount.text("/mountPath"));
    let is_mounted = mounts.any(|mount| path.starts_with(mount) && !folder.starts_with(mount));
    // A plain word is a subcommand or a setting, even if a volume has that name.
    if is_mounted && value.contains(['.', '/']) && !value.starts_with(['/', '-']) && !value.contains(':') {
        format!("{flag}{}", path.display())
    } else {
        argument
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[rstest::rstest]
    #[case(json!({"args": ["--in=$(NS)"]}), "python main.py --in=system")]
    #[case(json!({"command": ["/manager", "serve"], "args": ["-v"]}), "python main.py serve -v")]
    #[case(json!({"args": ["--config=a.yaml", "b.yaml", "data"], "volumeMounts": [{"mountPath": "/a.yaml"}, {"mountPath": "/data"}]}), "python main.py --config=/a.yaml b.yaml data")]
    #[case(json!({}), "python main.py")]
    fn only_the_program_is_replaced(#[case] container: Value, #[case] expected: &str) {
        let variables = Variables::from([("NS".to_owned(), "system".to_owned())]);
        assert_eq!(command_line(&["python", "main.py"].map(String::from), &container, &variables).join(" "), expected);
    }
}
