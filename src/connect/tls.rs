//! The TLS settings of an address.

use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use super::{Address, Trouble};
use crate::server::tls::{self, provider};

/// Trusts `ca`, or else the system's authorities, and shows `cert` if the server asks.
pub fn configuration(address: &Address) -> Result<ClientConfig, Trouble> {
    let certificates = |path: &str| tls::certificates(path.as_ref()).map_err(|cause| Trouble::usage(cause, ""));
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match address.option("ca") {
        Some(path) => certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    let builder = ClientConfig::builder_with_provider(provider());
    let builder = builder.with_safe_default_protocol_versions().expect("ring has them").with_root_certificates(roots);
    let Some(cert) = address.option("cert") else { return Ok(builder.with_no_client_auth()) };
    let path = address.option("key").unwrap_or(cert);
    let key = PrivateKeyDer::from_pem_file(path).map_err(|error| Trouble::unreadable(path, error))?;
    builder.with_client_auth_cert(certificates(cert)?, key).map_err(|error| Trouble::unreadable(path, error))
}
