//! TLS for the connectors that are clients.

use std::error::Error;
use std::io;
use std::path::Path;

use tokio_rustls::rustls::{self, ClientConfig};

use super::{Address, AddressError};

/// Trusts the address's `ca`, or else the system's authorities, and presents its `cert` if the server asks.
pub fn client_config(address: &Address) -> Result<ClientConfig, AddressError> {
    let file = |option| address.option(option).map(Path::new);
    let identity = file("cert").map(|cert| (cert, file("key").unwrap_or(cert)));
    crate::tls::client(file("ca"), identity).map_err(AddressError::Tls)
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
