//! The address of a port to listen on.

use std::collections::BTreeMap;

use super::Address;
use crate::connectors::registry;

impl Address {
    /// `SCHEME://[HOST:]PORT`, if the scheme is one that listens. With no host it is the loopback address.
    pub fn parse_listening(text: &str) -> Option<Address> {
        let (scheme, rest) = text.split_once("://")?;
        let listener = registry::find_listener(scheme)?;
        let (host, port) = rest.rsplit_once(':').unwrap_or(("", rest));
        port.parse::<u16>().ok()?;
        let host = if host.is_empty() { "127.0.0.1" } else { host };
        Some(Address {
            scheme: listener.scheme,
            uses_tls: false,
            user: None,
            password: None,
            hosts: vec![format!("{host}:{port}")],
            topic: String::new(),
            options: BTreeMap::new(),
            log_id: None,
        })
    }
}
