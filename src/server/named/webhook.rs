//! A webhook's address and secret, and one signed POST to it, as Standard Webhooks specifies.

use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use reqwest::{Method, StatusCode};
use ring::hmac;
use tokio::time::timeout;

use crate::clock::wall_clock;
use crate::event::time::SECOND;
use crate::server::client::{Client, ClientError, Url, read_body};
use crate::server::error::{Error, Result};
use crate::server::random::random;

const SECRET_PREFIX: &str = "whsec_";
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);
/// An answer's body is read only so that the connection can be used again, and only within these limits.
const BODY_TIMEOUT: Duration = Duration::from_millis(250);
const MAX_BODY_BYTES: usize = 64 << 10;

#[derive(Clone, PartialEq)]
pub struct Webhook {
    pub url: Url,
    pub secret: String,
    /// The secret's bytes.
    key: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum PostError {
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error("it did not answer in {}s", ANSWER_TIMEOUT.as_secs())]
    Timeout,
    #[error("it answered {0}, and redirects are not followed")]
    Redirected(StatusCode),
    #[error("it answered {0}")]
    Refused(StatusCode),
}

impl Webhook {
    /// With no secret, one is made.
    pub fn new(url: &str, secret: Option<String>) -> Result<Webhook> {
        let url = Url::parse(url).map_err(|cause| Error::invalid(format!("the webhook's URL {cause}")))?;
        let secret = secret.unwrap_or_else(|| format!("{SECRET_PREFIX}{}", BASE64_STANDARD.encode(random::<32>())));
        match BASE64_STANDARD.decode(secret.strip_prefix(SECRET_PREFIX).unwrap_or(&secret)) {
            Ok(key) if (24..=64).contains(&key.len()) => Ok(Webhook { url, secret, key }),
            _ => Err(Error::invalid(
                "a webhook's secret is `whsec_` and 24 to 64 bytes in base64; leave it out to get one",
            )),
        }
    }

    pub(super) async fn post(&self, client: &mut Client, id: &str, body: &str) -> Result<(), PostError> {
        let timestamp = (wall_clock() / SECOND).to_string();
        let request = client
            .request(Method::POST, &self.url.text)
            .header("content-type", "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", &timestamp)
            .header("webhook-signature", self.signature(id, &timestamp, body))
            .body(body.to_owned());
        let Ok(sent) = timeout(ANSWER_TIMEOUT, request.send()).await else { return Err(PostError::Timeout) };
        let response = sent.map_err(ClientError::from)?;
        let status = response.status();
        _ = timeout(BODY_TIMEOUT, read_body(response, MAX_BODY_BYTES)).await;
        if status.is_success() {
            Ok(())
        } else if status.is_redirection() {
            Err(PostError::Redirected(status))
        } else {
            Err(PostError::Refused(status))
        }
    }

    fn signature(&self, id: &str, timestamp: &str, body: &str) -> String {
        let key = hmac::Key::new(hmac::HMAC_SHA256, &self.key);
        let tag = hmac::sign(&key, format!("{id}.{timestamp}.{body}").as_bytes());
        format!("v1,{}", BASE64_STANDARD.encode(tag))
    }
}
