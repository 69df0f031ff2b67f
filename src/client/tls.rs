//! TLS client settings, at the three strengths that database clients offer.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use sha2::{Digest, Sha256, Sha384, Sha512};
use x509_cert::der::Decode;

use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Roots {
    System,
    File(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trust {
    /// Encrypts, and takes any certificate.
    Anyone,
    Issuer(Roots),
    IssuerAndName(Roots),
}

#[derive(Clone, Debug)]
pub struct TlsSettings {
    pub trust: Trust,
    pub revocations: Option<PathBuf>,
    /// The client's own certificate and key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl TlsSettings {
    pub fn load(&self) -> Result<ClientConfig> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let issuer = match &self.trust {
            Trust::Anyone => None,
            Trust::Issuer(roots) | Trust::IssuerAndName(roots) => Some(self.issuer(roots, &provider)?),
        };
        let verifier = Verifier { issuer, trust: self.trust.clone(), provider: provider.clone() };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(Error::unexpected)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some((certificate, key)) = &self.identity else {
            return Ok(builder.with_no_client_auth());
        };
        let private = PrivateKeyDer::from_pem_file(key).map_err(|error| unusable(key, error))?;
        builder.with_client_auth_cert(read_pem(certificate)?, private).map_err(|error| unusable(certificate, error))
    }

    fn issuer(&self, roots: &Roots, provider: &Arc<CryptoProvider>) -> Result<Issuer> {
        let trusted = match roots {
            Roots::System => rustls_native_certs::load_native_certs().certs,
            Roots::File(path) => read_pem(path)?,
        };
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(trusted.iter().cloned());
        let revocations = self.revocations.as_deref().map(read_pem).transpose()?.unwrap_or_default();
        let chain = WebPkiServerVerifier::builder_with_provider(store.into(), provider.clone())
            .with_crls(revocations)
            .allow_unknown_revocation_status()
            .build()
            .map_err(|error| {
                Error::stop(
                    format!("can't use the root certificates: {error}"),
                    "name a PEM file that holds the issuer's",
                )
            })?;
        Ok(Issuer { chain, trusted })
    }
}

/// What SCRAM binds a login to (RFC 5929): the certificate's hash by its own signature's function, or SHA-256 if that is weaker.
pub fn end_point_hash(certificate: &CertificateDer<'_>) -> Option<Vec<u8>> {
    let algorithm = x509_cert::Certificate::from_der(certificate).ok()?.signature_algorithm.oid.to_string();
    let rsa = algorithm.strip_prefix("1.2.840.113549.1.1.");
    let ecdsa = algorithm.strip_prefix("1.2.840.10045.4.");
    match (rsa, ecdsa) {
        (Some("5" | "11"), _) | (_, Some("3.2")) => Some(Sha256::digest(certificate).to_vec()),
        (Some("12"), _) | (_, Some("3.3")) => Some(Sha384::digest(certificate).to_vec()),
        (Some("13"), _) | (_, Some("3.4")) => Some(Sha512::digest(certificate).to_vec()),
        _ => None,
    }
}

/// For a client that takes a PEM file's bytes, and no `ClientConfig`.
#[cfg(any(feature = "redis", feature = "smtp", feature = "warehouses"))]
pub fn pem_bytes(path: &str) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| unusable(path.as_ref(), error))
}

/// For a client that takes the process's provider of cryptography.
#[cfg(any(feature = "redis", feature = "stores", feature = "warehouses"))]
pub fn install_provider() {
    // It fails only if there is one already.
    let _ = aws_lc_rs::default_provider().install_default();
}

fn read_pem<T: PemObject>(path: &Path) -> Result<Vec<T>> {
    T::pem_file_iter(path).and_then(Iterator::collect).map_err(|error| unusable(path, error))
}

fn unusable(path: &Path, error: impl std::fmt::Display) -> Error {
    Error::stop(format!("can't use {}: {error}", path.display()), "name a readable PEM file that is not encrypted")
}

#[derive(Debug)]
struct Issuer {
    chain: Arc<WebPkiServerVerifier>,
    trusted: Vec<CertificateDer<'static>>,
}

#[derive(Debug)]
struct Verifier {
    issuer: Option<Issuer>,
    trust: Trust,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(issuer) = &self.issuer else { return Ok(ServerCertVerified::assertion()) };
        let verdict = match issuer.chain.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // `openssl req -x509` marks its certificate as an authority's, which webpki refuses in a server,
            // after checking its dates. OpenSSL takes it when that very certificate is trusted.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                if issuer.trusted.contains(certificate) =>
            {
                rustls::client::verify_server_name(&certificate.try_into()?, name)
            }
            other => other.map(drop),
        };
        match verdict {
            Err(rustls::Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) if matches!(self.trust, Trust::Issuer(_)) => Ok(()),
            other => other,
        }
        .map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
