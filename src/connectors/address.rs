//! `SCHEME://[USER[:PASSWORD]@]HOST[:PORT][,HOST…][/TOPIC][?OPTION=VALUE&…]`.
//!
//! It is not read as a URL, in which MQTT's `#` would start a fragment and a list of hosts would be an error.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use percent_encoding::percent_decode_str;
use tokio_rustls::rustls::ClientConfig;

use super::Trouble;
use crate::tls;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Nats,
    Mqtt,
}

const SCHEMES: [(&str, Protocol, bool); 4] = [
    ("nats", Protocol::Nats, false),
    ("tls", Protocol::Nats, true),
    ("mqtt", Protocol::Mqtt, false),
    ("mqtts", Protocol::Mqtt, true),
];

/// The options that any address may have.
const COMMON: [&str; 4] = ["ca", "cert", "key", "password-file"];

#[derive(Clone)]
pub struct Address {
    pub protocol: Protocol,
    pub uses_tls: bool,
    pub user: Option<String>,
    password: Option<String>,
    /// Each with its port.
    pub hosts: Vec<String>,
    pub topic: String,
    options: BTreeMap<String, String>,
}

impl Address {
    /// Whether the text starts with a scheme of a connector.
    pub fn is_one(text: &str) -> bool {
        text.split_once("://").is_some_and(|(scheme, _)| SCHEMES.iter().any(|known| known.0 == scheme))
    }

    pub fn parse(text: &str) -> Result<Address, Trouble> {
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        let Some(&(_, protocol, is_secure)) = SCHEMES.iter().find(|known| known.0 == scheme) else {
            let help = "write one such as nats://localhost:4222 or mqtt://localhost/alerts";
            return Err(Trouble::usage("an address starts with nats://, tls://, mqtt:// or mqtts://", help));
        };
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        // NATS's own tools repeat the scheme, and the login, before each host of a list.
        let rest = rest.replace(&format!(",{scheme}://"), ",");
        let (rest, query) = rest.split_once('?').unwrap_or((&rest, ""));
        let (authority, topic) = rest.split_once('/').unwrap_or((rest, ""));
        let login = authority.split(',').next().and_then(|first| Some(first.rsplit_once('@')?.0));
        let (user, password) = match login.map(|login| login.split_once(':').ok_or(login)) {
            Some(Ok((user, password))) => (Some(decode(user)), Some(decode(password))),
            Some(Err(user)) => (Some(decode(user)), None),
            None => (None, None),
        };
        let option = |pair: &str| pair.split_once('=').map(|(name, value)| (name.into(), decode(value)));
        let options: BTreeMap<String, String> =
            (query.split('&').filter(|pair| !pair.is_empty()).map(option).collect::<Option<_>>()).ok_or_else(|| {
                Trouble::usage("an option in the address has no value", "write ?NAME=VALUE&NAME=VALUE")
            })?;
        let uses_tls = is_secure || ["ca", "cert"].iter().any(|name| options.contains_key(*name));
        let port = match (protocol, uses_tls) {
            (Protocol::Nats, _) => 4222,
            (Protocol::Mqtt, false) => 1883,
            (Protocol::Mqtt, true) => 8883,
        };
        let hosts = authority.split(',').map(|host| with_port(host, port)).collect::<Result<_, _>>()?;
        Ok(Address { protocol, uses_tls, user, password, hosts, topic: decode(topic), options })
    }

    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.get(name).map(String::as_str)
    }

    pub fn switch(&self, name: &str) -> Result<bool, Trouble> {
        let refusal = |_| Trouble::usage(format!("{self}: `{name}` is either true or false"), "");
        self.option(name).unwrap_or("false").parse().map_err(refusal)
    }

    /// Refuses any option but these and the common ones.
    pub fn allow(&self, own: &[&str]) -> Result<(), Trouble> {
        let creds = (self.protocol == Protocol::Nats).then_some("creds");
        let known: Vec<&str> = own.iter().copied().chain(COMMON).chain(creds).collect();
        match self.options.keys().find(|name| !known.contains(&name.as_str())) {
            Some(name) => {
                Err(Trouble::usage(format!("{self} has no option `{name}`"), format!("it takes {}", known.join(", "))))
            }
            None => Ok(()),
        }
    }

    /// Trusts `ca`, or else the system's authorities, and shows `cert` if the server asks.
    pub(super) fn tls(&self) -> Result<ClientConfig, Trouble> {
        let file = |option| self.option(option).map(Path::new);
        let identity = file("cert").map(|cert| (cert, file("key").unwrap_or(cert)));
        tls::client(file("ca"), identity).map_err(|cause| Trouble::usage(cause, ""))
    }

    pub fn password(&self) -> Result<Option<String>, Trouble> {
        let Some(path) = self.option("password-file") else { return Ok(self.password.clone()) };
        let text = std::fs::read_to_string(path).map_err(|error| Trouble::unreadable(path, error))?;
        Ok(Some(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into()))
    }
}

/// The error does not quote it, since a password with a `/` in it would be taken for a host.
fn with_port(host: &str, default: u16) -> Result<String, Trouble> {
    let host = host.rsplit('@').next().unwrap_or_default();
    match host.rsplit_once(':').filter(|_| !host.ends_with(']')) {
        None if !host.is_empty() => Ok(format!("{host}:{default}")),
        Some((name, port)) if !name.is_empty() && port.parse::<u16>().is_ok() => Ok(host.into()),
        _ => Err(Trouble::usage(
            "the address needs a host, and any port has to be a number",
            "in a password, write `/` as %2F, `?` as %3F and `,` as %2C",
        )),
    }
}

/// Without the login and the options, so it is safe in any message.
impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = SCHEMES.iter().find(|known| (known.1, known.2) == (self.protocol, self.uses_tls));
        write!(out, "{}://{}", scheme.map_or("", |known| known.0), self.hosts.join(","))?;
        if self.topic.is_empty() { Ok(()) } else { write!(out, "/{}", self.topic) }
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
            let trouble = Address::parse(text).err().expect(text);
            assert!(!trouble.cause.contains("secret"));
        }
    }
}
