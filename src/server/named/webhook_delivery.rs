//! The task that sends a subscription's events to its webhook: in order, and each until it is taken.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::message_id::message_id;
use super::subscription::{Delivery, NamedSubscription};
use super::webhook::Webhook;
use crate::clock::wall_clock;
use crate::event::Nanos;
use crate::event::time::SECOND;
use crate::server::access::Access;
use crate::server::client::Client;
use crate::server::error::{Error, ErrorKind, Result};
use crate::server::random::random;
use crate::server::state::{Phase, Shared};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
const WAIT_FOR_MEMORY: Duration = Duration::from_secs(1);
const WAIT_FOR_EVENT: Nanos = 60 * SECOND;

pub async fn run(shared: Arc<Shared>, named: Arc<NamedSubscription>, webhook: Webhook) {
    if let Err(refusal) = check_still_allowed(&shared.config.access, &named, &webhook) {
        tracing::error!(subscription = named.name, cause = refusal.message, "a webhook is held back");
        named.set_webhook_failure(Some(refusal.message));
        return;
    }
    let mut client = Client::new(&webhook.url, None);
    while shared.health.phase() < Phase::Stopped {
        let pulled = match named.pull(1, wall_clock() + WAIT_FOR_EVENT).await {
            Ok(pulled) => pulled,
            Err(error) => {
                named.set_webhook_failure(Some(error.message));
                if error.kind == ErrorKind::Gone {
                    return;
                }
                sleep(WAIT_FOR_MEMORY).await;
                continue;
            }
        };
        for event in &pulled.events {
            let id = webhook_id(&shared.log.id, &named.name, event);
            post_until_taken(&named, &webhook, &mut client, &id, event).await;
            // If this is not stored, a restart sends the event again, under the same id.
            _ = named.acknowledge(&[event.seq], None).storing.stored().await;
        }
    }
}

/// The subscription may come from a data folder that was last opened with other flags or tokens.
fn check_still_allowed(access: &Access, named: &NamedSubscription, webhook: &Webhook) -> Result<()> {
    access.check_webhook(&webhook.url)?;
    if !access.still_permits(&named.terms.owner, &named.terms.permitted) {
        return Err(Error::forbidden("the token that made it no longer has the same types"));
    }
    Ok(())
}

async fn post_until_taken(
    named: &NamedSubscription,
    webhook: &Webhook,
    client: &mut Client,
    id: &str,
    event: &Delivery,
) {
    let body = format!(r#"{{"seq":{},"event":{}}}"#, event.seq, event.json);
    let mut delay = FIRST_RETRY;
    while let Err(error) = webhook.post(client, id, &body).await {
        tracing::warn!(subscription = named.name, seq = event.seq, cause = %error, "a webhook failed");
        named.set_webhook_failure(Some(error.to_string()));
        client.disconnect();
        sleep(with_jitter(delay)).await;
        delay = LONGEST_RETRY.min(2 * delay);
    }
    named.set_webhook_failure(None);
}

/// Between three quarters of `delay` and all of it.
fn with_jitter(delay: Duration) -> Duration {
    let [byte] = random();
    delay.mul_f64(0.75 + f64::from(byte) / 1024.0)
}

/// The same for each try. It has no full stop, since that separates the parts that are signed.
fn webhook_id(log_id: &str, subscription: &str, event: &Delivery) -> String {
    format!("msg_{log_id}_{:08x}_{}", crc32fast::hash(subscription.as_bytes()), message_id(event.seq, &event.json))
}
