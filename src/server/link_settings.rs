//! What an operator sets of the links to other brokers.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_rustls::rustls::ClientConfig;

use crate::http_client::{Url, UrlError};
use crate::secret::{Secret, SecretError};
use crate::tls::{self, TlsError};

const LONGEST_NAME: usize = 64;

#[derive(Default)]
pub struct LinkSettings {
    /// A broker with none takes part in no link.
    pub name: Option<String>,
    /// Those of `--link` in order, and then those of `--peer`.
    pub addresses: Vec<LinkAddress>,
    /// How long the clock waits for a link that is down. `None` is for ever.
    pub wait: Option<Duration>,
    pub mirrors: Vec<MirrorSetting>,
}

#[derive(Clone)]
pub struct LinkAddress {
    /// Without its options.
    pub url: Url,
    pub is_peer: bool,
    pub token: Option<Secret>,
    pub trust: Option<Arc<ClientConfig>>,
    /// The first time, it leaves out what the other broker has logged so far.
    pub from_end: bool,
}

#[derive(Clone)]
pub struct MirrorSetting {
    pub table: String,
    /// With none, it is whichever has the table.
    pub broker: Option<String>,
}

/// It never quotes the address, which may have a secret.
#[derive(Debug, thiserror::Error)]
pub enum LinkAddressError {
    #[error("its URL {0}")]
    Url(#[from] UrlError),
    #[error("its options are token-file=FILE, token-env=VARIABLE, ca=FILE and from=end")]
    UnknownOption,
    #[error("it has `ca`, so its URL must start with https://")]
    NotSecure,
    #[error(transparent)]
    Token(#[from] SecretError),
    #[error(transparent)]
    Tls(#[from] TlsError),
}

impl LinkAddress {
    pub fn parse(text: &str, is_peer: bool) -> Result<LinkAddress, LinkAddressError> {
        let (place, options) = text.split_once('?').unwrap_or((text, ""));
        let scheme = if place.contains("://") { "" } else { "http://" };
        let url = Url::parse(&format!("{scheme}{}", place.trim_end_matches('/')))?;
        let mut address = LinkAddress { url, is_peer, token: None, trust: None, from_end: false };
        for option in options.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').ok_or(LinkAddressError::UnknownOption)?;
            match (name, &*percent_decode_str(value).decode_utf8_lossy()) {
                ("token-file", path) => address.token = Some(Secret::File(path.into())),
                ("token-env", variable) => address.token = Some(Secret::Variable(variable.into())),
                ("ca", _) if !address.url.is_secure => return Err(LinkAddressError::NotSecure),
                ("ca", path) => address.trust = Some(tls::client(Some(Path::new(path)), None)?.into()),
                ("from", start @ ("start" | "end")) => address.from_end = start == "end",
                _ => return Err(LinkAddressError::UnknownOption),
            }
        }
        address.token.as_ref().map(Secret::read).transpose()?;
        Ok(address)
    }
}

pub fn is_broker_name(name: &str) -> bool {
    (1..=LONGEST_NAME).contains(&name.len())
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character))
}
