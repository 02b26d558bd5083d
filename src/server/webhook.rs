//! Delivery by webhook, as Standard Webhooks specifies: one signed POST for each event, in order, until it is taken.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{Method, StatusCode};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use ring::hmac;

use super::client::{Client, Url};
use super::error::{Error, Result};
use super::handle::{Handle, Phase};
use super::named::Named;
use super::{lock, message_id, random, wall_clock};
use crate::broker::Seq;
use crate::event::time::SECOND;

const SECRET_PREFIX: &str = "whsec_";
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
const WAIT_FOR_MEMORY: Duration = Duration::from_secs(1);
const ANSWER_WITHIN: Duration = Duration::from_secs(15);

#[derive(Clone, PartialEq)]
pub struct Webhook {
    pub url: Url,
    pub secret: String,
    key: Vec<u8>,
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

    fn signature(&self, id: &str, timestamp: &str, body: &str) -> String {
        let tag =
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.key), format!("{id}.{timestamp}.{body}").as_bytes());
        format!("v1,{}", BASE64_STANDARD.encode(tag))
    }

    async fn post(&self, client: &mut Client, id: &str, body: &str) -> std::result::Result<(), String> {
        let timestamp = (wall_clock() / SECOND).to_string();
        let headers = [
            ("content-type", "application/json"),
            ("webhook-id", id),
            ("webhook-timestamp", &timestamp),
            ("webhook-signature", &self.signature(id, &timestamp, body)),
        ];
        let exchange = async {
            let response = client.send(Method::POST, &self.url.path, &headers, body.to_owned().into()).await?;
            let status = response.status();
            // Only so that the connection can be used again.
            _ = tokio::time::timeout(FIRST_RETRY, super::client::read_body(response, 64 << 10)).await;
            match status {
                _ if status.is_success() => Ok(()),
                _ if status.is_redirection() => Err(format!("it answered {status}, and redirects are not followed")),
                _ => Err(format!("it answered {status}")),
            }
        };
        tokio::time::timeout(ANSWER_WITHIN, exchange).await.unwrap_or_else(|_| Err("it did not answer in 15s".into()))
    }
}

pub async fn deliver(handle: Handle, named: Arc<Named>, hook: Webhook) {
    let (access, name) = (&handle.config.access, &named.stats.name);
    // It may come from a data folder that was last opened with other flags.
    let refusal = access.check_webhook(&hook.url).err().map(|error| error.message).or_else(|| {
        let is_permitted = access.still_permits(&named.terms.owner, &named.terms.permitted);
        (!is_permitted).then(|| "the token that made it no longer has the same types".into())
    });
    if let Some(cause) = refusal {
        tracing::error!(subscription = name, cause, "a webhook is held back");
        *lock(&named.failure) = Some(cause);
        return;
    }
    let mut client = Client::new(hook.url.clone(), None);
    while *handle.phase.borrow() < Phase::Stopped {
        let lent = match handle.pull(&named, 1, wall_clock() + 60 * SECOND).await {
            Ok(lent) => lent,
            Err(error) => {
                *lock(&named.failure) = Some(error.message);
                if error.status == StatusCode::GONE {
                    return;
                }
                tokio::time::sleep(WAIT_FOR_MEMORY).await;
                continue;
            }
        };
        for &(seq, ref event) in &lent.events {
            let (id, body) = (webhook_id(&handle, name, seq, event), format!(r#"{{"seq":{seq},"event":{event}}}"#));
            let mut delay = FIRST_RETRY;
            while let Err(cause) = hook.post(&mut client, &id, &body).await {
                tracing::warn!(subscription = name, seq, cause, "a webhook failed");
                *lock(&named.failure) = Some(cause);
                client.disconnect();
                tokio::time::sleep(delay.mul_f64(0.75 + f64::from(random::<1>()[0]) / 1024.0)).await;
                delay = LONGEST_RETRY.min(2 * delay);
            }
            *lock(&named.failure) = None;
            // If it is not stored, a restart sends the event again, under the same id.
            _ = handle.acknowledge(&named, &[seq], None).1.stored(&handle).await;
        }
    }
}

/// The same for each attempt. It has no full stop, which parts the pieces that are signed.
fn webhook_id(handle: &Handle, name: &str, seq: Seq, event: &str) -> String {
    format!("msg_{}_{:08x}_{}", handle.log_id, crc32fast::hash(name.as_bytes()), message_id::of_event(seq, event))
}
