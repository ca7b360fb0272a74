//! Throwaway certificate authorities.

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, SignatureAlgorithm,
};

use crate::{Context, Result};

/// The address and the names of the Service `kubernetes` on the local cluster.
pub(crate) const API_SERVICE_ADDRESS: std::net::Ipv4Addr = std::net::Ipv4Addr::new(127, 96, 0, 1);
pub(crate) const API_SERVICE_NAMES: [&str; 3] =
    ["kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"];

/// `own`, and the names under which a Pod calls the API server.
pub(crate) fn with_api_service(own: &[String]) -> Vec<String> {
    [own, &[API_SERVICE_ADDRESS.to_string()], &API_SERVICE_NAMES.map(String::from)].concat()
}

const STEP: &str = "cannot make a certificate";

/// Makes ring the TLS provider, unless the program has chosen one already.
#[allow(deprecated, reason = "the alternative, aws-lc, is a large C build")]
pub(crate) fn install_provider() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// A certificate and its private key.
#[derive(Clone)]
pub(crate) struct Identity {
    pub cert_pem: String,
    pub key_pem: String,
}

/// An authority whose key exists only in memory.
pub(crate) struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    /// Its keys, and those that it issues, are ECDSA P-256, which every client accepts.
    pub fn new() -> Result<Self> {
        Self::with(&rcgen::PKCS_ECDSA_P256_SHA256)
    }

    /// Like [`Authority::new`], with Ed25519 keys.
    pub fn ed25519() -> Result<Self> {
        Self::with(&rcgen::PKCS_ED25519)
    }

    fn with(algorithm: &'static SignatureAlgorithm) -> Result<Self> {
        let mut params = parameters("orphanproof authority", &[])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages.extend([KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign]);
        let key = KeyPair::generate_for(algorithm).context(STEP)?;
        CertifiedIssuer::self_signed(params, key).map(Self).context(STEP)
    }

    /// The authority's own certificate.
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A server's certificate for DNS names and IP addresses.
    pub fn issue_server(&self, names: &[String]) -> Result<Identity> {
        let params = parameters("orphanproof server", names)?;
        self.issue(params, ExtendedKeyUsagePurpose::ServerAuth)
    }

    /// A client's certificate, which Kubernetes reads as this user in this group.
    pub fn issue_client(&self, user: &str, group: Option<&str>) -> Result<Identity> {
        let mut params = parameters(user, &[])?;
        if let Some(group) = group {
            params.distinguished_name.push(DnType::OrganizationName, group);
        }
        self.issue(params, ExtendedKeyUsagePurpose::ClientAuth)
    }

    fn issue(&self, mut params: CertificateParams, usage: ExtendedKeyUsagePurpose) -> Result<Identity> {
        params.is_ca = IsCa::ExplicitNoCa;
        params.extended_key_usages.push(usage);
        let key = KeyPair::generate_for(self.0.key().algorithm()).context(STEP)?;
        Ok(Identity { cert_pem: params.signed_by(&key, &self.0).context(STEP)?.pem(), key_pem: key.serialize_pem() })
    }
}

/// Strict verifiers, such as Python's since 3.13, want key identifiers and key usages.
fn parameters(common_name: &str, names: &[String]) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(names).context(STEP)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.use_authority_key_identifier_extension = true;
    params.key_usages.push(KeyUsagePurpose::DigitalSignature);
    // Apple's verifier refuses a server's certificate that lasts more than 825 days.
    let now = std::time::SystemTime::now();
    let day = std::time::Duration::from_secs(24 * 60 * 60);
    params.not_before = (now - day).into();
    params.not_after = (now + 365 * day).into();
    Ok(params)
}
