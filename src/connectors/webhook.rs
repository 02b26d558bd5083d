//! One request to a webhook, with the headers and the answers that Standard Webhooks specifies.

use std::time::{Duration, SystemTime};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use reqwest::header::RETRY_AFTER;
use reqwest::{RequestBuilder, Response, StatusCode};
use ring::hmac;
use tokio::time::timeout;

use super::{Handling, SendFailure};
use crate::clock::wall_clock;
use crate::event::time::{SECOND, format_span};
use crate::http_client::{ClientError, read_body};

pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);
const SECRET_PREFIX: &str = "whsec_";
/// An answer's body is read only so that the connection can be used again, and only within these limits.
const BODY_TIMEOUT: Duration = Duration::from_millis(250);
const MAX_BODY_BYTES: usize = 64 << 10;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// These refusals are not about the event, so the same request may be taken later.
const PASSING_REFUSALS: [StatusCode; 5] = [
    StatusCode::UNAUTHORIZED,
    StatusCode::PROXY_AUTHENTICATION_REQUIRED,
    StatusCode::REQUEST_TIMEOUT,
    StatusCode::TOO_EARLY,
    StatusCode::TOO_MANY_REQUESTS,
];

#[derive(Clone, PartialEq)]
pub struct SigningSecret {
    pub text: String,
    key: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
#[error("a webhook's secret is `whsec_` and 24 to 64 bytes in base64")]
pub struct BadSecret;

impl SigningSecret {
    pub fn from_key(key: &[u8]) -> SigningSecret {
        SigningSecret { text: format!("{SECRET_PREFIX}{}", BASE64_STANDARD.encode(key)), key: key.into() }
    }

    pub fn parse(text: String) -> Result<SigningSecret, BadSecret> {
        match BASE64_STANDARD.decode(text.strip_prefix(SECRET_PREFIX).unwrap_or(&text)) {
            Ok(key) if (24..=64).contains(&key.len()) => Ok(SigningSecret { text, key }),
            _ => Err(BadSecret),
        }
    }

    fn sign(&self, id: &str, timestamp: &str, body: &str) -> String {
        let key = hmac::Key::new(hmac::HMAC_SHA256, &self.key);
        let tag = hmac::sign(&key, format!("{id}.{timestamp}.{body}").as_bytes());
        format!("v1,{}", BASE64_STANDARD.encode(tag))
    }
}

pub struct Post<'a> {
    pub id: &'a str,
    pub body: String,
    pub secret: Option<&'a SigningSecret>,
    pub timeout: Duration,
}

impl Post<'_> {
    /// `request` has the URL, and any other headers.
    pub async fn send(self, mut request: RequestBuilder) -> Result<(), SendFailure> {
        let timestamp = (wall_clock() / SECOND).to_string();
        request = request.header("webhook-id", self.id).header("webhook-timestamp", &timestamp);
        if let Some(secret) = self.secret {
            request = request.header("webhook-signature", secret.sign(self.id, &timestamp, &self.body));
        }
        let Ok(sent) = timeout(self.timeout, request.body(self.body).send()).await else {
            let waited = format_span(self.timeout.as_nanos() as i64);
            return Err(SendFailure::retry(format!("it did not answer in {waited}")));
        };
        let response = sent.map_err(|error| SendFailure::retry(ClientError::from(error)))?;
        let outcome = judge(response.status(), retry_after(&response));
        _ = timeout(BODY_TIMEOUT, read_body(response, MAX_BODY_BYTES)).await;
        outcome
    }
}

fn judge(status: StatusCode, retry_after: Option<Duration>) -> Result<(), SendFailure> {
    if status.is_success() {
        return Ok(());
    }
    let handling = match retry_after {
        _ if status == StatusCode::GONE => Handling::Stop,
        None if status.is_client_error() && !PASSING_REFUSALS.contains(&status) => Handling::SetAside,
        wait => Handling::Retry(wait.unwrap_or_default().min(LONGEST_RETRY_AFTER)),
    };
    let note = if status.is_redirection() { ", and redirects are not followed" } else { "" };
    Err(SendFailure { cause: format!("it answered {status}{note}"), handling })
}

/// The header is a number of seconds, or a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    match text.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default()),
    }
}
