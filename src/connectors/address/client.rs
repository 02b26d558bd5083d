//! The address of a server: `SCHEME://[USER[:PASSWORD]@]HOST[:PORT][,HOST…][/TOPIC][?OPTION=VALUE&…]`.
//!
//! It is not read as a URL, in which MQTT's `#` would start a fragment and a list of hosts would be an error.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

use super::{Address, AddressError};
use crate::connectors::registry;

impl Address {
    /// Whether the text starts with the scheme of a server.
    pub fn has_client_scheme(text: &str) -> bool {
        text.split_once("://").is_some_and(|(scheme, _)| registry::find_client(scheme).is_some())
    }

    pub fn parse(text: &str) -> Result<Address, AddressError> {
        let (written_scheme, rest) = text.split_once("://").unwrap_or_default();
        let Some(client) = registry::find_client(written_scheme) else {
            return Err(AddressError::UnknownScheme { known: registry::list_client_schemes() });
        };
        // NATS's own tools repeat the scheme, and the login, before each host of a list.
        let rest = rest.replace(&format!(",{written_scheme}://"), ",");
        let (rest, query) = rest.split_once('?').unwrap_or((&rest, ""));
        let (authority, topic) = rest.split_once('/').unwrap_or((rest, ""));
        let (user, password) = parse_login(authority);
        let options = parse_options(query)?;
        let uses_tls = written_scheme == client.tls.name || options.contains_key("ca") || options.contains_key("cert");
        let scheme = if uses_tls { client.tls } else { client.plain };
        let hosts = authority.split(',').map(|host| parse_host(host, scheme.default_port)).collect::<Result<_, _>>()?;
        let topic = decode(topic);
        Ok(Address { scheme: scheme.name, uses_tls, user, password, hosts, topic, options, log_id: None })
    }
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// The user and the password before the first host.
fn parse_login(authority: &str) -> (Option<String>, Option<String>) {
    let first_host = authority.split(',').next().unwrap_or_default();
    let Some((login, _)) = first_host.rsplit_once('@') else { return (None, None) };
    match login.split_once(':') {
        Some((user, password)) => (Some(decode(user)), Some(decode(password))),
        None => (Some(decode(login)), None),
    }
}

fn parse_options(query: &str) -> Result<BTreeMap<String, String>, AddressError> {
    let mut options = BTreeMap::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').ok_or(AddressError::OptionWithoutValue)?;
        options.insert(name.to_owned(), decode(value));
    }
    Ok(options)
}

/// Returns `HOST:PORT`, without any login.
fn parse_host(text: &str, default_port: u16) -> Result<String, AddressError> {
    let host = text.rsplit('@').next().unwrap_or_default();
    if host.is_empty() {
        return Err(AddressError::BadHost);
    }
    let is_bare_ipv6 = host.ends_with(']');
    match host.rsplit_once(':') {
        Some((name, port)) if !name.is_empty() && port.parse::<u16>().is_ok() => Ok(host.into()),
        Some(_) if !is_bare_ipv6 => Err(AddressError::BadHost),
        _ => Ok(format!("{host}:{default_port}")),
    }
}

#[cfg(test)]
mod tests {
    use super::Address;

    #[test]
    fn addresses_are_read_and_shown_without_their_secrets() {
        for (text, shown, password) in [
            ("nats://localhost", "nats://localhost:4222", None),
            ("nats://ann:p%2Fw@a:1,b/x.>?durable=d", "nats://a:1,b:4222/x.>", Some("p/w")),
            ("nats://ann:p@ss@a,nats://ann:p@ss@b:2", "nats://a:4222,b:2", Some("p@ss")),
            ("mqtt://[::1]/home/{room}/#", "mqtt://[::1]:1883/home/{room}/#", None),
            ("mqtt://hub/a%20b?ca=ca.pem", "mqtts://hub:8883/a b", None),
        ] {
            let address = Address::parse(text).unwrap();
            assert_eq!((address.to_string().as_str(), address.password().unwrap().as_deref()), (shown, password));
        }
    }

    #[test]
    fn a_bad_address_is_refused_without_being_quoted() {
        for text in ["localhost:4222", "nats://", "nats://ann:secret/x@host", "mqtt://host/a?secret"] {
            let error = Address::parse(text).err().expect(text);
            assert!(!error.to_string().contains("secret"));
        }
    }
}
