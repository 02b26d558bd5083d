//! Sends a subscription's events to its webhook.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;

use super::subscription::NamedSubscription;
use super::supply::{Receiver, SubscriptionSupply};
use super::webhook::Webhook;
use crate::connectors::webhook::{ANSWER_TIMEOUT, Post};
use crate::connectors::{Delivered, Handling, Message, Pauses, Relay, Sink};
use crate::http_client::Client;
use crate::server::reporter::log_reporter;
use crate::server::state::Shared;

const PAUSES: Pauses = Pauses { first: Duration::from_millis(250), longest: Duration::from_secs(300) };

/// Gives the task that does so.
pub fn relay(
    shared: &Arc<Shared>,
    named: &Arc<NamedSubscription>,
    webhook: Webhook,
) -> impl Future<Output = ()> + use<> {
    let client = Client::new(&webhook.url, None);
    let sink = WebhookSink { shared: Arc::clone(shared), named: Arc::clone(named), webhook, client };
    let name = format!("the webhook of {}", named.name);
    let relay = Relay::new(name, Box::new(sink), Arc::default(), &log_reporter());
    let supply = SubscriptionSupply::new(shared, named, Receiver::Webhook, &relay);
    if let Some(cause) = named.webhook_failure() {
        tracing::error!(subscription = named.name, cause, "a webhook is held back");
    }
    relay.run(supply)
}

struct WebhookSink {
    shared: Arc<Shared>,
    named: Arc<NamedSubscription>,
    webhook: Webhook,
    client: Client,
}

#[async_trait]
impl Sink for WebhookSink {
    fn pauses(&self) -> Pauses {
        PAUSES
    }

    async fn send(&mut self, messages: &[Message]) -> Delivered {
        let (access, terms) = (&self.shared.config.access, &self.named.terms);
        access.wait_until(|| terms.check_webhook(access).is_ok()).await;

        let Message { seq, id, json } = &messages[0];
        let body = format!(r#"{{"seq":{seq},"event":{json}}}"#);
        let request =
            self.client.request(Method::POST, &self.webhook.url.text).header(CONTENT_TYPE, "application/json");
        let post = Post { id, body, secret: Some(&self.webhook.secret), timeout: ANSWER_TIMEOUT };
        let mut outcome = post.send(request).await;
        if let Err(failure) = &mut outcome {
            self.client.disconnect();
            if failure.handling == Handling::SetAside && !self.webhook.sets_aside {
                failure.handling = Handling::Retry(Duration::ZERO);
            }
            if let (Handling::Retry(_), Some(max)) = (&failure.handling, terms.max_deliveries) {
                if self.named.queue().count_delivery(*seq) >= max {
                    failure.handling = Handling::SetAside;
                }
                self.named.store_queue();
            }
        }
        Delivered::first(outcome)
    }
}
