//! Pulls an image from its registry, with the login that Docker has for it.

use std::cell::Cell;
use std::fs::File;
use std::io::{Seek, Write};
use std::time::Duration;

use docker_credential::{CredentialRetrievalError, DockerCredential};
use futures::TryStreamExt;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError as Failure, OciErrorCode};
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
    OciDescriptor,
};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use tokio::runtime::Runtime;

use super::mirror::{Mirrors, is_loopback};
use super::store::{LARGEST_DOCUMENT, SIZE_LIMIT, Store, too_large};
use super::{Image, manifest};
use crate::os::cache;
use crate::progress::Update;
use crate::{Context, Error, Result};

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
const SILENCE_LIMIT: Duration = Duration::from_secs(60);
const MANIFEST_TYPES: [&str; 4] =
    [OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE, IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE];

/// It asks the registry only for what a tag stands for, and for what the cache lacks.
pub(super) fn pull(mut reference: Reference, mirrors: &Mirrors, store: &Store) -> Result<Image> {
    if let Some(mirror) = mirrors.of(reference.registry()).and_then(http::Uri::authority) {
        reference.set_mirror_registry(mirror.to_string());
    }
    let connection = std::cell::LazyCell::new(|| Registry::connect(&reference));
    let registry = || connection.as_ref().map_err(Error::clone);
    let document = |digest: &str| store.document(digest, || Ok(registry()?.manifest(Some(digest))?.0));
    let digest = match reference.digest() {
        Some(digest) => digest.to_owned(),
        None => {
            let (bytes, digest) = registry()?.manifest(None)?;
            store.document(&digest, || Ok(bytes)).map(|_| digest)?
        }
    };
    let manifest = manifest::for_this_machine(document(&digest)?, document)?;
    let configuration = store.document(&manifest.config.digest, || {
        let mut bytes = Vec::new();
        registry()?.blob(&manifest.config, LARGEST_DOCUMENT, &mut bytes, drop).map(|()| bytes)
    })?;
    let total = manifest.layers.iter().fold(0, |sum: u64, layer| sum.saturating_add(layer.size.unsigned_abs()));
    if total > SIZE_LIMIT {
        return Err(too_large());
    }
    let done = Cell::new(0);
    let advance = |bytes: u64| {
        done.set(done.get() + bytes);
        store.progress.send(Update::Download { name: store.title.clone(), done: done.get(), total });
    };
    let download = |layer: &OciDescriptor| -> Result<File> {
        let mut file = cache::scratch_file(&store.dir)?;
        registry()?.blob(layer, SIZE_LIMIT, &mut file, advance)?;
        file.rewind().context("cannot read a layer").map(|()| file)
    };
    store.unpack(digest, &configuration, manifest.layers.iter().map(download))
}

struct Registry<'a> {
    reference: &'a Reference,
    login: RegistryAuth,
    client: Client,
    runtime: Runtime,
}

impl<'a> Registry<'a> {
    fn connect(reference: &'a Reference) -> Result<Self> {
        crate::kube::pki::install_provider();
        let host = reference.resolve_registry();
        let login = login(host)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().context("cannot start")?;
        let client = Client::try_from(ClientConfig {
            protocol: if is_plain_http(host) { ClientProtocol::Http } else { ClientProtocol::Https },
            connect_timeout: Some(CONNECT_LIMIT),
            read_timeout: Some(SILENCE_LIMIT),
            user_agent: concat!("orphanproof/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        });
        // Left to the first request, a refused login would pass for none.
        let client = client.and_then(|client| {
            runtime.block_on(client.auth(reference, &login, RegistryOperation::Pull)).map(|_| client)
        });
        Ok(Self { client: client.map_err(|cause| explain(cause, host, &login))?, reference, login, runtime })
    }

    fn explain(&self, failure: Failure) -> Error {
        explain(failure, self.reference.resolve_registry(), &self.login)
    }

    /// The manifest with this digest, or else that of the tag, and its digest.
    fn manifest(&self, digest: Option<&str>) -> Result<(Vec<u8>, String)> {
        let reference = digest.map_or_else(|| self.reference.clone(), |it| self.reference.clone_with_digest(it.into()));
        let pulled = self.runtime.block_on(self.client.pull_manifest_raw(&reference, &self.login, &MANIFEST_TYPES));
        pulled.map(|(bytes, digest)| (bytes.into(), digest)).map_err(|cause| self.explain(cause))
    }

    /// The client checks the digest when the stream ends.
    fn blob(&self, blob: &OciDescriptor, limit: u64, into: &mut impl Write, advance: impl Fn(u64)) -> Result<()> {
        let (digest, size) = (blob.digest.as_str(), blob.size.unsigned_abs());
        let discarded = |cause: String| Error::Environment(format!("the download of {digest} was discarded: {cause}"));
        self.runtime.block_on(async {
            // Given the digest alone, the client follows none of the URLs that a manifest may name for a layer.
            let mut stream =
                self.client.pull_blob_stream(self.reference, digest).await.map_err(|it| self.explain(it))?;
            let mut done = 0;
            let broken = |done, cause| discarded(format!("after {done} of {size} bytes, {}", root_cause(&cause)));
            while let Some(chunk) = stream.try_next().await.map_err(|cause| broken(done, cause))? {
                done += chunk.len() as u64;
                if done > size.min(limit) {
                    return Err(discarded(format!("it is longer than {} bytes", size.min(limit))));
                }
                into.write_all(&chunk).context("cannot write to the cache")?;
                advance(chunk.len() as u64);
            }
            Ok(())
        })
    }
}

/// Whether a registry is on loopback and has no TLS, which Docker allows there too.
pub(crate) fn is_plain_http(host: &str) -> bool {
    let direct = || ureq::Agent::config_builder().proxy(None).max_redirects(0).timeout_global(Some(CONNECT_LIMIT));
    let ask = || direct().build().new_agent().get(format!("http://{host}/v2/")).call();
    is_loopback(host) && matches!(ask(), Ok(_) | Err(ureq::Error::StatusCode(401)))
}

/// No error quotes a credential helper, whose output may hold the password.
fn login(host: &str) -> Result<RegistryAuth> {
    use CredentialRetrievalError::{ConfigNotFound, ConfigReadError, HelperFailure, NoCredentialConfigured};
    // `docker login` keeps Docker Hub's login under this name.
    let server = if host == "index.docker.io" { "https://index.docker.io/v1/" } else { host };
    match docker_credential::get_credential(server) {
        Ok(DockerCredential::UsernamePassword(user, password)) => Ok(RegistryAuth::Basic(user, password)),
        // Azure's registries, which hand these tokens out, take one as the password of this user.
        Ok(DockerCredential::IdentityToken(token)) => {
            Ok(RegistryAuth::Basic("00000000-0000-0000-0000-000000000000".to_owned(), token))
        }
        // A helper also fails to say that it has no login for the registry.
        Err(ConfigNotFound | ConfigReadError | NoCredentialConfigured | HelperFailure { .. }) => {
            Ok(RegistryAuth::Anonymous)
        }
        Err(cause) => Err(cause).context(format_args!("cannot read the login for {host} in Docker's config.json")),
    }
}

/// No error quotes a URL or a token server, since either may hold a token.
fn explain(failure: Failure, host: &str, login: &RegistryAuth) -> Error {
    let refused = || {
        Error::Input(match login {
            RegistryAuth::Anonymous => format!(
                "{host} asks for a login, or has no such repository; check the name, or run `docker login {host}`"
            ),
            _ => format!(
                "{host} refused the login in Docker's config.json; check the name, or run `docker login {host}` again"
            ),
        })
    };
    let unknown = || Error::Input(format!("{host} has no such image; check its name and tag"));
    match failure {
        Failure::AuthenticationFailure(_) | Failure::UnauthorizedError { .. } => refused(),
        Failure::ServerError { code: 403, .. } => refused(),
        Failure::ServerError { code: 404, .. } => unknown(),
        Failure::ServerError { code, .. } => Error::Environment(format!("{host} answered with status {code}")),
        Failure::RegistryError { envelope, .. } => match envelope.errors.first().map(|error| &error.code) {
            Some(OciErrorCode::Denied | OciErrorCode::Unauthorized) => refused(),
            Some(OciErrorCode::ManifestUnknown | OciErrorCode::NameUnknown | OciErrorCode::NotFound) => unknown(),
            _ => Error::Environment(format!("{host} answered: {envelope}")),
        },
        Failure::RegistryTokenDecodeError(_) => Error::Environment(format!("the token server of {host} gave no token")),
        Failure::RequestError(cause) => {
            Error::Environment(format!("cannot reach {host}: {}", root_cause(&cause.without_url())))
        }
        other => Error::Environment(other.to_string()),
    }
}

/// The outer layers of a failed request say only that it failed.
fn root_cause(error: &impl std::error::Error) -> String {
    std::iter::successors(error.source(), |cause| (*cause).source())
        .last()
        .map_or(error.to_string(), |it| it.to_string())
}
