//! A small HTTPS server with a certificate authority of its own.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use kube::client::Body;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::kube::pki::{Authority, with_api_service};
use crate::os::open_files::next_connection;
use crate::{Context, Result};

/// A reply, or the cause for which the connection is cut instead.
pub(super) type Reply = Result<http::Response<Body>>;

pub(super) struct Server {
    pub address: SocketAddr,
    pub ca_pem: String,
    _task: AbortOnDropHandle<()>,
}

impl Server {
    pub async fn start<F, B>(
        address: IpAddr,
        handle: impl Fn(http::Request<Incoming>) -> F + Clone + Send + Sync + 'static,
    ) -> Result<Self>
    where
        F: Future<Output = Result<http::Response<B>>> + Send + 'static,
        B: hyper::body::Body<Data = bytes::Bytes, Error = kube::Error> + Send + 'static,
    {
        let step = format!("cannot serve on {address}");
        let authority = Authority::new()?;
        let identity = authority.issue_server(&with_api_service(&[address.to_string()]))?;
        let certificate = CertificateDer::from_pem_slice(identity.cert_pem.as_bytes()).context(&step)?;
        let key = PrivateKeyDer::from_pem_slice(identity.key_pem.as_bytes()).context(&step)?;
        let provider = rustls::crypto::CryptoProvider::get_default().context(&step)?;
        let tls = rustls::ServerConfig::builder_with_provider(Arc::clone(provider))
            .with_safe_default_protocol_versions()
            .context(&step)?
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key)
            .context(&step)?;
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(tls));
        let listener = TcpListener::bind(SocketAddr::new(address, 0)).await.context(&step)?;
        let address = listener.local_addr().context(&step)?;
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let (stream, _) = next_connection(|| listener.accept()).await;
                while connections.try_join_next().is_some() {}
                let (acceptor, service) = (acceptor.clone(), hyper::service::service_fn(handle.clone()));
                connections.spawn(async move {
                    // Without this, each small reply waits for a delayed acknowledgement.
                    let _ = stream.set_nodelay(true);
                    let Ok(stream) = acceptor.accept(stream).await else { return };
                    // A connection that breaks is its client's to report.
                    let _ = hyper::server::conn::http1::Builder::new()
                        .serve_connection(TokioIo::new(stream), service)
                        .with_upgrades()
                        .await;
                });
            }
        });
        Ok(Self { address, ca_pem: authority.pem(), _task: AbortOnDropHandle::new(task) })
    }
}

pub(super) fn json_reply(code: u16, body: &serde_json::Value) -> Reply {
    let reply = http::Response::builder().status(code).header(http::header::CONTENT_TYPE, "application/json");
    reply.body(Body::from(body.to_string().into_bytes())).context("cannot make a reply")
}

/// The `Status` of an injected failure.
pub(super) fn failure(code: u16) -> serde_json::Value {
    let reason = if code == 409 { "Conflict" } else { "InternalError" };
    serde_json::json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": super::INJECTED})
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::time::Duration;

    use super::*;

    /// The test uses up its descriptors, so it runs again as a process of its own.
    #[tokio::test(flavor = "multi_thread")]
    async fn a_server_still_answers_after_descriptors_were_short() {
        const IS_CHILD: &str = "ORPHANPROOF_TEST_CHILD";
        if std::env::var_os(IS_CHILD).is_none() {
            let mut child = tokio::process::Command::new(std::env::current_exe().unwrap());
            child.arg("a_server_still_answers_after_descriptors_were_short").env(IS_CHILD, "");
            let printed = crate::os::process::run(&mut child, Duration::from_secs(120)).await.unwrap();
            return assert!(printed.contains(" 1 passed"), "{printed}");
        }
        crate::kube::pki::install_provider();
        let server = Server::start([127, 0, 0, 1].into(), async |_| json_reply(200, &"".into())).await.unwrap();
        rlimit::Resource::NOFILE.set(64, 64).unwrap();
        let mut files = Vec::from_iter(std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()));
        files.pop();
        let mut caller = std::net::TcpStream::connect(server.address).unwrap();
        tokio::time::sleep(Duration::from_millis(300)).await;
        drop(files);
        // Only a server that has accepted the connection answers this with a TLS alert.
        caller.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
        let mut record_type = [0];
        caller.read_exact(&mut record_type).unwrap();
        assert_eq!(record_type, [21]);
    }
}
