//! Certificates, for the server, its clients and the connectors.

mod self_signed;
mod server_certificate;

use std::error::Error;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use tokio_rustls::rustls::client::{WantsClientCert, WebPkiServerVerifier};
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{self, ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};

use self::self_signed::AcceptsListed;
pub use self::server_certificate::ServerCertificate;

const HAS_VERSIONS: &str = "ring has ciphers for the default versions";

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot read a private key from {}: {error}", path.display())]
    UnreadableKey { path: PathBuf, error: pem::Error },
    #[error("cannot read certificates from {}: {error}", path.display())]
    UnreadableCertificates { path: PathBuf, error: pem::Error },
    #[error("{} has no certificate in PEM form", path.display())]
    NoCertificate { path: PathBuf },
    #[error("cannot use {} with {}: {error}", chain.display(), key.display())]
    Mismatch { chain: PathBuf, key: PathBuf, error: rustls::Error },
}

/// Trusts the `authorities` in a PEM file, or else the system's. `identity` is a certificate chain and its key, for a
/// server that asks for one.
pub fn client(authorities: Option<&Path>, identity: Option<(&Path, &Path)>) -> Result<ClientConfig, TlsError> {
    let builder = match authorities {
        Some(path) => trusting_file(path)?,
        None => trusting(rustls_native_certs::load_native_certs().certs),
    };
    let Some((chain, key)) = identity else { return Ok(builder.with_no_client_auth()) };
    builder.with_client_auth_cert(certificates(chain)?, private_key(key)?).map_err(|error| mismatch(chain, key, error))
}

/// The system's authorities are read once.
pub fn system_trust() -> Arc<ClientConfig> {
    static SYSTEM: LazyLock<Arc<ClientConfig>> = LazyLock::new(|| client(None, None).expect("it names no file").into());
    Arc::clone(&SYSTEM)
}

/// For a client that will not speak TLS, but has to be given a configuration.
pub fn no_trust() -> Arc<ClientConfig> {
    static NONE: LazyLock<Arc<ClientConfig>> = LazyLock::new(|| trusting(Vec::new()).with_no_client_auth().into());
    Arc::clone(&NONE)
}

/// Whether a connection failed because the server's certificate was not trusted.
pub fn is_certificate_error(error: &(dyn Error + 'static)) -> bool {
    if let Some(error) = error.downcast_ref::<rustls::Error>() {
        return matches!(error, rustls::Error::InvalidCertificate(_) | rustls::Error::NoCertificatesPresented);
    }
    // The `source` of an `io::Error` skips the error that it wraps.
    match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().is_some_and(|inner| is_certificate_error(inner)),
        None => error.source().is_some_and(is_certificate_error),
    }
}

fn trusting(authorities: Vec<CertificateDer<'static>>) -> ConfigBuilder<ClientConfig, WantsClientCert> {
    client_builder().with_root_certificates(roots(authorities))
}

fn trusting_file(path: &Path) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, TlsError> {
    let listed = certificates(path)?;
    let usual = WebPkiServerVerifier::builder_with_provider(roots(listed.clone()).into(), provider()).build();
    let usual = usual.map_err(|_| TlsError::NoCertificate { path: path.into() })?;
    Ok(client_builder().dangerous().with_custom_certificate_verifier(Arc::new(AcceptsListed { usual, listed })))
}

fn client_builder() -> ConfigBuilder<ClientConfig, WantsVerifier> {
    ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions().expect(HAS_VERSIONS)
}

fn roots(authorities: Vec<CertificateDer<'static>>) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities);
    roots
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but the provider that has it is slow to build")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn mismatch(chain: &Path, key: &Path, error: rustls::Error) -> TlsError {
    TlsError::Mismatch { chain: chain.into(), key: key.into(), error }
}

fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>, TlsError> {
    PrivateKeyDer::from_pem_file(path).map_err(|error| TlsError::UnreadableKey { path: path.into(), error })
}

pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let unreadable = |error| TlsError::UnreadableCertificates { path: path.into(), error };
    let mut certificates = Vec::new();
    for certificate in CertificateDer::pem_file_iter(path).map_err(unreadable)? {
        certificates.push(certificate.map_err(unreadable)?);
    }
    if certificates.is_empty() {
        return Err(TlsError::NoCertificate { path: path.into() });
    }
    Ok(certificates)
}
