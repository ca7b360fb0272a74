//! The keys, certificates and kubeconfigs of one cluster.

use std::net::SocketAddr;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::kube::pki::{Authority, Identity, with_api_service};
use crate::os::write::write_private;
use crate::{Context, Result};

pub(super) const ADMIN_KUBECONFIG: &str = "kubeconfig";

/// Where clients find the API server, and what they trust there.
#[derive(Clone)]
pub(super) struct Endpoint {
    pub address: SocketAddr,
    pub ca_pem: String,
}

impl Endpoint {
    /// A kubeconfig with one context, for the credentials in `user`.
    pub fn kubeconfig(&self, namespace: &str, user: Value) -> String {
        let name = "orphanproof";
        let cluster = json!({
            "server": format!("https://{}", self.address),
            "certificate-authority-data": BASE64_STANDARD.encode(&self.ca_pem),
        });
        let context = json!({"cluster": name, "user": name, "namespace": namespace});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": context}],
            "current-context": name,
        });
        format!("{config:#}\n")
    }
}

/// Writes the files that the control plane's flags name. Returns the cluster's authority.
pub(super) fn write_all(dir: &Path, address: SocketAddr) -> Result<(Authority, Endpoint)> {
    let write = |name: &str, content: String| write_private(&dir.join(name), content);
    let write_identity = |name: &str, identity: Identity| {
        write(&format!("{name}.crt"), identity.cert_pem)?;
        write(&format!("{name}.key"), identity.key_pem)
    };
    let publish = |file: &str, authority: Authority| write(file, authority.pem()).map(|()| authority);
    let names = ["127.0.0.1", "localhost"].map(String::from);

    // The API server connects once for each kind, and P-256 costs the pinned etcd seconds in all.
    let etcd = publish("etcd-ca.crt", Authority::ed25519()?)?;
    write_identity("etcd", etcd.issue_server(&names)?)?;
    write_identity("etcd-client", etcd.issue_client("kube-apiserver", None)?)?;

    let front_proxy = publish("front-proxy-ca.crt", Authority::new()?)?;
    write_identity("front-proxy", front_proxy.issue_client("front-proxy", None)?)?;

    let token_key = rcgen::KeyPair::generate().context("cannot make a key for tokens")?;
    write("tokens.key", token_key.serialize_pem())?;
    write("tokens.pub", token_key.public_key_pem())?;

    let authority = publish("ca.crt", Authority::new()?)?;
    write_identity("apiserver", authority.issue_server(&with_api_service(&names))?)?;
    let endpoint = Endpoint { address, ca_pem: authority.pem() };
    for (file, user) in
        [(ADMIN_KUBECONFIG, "orphanproof-admin"), ("controller-manager.kubeconfig", "system:kube-controller-manager")]
    {
        let identity = authority.issue_client(user, Some("system:masters"))?;
        let user = json!({
            "client-certificate-data": BASE64_STANDARD.encode(identity.cert_pem),
            "client-key-data": BASE64_STANDARD.encode(identity.key_pem),
        });
        write(file, endpoint.kubeconfig("default", user))?;
    }
    Ok((authority, endpoint))
}
