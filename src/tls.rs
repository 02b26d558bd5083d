//! Certificates, for the server, its clients and the connectors.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, Error, RootCertStore, ServerConfig};

const HAS_VERSIONS: &str = "ring has ciphers for the default versions";

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but the provider that has it is slow to build")]
fn provider() -> Arc<CryptoProvider> {
    tokio_rustls::rustls::crypto::ring::default_provider().into()
}

/// Both files are PEM. The errors here name the file and the cause.
pub fn acceptor(chain: &Path, key: &Path) -> Result<TlsAcceptor, String> {
    let private = private_key(key)?;
    let versions = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let config = versions.expect(HAS_VERSIONS).with_no_client_auth().with_single_cert(certificates(chain)?, private);
    let mut config = config.map_err(|error| mismatch(chain, key, &error))?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

/// Trusts the `authorities` in a PEM file, or else the system's. `identity` is a chain and its key, for a server that asks.
pub fn client(authorities: Option<&Path>, identity: Option<(&Path, &Path)>) -> Result<ClientConfig, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match authorities {
        Some(path) => certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    let versions = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = versions.expect(HAS_VERSIONS).with_root_certificates(roots);
    let Some((chain, key)) = identity else { return Ok(builder.with_no_client_auth()) };
    builder.with_client_auth_cert(certificates(chain)?, private_key(key)?).map_err(|error| mismatch(chain, key, &error))
}

pub fn system_trust() -> Arc<ClientConfig> {
    static SYSTEM: LazyLock<Arc<ClientConfig>> = LazyLock::new(|| client(None, None).expect("it names no file").into());
    Arc::clone(&SYSTEM)
}

fn mismatch(chain: &Path, key: &Path, error: &Error) -> String {
    format!("cannot use {} with {}: {error}", chain.display(), key.display())
}

fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>, String> {
    PrivateKeyDer::from_pem_file(path)
        .map_err(|error| format!("cannot read a private key from {}: {error}", path.display()))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(format!("{} has no certificate in PEM form", path.display())),
        read => read.map_err(|error| format!("cannot read certificates from {}: {error}", path.display())),
    }
}
