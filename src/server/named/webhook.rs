//! A subscription's webhook: its address, its secret, and what becomes of an event that it refuses.

use crate::connectors::webhook::SigningSecret;
use crate::http_client::Url;
use crate::server::error::{Error, Result};
use crate::server::random::random;

#[derive(Clone, PartialEq)]
pub struct Webhook {
    pub url: Url,
    pub secret: SigningSecret,
    /// An event that is refused for good is set aside. Otherwise it is sent until it is taken or skipped.
    pub sets_aside: bool,
}

impl Webhook {
    /// With no secret, one is made.
    pub fn new(url: &str, secret: Option<String>, sets_aside: bool) -> Result<Webhook> {
        let url = Url::parse(url).map_err(|cause| Error::invalid(format!("the webhook's URL {cause}")))?;
        let secret = secret.map_or_else(|| Ok(SigningSecret::from_key(&random::<32>())), SigningSecret::parse);
        let secret = secret.map_err(|error| Error::invalid(format!("{error}; leave it out to get one")))?;
        Ok(Webhook { url, secret, sets_aside })
    }
}
