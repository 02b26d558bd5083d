//! What a connector is to connect to, or listen on.

#[cfg(connectors)]
mod client;
mod listening;

use std::collections::BTreeMap;
use std::{fmt, fs, io};

use super::ConnectorError;
use crate::event::Nanos;
use crate::event::time::SECOND;
use crate::syntax::parse_duration;

/// The options that any address may have.
const COMMON_OPTIONS: [&str; 4] = ["ca", "cert", "key", "password-file"];
const DEFAULT_HOLD: Nanos = 300 * SECOND;

#[derive(Clone)]
pub struct Address {
    scheme: &'static str,
    pub uses_tls: bool,
    pub user: Option<String>,
    password: Option<String>,
    /// Each with its port.
    pub hosts: Vec<String>,
    pub topic: String,
    options: BTreeMap<String, String>,
    /// For an output, the id of the stored log whose events it sends. It is the same after a restart.
    pub log_id: Option<String>,
}

/// None quotes the text of an address, which may have a password in any part if it is malformed.
#[derive(Debug, thiserror::Error)]
pub enum AddressError {
    #[error("an address starts with {known}")]
    UnknownScheme { known: String },
    #[error("the address needs a host, and any port has to be a number")]
    BadHost,
    #[error("an option in the address has no value")]
    OptionWithoutValue,
    #[error("{address} has no option `{name}`")]
    UnknownOption { address: String, name: String, known: Vec<&'static str> },
    #[error("{address}: `{name}` is either true or false")]
    NotBoolean { address: String, name: &'static str },
    #[cfg(feature = "mqtt")]
    #[error("{address}: `{name}` is a whole number")]
    NotACount { address: String, name: &'static str },
    #[error("{address}: `{name}` is a span such as 30s or 5m")]
    NotASpan { address: String, name: &'static str },
    #[error("cannot read {path}: {source}")]
    UnreadableFile { path: String, source: io::Error },
    #[cfg(nats_or_mqtt)]
    #[error(transparent)]
    Tls(crate::tls::TlsError),
}

impl ConnectorError for AddressError {
    fn help(&self) -> String {
        match self {
            Self::UnknownScheme { .. } => "write one such as nats://localhost:4222 or mqtt://localhost/alerts".into(),
            Self::BadHost => "in a password, write `/` as %2F, `?` as %3F and `,` as %2C".into(),
            Self::OptionWithoutValue => "write ?NAME=VALUE&NAME=VALUE".into(),
            Self::UnknownOption { known, .. } => format!("it takes {}", known.join(", ")),
            _ => String::new(),
        }
    }

    fn is_usage(&self) -> bool {
        true
    }
}

impl Address {
    pub fn scheme(&self) -> &'static str {
        self.scheme
    }

    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.get(name).map(String::as_str)
    }

    /// False if it is not given.
    pub fn boolean_option(&self, name: &'static str) -> Result<bool, AddressError> {
        let value = self.option(name).unwrap_or("false");
        value.parse().map_err(|_| AddressError::NotBoolean { address: self.to_string(), name })
    }

    #[cfg(feature = "mqtt")]
    pub fn count_option(&self, name: &'static str) -> Result<Option<u64>, AddressError> {
        let not_a_count = |_| AddressError::NotACount { address: self.to_string(), name };
        self.option(name).map(|text| text.parse().map_err(not_a_count)).transpose()
    }

    /// The longest that the clock waits for an input that is down.
    pub fn hold(&self) -> Result<Nanos, AddressError> {
        let not_a_span = |_| AddressError::NotASpan { address: self.to_string(), name: "hold" };
        self.option("hold").map_or(Ok(DEFAULT_HOLD), |text| parse_duration(text).map_err(not_a_span))
    }

    #[cfg(feature = "kafka")]
    pub fn options(&self) -> impl Iterator<Item = (&str, &str)> {
        self.options.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Refuses any option but the common ones, those of this source or sink, and those of its connector. A name such as
    /// `header.NAME` stands for all that have its start.
    pub fn check_options(&self, own: &[&'static str], of_connector: &[&'static str]) -> Result<(), AddressError> {
        let known = [own, &COMMON_OPTIONS, of_connector].concat();
        let fits =
            |name: &str, known: &str| known.strip_suffix("NAME").map_or(name == known, |it| name.starts_with(it));
        match self.options.keys().find(|name| !known.iter().any(|known| fits(name, known))) {
            Some(name) => Err(AddressError::UnknownOption { address: self.to_string(), name: name.clone(), known }),
            None => Ok(()),
        }
    }

    pub fn password(&self) -> Result<Option<String>, AddressError> {
        let Some(path) = self.option("password-file") else { return Ok(self.password.clone()) };
        match fs::read_to_string(path) {
            Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into())),
            Err(source) => Err(AddressError::UnreadableFile { path: path.into(), source }),
        }
    }
}

/// Without the login and the options, so it is safe in any message.
impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}://{}", self.scheme, self.hosts.join(","))?;
        if !self.topic.is_empty() {
            write!(out, "/{}", self.topic)?;
        }
        Ok(())
    }
}
