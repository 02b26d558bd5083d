//! Certificates, for the server and for its clients.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};

const HAS_VERSIONS: &str = "ring has ciphers for the default versions";

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but the provider that has it is slow to build")]
pub fn provider() -> Arc<CryptoProvider> {
    tokio_rustls::rustls::crypto::ring::default_provider().into()
}

/// Both files are PEM. The errors here name the file and the cause.
pub fn acceptor(chain: &Path, key: &Path) -> Result<TlsAcceptor, String> {
    let private = PrivateKeyDer::from_pem_file(key)
        .map_err(|error| format!("cannot read a private key from {}: {error}", key.display()))?;
    let versions = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let config = versions.expect(HAS_VERSIONS).with_no_client_auth().with_single_cert(certificates(chain)?, private);
    let mut config =
        config.map_err(|error| format!("cannot use {} with {}: {error}", chain.display(), key.display()))?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

/// Trusts the authorities in a PEM file, and no others.
pub fn trust(authorities: &Path) -> Result<Arc<ClientConfig>, String> {
    certificates(authorities).map(trusting)
}

pub fn system_trust() -> Arc<ClientConfig> {
    static SYSTEM: LazyLock<Arc<ClientConfig>> =
        LazyLock::new(|| trusting(rustls_native_certs::load_native_certs().certs));
    Arc::clone(&SYSTEM)
}

fn trusting(authorities: Vec<CertificateDer<'static>>) -> Arc<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities);
    let versions = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    Arc::new(versions.expect(HAS_VERSIONS).with_root_certificates(roots).with_no_client_auth())
}

pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(format!("{} has no certificate in PEM form", path.display())),
        read => read.map_err(|error| format!("cannot read certificates from {}: {error}", path.display())),
    }
}
