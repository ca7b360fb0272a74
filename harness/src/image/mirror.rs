//! The registries that the user has replaced with mirrors.

use std::collections::BTreeMap;
use std::net::IpAddr;

use http::Uri;
use serde_json::{Map, json};

use crate::{Error, Result};

const VARIABLE: &str = "ORPHANPROOF_REGISTRY_MIRROR";
/// Stands for each registry that has no mirror of its own.
const EVERY_REGISTRY: &str = "*";

/// The URL of a mirror, by the name of its registry.
#[derive(Clone, Debug, Default)]
pub(crate) struct Mirrors(pub BTreeMap<String, Uri>);

impl Mirrors {
    pub fn from_environment() -> Result<Self> {
        Self::parse(&std::env::var(VARIABLE).unwrap_or_default())
    }

    /// Reads `URL` or `REGISTRY=URL`, with commas between them.
    pub fn parse(text: &str) -> Result<Self> {
        let entry = |entry: &str| {
            let (registry, url) = entry.split_once('=').unwrap_or((EVERY_REGISTRY, entry));
            let url: Uri = if url.contains("://") { url.parse() } else { format!("https://{url}").parse() }.ok()?;
            let host = url.authority()?.as_str();
            let is_safe = url.scheme_str()? == "https" || (url.scheme_str()? == "http" && is_loopback(host));
            let is_a_name =
                registry == EVERY_REGISTRY || registry.starts_with(char::is_alphanumeric) && !registry.contains('/');
            (is_safe && is_a_name && url.path() == "/" && !host.contains('@')).then(|| (registry.to_owned(), url))
        };
        let entries = text.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        // The value is not quoted, since a URL may hold a password.
        entries.map(entry).collect::<Option<_>>().map(Self).ok_or_else(|| {
            Error::Input(format!(
                "{VARIABLE} takes `https://HOST` or `REGISTRY=https://HOST`, with commas between them; \
                 a URL has no path and no login, and `http://` is for loopback only"
            ))
        })
    }

    /// A registry on loopback is on this machine, where no mirror of every registry can stand in for it.
    pub fn of(&self, registry: &str) -> Option<&Uri> {
        self.0.get(registry).or_else(|| self.0.get(EVERY_REGISTRY).filter(|_| !is_loopback(registry)))
    }

    /// The `hosts.toml` of each registry, by its path below containerd's `config_path`.
    pub fn for_containerd(&self) -> impl Iterator<Item = (String, String)> {
        self.0.iter().map(|(registry, url)| {
            let folder = if registry == EVERY_REGISTRY { "_default" } else { registry };
            (format!("{folder}/hosts.toml"), format!("server = \"{url}\"\n"))
        })
    }

    /// The `registries.yaml` of k3s.
    pub fn for_k3s(&self) -> String {
        let entry = |(registry, url): (&String, &Uri)| (registry.clone(), json!({"endpoint": [url.to_string()]}));
        json!({"mirrors": Map::from_iter(self.0.iter().map(entry))}).to_string()
    }
}

/// `host` may have a port.
pub(crate) fn is_loopback(host: &str) -> bool {
    host.parse::<http::uri::Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    })
}
