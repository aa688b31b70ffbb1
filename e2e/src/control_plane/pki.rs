//! Certificates and kubeconfigs for local servers.

use std::sync::Arc;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde_json::json;
use tokio_rustls::TlsAcceptor;

/// A certificate authority that lives in memory.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key, as PEM.
#[derive(Clone, Debug)]
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Authority {
    pub fn new(name: &str) -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Ok(Self(CertifiedIssuer::self_signed(params, key()?)?))
    }

    pub fn certificate(&self) -> String {
        self.0.pem()
    }

    /// An identity that serves on loopback and to Pods, and logs in as `name` in `group`.
    pub fn issue(&self, name: &str, group: &str) -> Result<Identity> {
        let mut params = CertificateParams::new(
            ["127.0.0.1", "localhost", crate::node::API_ADDRESS].map(String::from),
        )?;
        params.distinguished_name.push(DnType::CommonName, name);
        params.distinguished_name.push(DnType::OrganizationName, group);
        let key = key()?;
        Ok(Identity {
            certificate: params.signed_by(&key, &self.0)?.pem(),
            key: key.serialize_pem(),
        })
    }

    /// Serves TLS on loopback. A client may show a certificate, which must then be one of ours.
    pub fn acceptor(&self) -> Result<TlsAcceptor> {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone())?;
        let provider = platform_mesh_subroutines::runtime::cluster::crypto_provider();
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let Identity { certificate, key } = self.issue("server", "servers")?;
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients.allow_unauthenticated().build()?)
            .with_single_cert(
                vec![CertificateDer::from_pem_slice(certificate.as_bytes())?],
                PrivateKeyDer::from_pem_slice(key.as_bytes())?,
            )?;
        Ok(Arc::new(config).into())
    }
}

/// How a kubeconfig logs in.
#[derive(Clone, Copy, Debug)]
pub enum Credentials<'a> {
    /// May do anything, and is left out of the audit log.
    Admin,
    /// The operator's user.
    Operator,
    /// A user of this name, who has no rights until a test binds some.
    User(&'a str),
    /// A bearer token, such as a ServiceAccount's.
    Token(&'a str),
}

pub enum Login<'a> {
    Anonymous,
    Token(&'a str),
    Certificate(&'a Identity),
}

pub fn kubeconfig(server: &str, ca: &str, login: Login<'_>) -> String {
    let user = match login {
        Login::Anonymous => json!({}),
        Login::Token(token) => json!({"token": token}),
        Login::Certificate(identity) => json!({
            "client-certificate-data": BASE64_STANDARD.encode(&identity.certificate),
            "client-key-data": BASE64_STANDARD.encode(&identity.key),
        }),
    };
    let cluster =
        json!({"server": server, "certificate-authority-data": BASE64_STANDARD.encode(ca)});
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "local", "cluster": cluster}],
        "users": [{"name": "local", "user": user}],
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local"}}],
        "current-context": "local",
    });
    format!("{config:#}\n")
}

/// P-256, which is quicker than rcgen's default.
pub fn key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}
