//! TLS for the connectors that are clients.

use std::path::Path;

use tokio_rustls::rustls::ClientConfig;

use super::{Address, AddressError};
pub use crate::tls::is_certificate_error;

/// Trusts the address's `ca`, or else the system's authorities, and presents its `cert` if the server asks.
pub fn client_config(address: &Address) -> Result<ClientConfig, AddressError> {
    let file = |option| address.option(option).map(Path::new);
    let identity = file("cert").map(|cert| (cert, file("key").unwrap_or(cert)));
    crate::tls::client(file("ca"), identity).map_err(AddressError::Tls)
}
