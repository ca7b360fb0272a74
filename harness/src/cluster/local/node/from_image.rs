//! What a container takes from its image: its command, its variables, its user and its working folder.

use std::path::Path;

use serde_json::Value;

use super::environment::{Variables, expand};
use super::isolation::Program;
use crate::image::{Defaults, Image, rootfs};
use crate::kube::object::Object;
use crate::{Context, Result};

/// What a container runtime sets if the image does not.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// `given` are the variables that a kubelet would pass. Only they are expanded, and they override the image's.
pub(super) fn program(image: &Image, pod: &Value, container: &Value, given: Variables) -> Result<Program> {
    let table = |name: &str| {
        let path = rootfs::resolve(&image.root, Path::new(name)).map(|path| image.root.join(path));
        path.and_then(std::fs::read_to_string).unwrap_or_default()
    };
    let written = image.defaults.user.as_deref().unwrap_or_default();
    let account = Account::of(written, pod, container, &table("/etc/passwd"), &table("/etc/group"))?;
    let command = command_line(&image.defaults, container, &given);
    command.first().context("neither the container nor its image names a command")?;
    let of_image = image.defaults.env.iter().flatten().filter_map(|entry| entry.split_once('='));
    let defaults = [("PATH", DEFAULT_PATH), ("HOME", &account.home)].into_iter().chain(of_image);
    let variables = defaults.map(|(name, value)| (name.to_owned(), value.to_owned())).chain(given).collect();
    let folder = container["workingDir"].as_str().or(image.defaults.working_dir.as_deref()).unwrap_or_default();
    let folder = rootfs::resolve(&image.root, Path::new(folder)).context("cannot find the working folder")?;
    let (folder, uid, gid) = (format!("/{}", folder.display()), account.uid.to_string(), account.gid.to_string());
    // A runtime makes the working folder if the image lacks it.
    let flags = ["--uid", &uid, "--gid", &gid, "--dir", &folder, "--chdir", &folder].map(String::from).into();
    Ok(Program { command, variables, flags })
}

/// A container's `command` replaces both the image's entrypoint and its arguments, and its `args` only the latter.
fn command_line(image: &Defaults, container: &Value, variables: &Variables) -> Vec<String> {
    let own = |field| Vec::from_iter(container.items(field).iter().map(|word| expand(word.text(""), variables)));
    let (entrypoint, cmd) = (image.entrypoint.clone().unwrap_or_default(), image.cmd.clone().unwrap_or_default());
    match (own("/command"), own("/args")) {
        (command, args) if !command.is_empty() => [command, args].concat(),
        (_, args) if !args.is_empty() => [entrypoint, args].concat(),
        _ => [entrypoint, cmd].concat(),
    }
}

#[derive(Debug, PartialEq)]
struct Account {
    uid: u64,
    gid: u64,
    home: String,
}

impl Account {
    /// `written` is the image's `USER`, which a security context overrides.
    fn of(written: &str, pod: &Value, container: &Value, passwd: &str, groups: &str) -> Result<Self> {
        let context = |key| container["securityContext"][key].as_u64().or(pod["spec"]["securityContext"][key].as_u64());
        let written = context("runAsUser").map_or(written.to_owned(), |uid| uid.to_string());
        let (user, group) = written.split_once(':').unwrap_or((&written, ""));
        let user = if user.is_empty() { "0" } else { user };
        let id = |name: &str, table| name.parse().ok().or_else(|| field(table, name, 2)?.parse().ok());
        let uid = id(user, passwd).context(format_args!("the image's /etc/passwd has no user {user:?}"))?;
        let gid = match context("runAsGroup") {
            Some(gid) => gid,
            None if group.is_empty() => field(passwd, user, 3).and_then(|gid| gid.parse().ok()).unwrap_or_default(),
            None => id(group, groups).context(format_args!("the image's /etc/group has no group {group:?}"))?,
        };
        Ok(Self { uid, gid, home: field(passwd, user, 5).unwrap_or("/").to_owned() })
    }
}

/// A field of the line of `/etc/passwd` or `/etc/group` that has this name or this id.
fn field<'t>(table: &'t str, name_or_id: &str, index: usize) -> Option<&'t str> {
    let is_it = |line: &&str| [0, 2].iter().any(|at| line.split(':').nth(*at) == Some(name_or_id));
    table.lines().find(is_it)?.split(':').nth(index)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case(json!({}), "/start $(NS) serve")]
    #[case(json!({"args": ["--in=$(NS)"]}), "/start $(NS) --in=system")]
    #[case(json!({"command": ["sh"]}), "sh")]
    #[case(json!({"command": ["sh"], "args": ["-c"]}), "sh -c")]
    fn the_container_overrides_the_images_command(#[case] container: Value, #[case] expected: &str) {
        let image = serde_json::from_value(json!({"Entrypoint": ["/start", "$(NS)"], "Cmd": ["serve"]})).unwrap();
        let variables = Variables::from([("NS".to_owned(), "system".to_owned())]);
        assert_eq!(command_line(&image, &container, &variables).join(" "), expected);
    }

    #[rstest]
    #[case("", json!({}), Some((0, 0, "/root")))]
    #[case("app", json!({}), Some((1000, 100, "/home/app")))]
    #[case("1000:staff", json!({}), Some((1000, 50, "/home/app")))]
    #[case("65532:65532", json!({}), Some((65532, 65532, "/")))]
    #[case("app:staff", json!({"runAsUser": 7}), Some((7, 0, "/")))]
    #[case("app", json!({"runAsGroup": 7}), Some((1000, 7, "/home/app")))]
    #[case("absent", json!({}), None)]
    fn the_user_is_found_as_a_runtime_would(
        #[case] written: &str,
        #[case] context: Value,
        #[case] expected: Option<(u64, u64, &str)>,
    ) {
        let passwd = "root:x:0:0::/root:/bin/sh\napp:x:1000:100::/home/app:/bin/sh\n";
        let pod = json!({"spec": {"securityContext": context}});
        let account = Account::of(written, &pod, &Value::Null, passwd, "staff:x:50:\n").ok();
        assert_eq!(account, expected.map(|(uid, gid, home)| Account { uid, gid, home: home.to_owned() }));
    }
}
