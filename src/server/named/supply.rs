//! A named subscription supplies a relay with events, and logs what the relay gives up.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::subscription::NamedSubscription;
use crate::broker::{KeptEvent, Seq, THROTTLED, UNDELIVERED};
use crate::clock::wall_clock;
use crate::connectors::{Message, OutputStatus, Rate, Relay, Supply, message_id};
use crate::event::Nanos;
use crate::event::time::SECOND;
use crate::server::error::ErrorKind;
use crate::server::state::{Phase, Shared};
use crate::server::subscriptions::about_subscription;

const WAIT_FOR_EVENT: Nanos = 60 * SECOND;
const WAIT_FOR_MEMORY: Duration = Duration::from_secs(1);

/// Where the relay sends the events.
#[derive(PartialEq)]
pub enum Receiver {
    Webhook,
    /// That of a `--to`.
    Connector,
    /// With its name.
    Action(String),
}

pub struct SubscriptionSupply {
    shared: Arc<Shared>,
    named: Arc<NamedSubscription>,
    receiver: Receiver,
    status: Arc<OutputStatus>,
    /// The number of the last event that it has pulled.
    last_pulled: Option<Seq>,
    /// Every event before this one had been acknowledged when it was made.
    first_unacknowledged: Seq,
}

impl SubscriptionSupply {
    pub fn new(shared: &Arc<Shared>, named: &Arc<NamedSubscription>, receiver: Receiver, relay: &Relay) -> Self {
        let status = Arc::clone(relay.status());
        named.set_output(Arc::clone(&status));
        let first_unacknowledged = {
            let queue = named.queue();
            queue.first_lent().map_or(Seq::MAX, |lent| lent.seq).min(queue.cursor().seq)
        };
        let (shared, named) = (Arc::clone(shared), Arc::clone(named));
        SubscriptionSupply { shared, named, receiver, status, last_pulled: None, first_unacknowledged }
    }

    /// Whether it ends as the server begins to stop, while its acknowledgements can still be stored. Then a restart
    /// repeats nothing. Otherwise it goes on to the end of the log.
    pub fn ends_before_log(&self) -> bool {
        matches!(self.receiver, Receiver::Action(_)) && self.shared.log.has_store()
    }

    /// At least one event, or `None` once there will be no more.
    async fn pull(&self, size: usize) -> Option<Vec<KeptEvent>> {
        let max = if self.receiver == Receiver::Connector { size } else { 1 };
        loop {
            let is_log_complete = self.shared.health.phase() == Phase::Stopped;
            match self.named.pull(max, None, wall_clock() + WAIT_FOR_EVENT).await {
                Ok(pull) if !pull.events.is_empty() => {
                    return Some(pull.events.into_iter().map(|it| it.event).collect());
                }
                Ok(_) if is_log_complete => return None,
                Ok(_) if self.named.is_closed() => break self.status.stop("its subscription was deleted".into()),
                Ok(_) => {}
                Err(error) if error.kind == ErrorKind::Gone => break self.status.stop(error.message),
                Err(error) => {
                    self.status.set_failure(Some(error.message));
                    tokio::time::sleep(WAIT_FOR_MEMORY).await;
                }
            }
        }
        None
    }

    /// The same for each try. It has no full stop, since that separates the parts of a webhook that are signed.
    fn id_of(&self, seq: Seq, json: &str) -> String {
        let (log, own) = (&self.shared.log.id, message_id(seq, json));
        match self.receiver {
            Receiver::Connector => format!("{log}-{own}"),
            _ => format!("msg_{log}_{:08x}_{own}", crc32fast::hash(self.named.name.as_bytes())),
        }
    }

    fn with_action(&self, mut fields: Value) -> Value {
        if let Receiver::Action(name) = &self.receiver {
            fields["action"] = name.as_str().into();
        }
        fields
    }

    fn report(&self, name: &'static str, fields: String) {
        self.shared.jobs.submit(move |transaction| transaction.broker.report(name, &fields, transaction.now));
    }
}

#[async_trait]
impl Supply for SubscriptionSupply {
    async fn next_batch(&mut self, size: usize) -> Option<Vec<Message>> {
        let deliveries = tokio::select! {
            biased;
            () = self.shared.health.reached(Phase::Stopping), if self.ends_before_log() => return None,
            deliveries = self.pull(size) => deliveries?,
        };
        let mut messages = Vec::new();
        for event in deliveries {
            self.last_pulled = Some(event.seq);
            if event.is_gap && self.receiver != Receiver::Webhook {
                let subscription = &self.named.name;
                tracing::error!(subscription, gap = &*event.json, "events left the log before they were sent");
            } else {
                messages.push(Message {
                    seq: event.seq,
                    id: self.id_of(event.seq, &event.json),
                    json: event.json.to_string(),
                });
            }
        }
        Some(messages)
    }

    /// If this is not stored, a restart sends the events again, under the same ids.
    async fn acknowledge(&mut self) {
        let acknowledged = self.named.acknowledge(&[], self.last_pulled);
        if self.receiver != Receiver::Connector && self.shared.health.phase() < Phase::Stopped {
            _ = acknowledged.stored().await;
        }
    }

    /// The whole id is compared, since a data folder that is restored from a copy gives its old numbers to new events.
    async fn seq_of(&mut self, id: &str) -> Option<u64> {
        let seq = id.split('-').nth(1)?.parse().ok().filter(|seq| *seq >= self.first_unacknowledged)?;
        let json = self.shared.log.stored_json(seq).await?;
        (self.id_of(seq, &json) == id).then_some(seq)
    }

    fn set_aside(&mut self, message: &Message, cause: &str) {
        let fields = self.with_action(json!({"seq": message.seq, "error": cause}));
        if let Some(fields) = self.named.undelivered_fields(fields, &message.json) {
            self.report(UNDELIVERED, fields);
        }
    }

    fn left_out(&mut self, count: u64, rate: Rate) {
        let fields = self.with_action(json!({"count": count, "at_most": rate.to_string()}));
        self.report(THROTTLED, about_subscription(&self.named.name, &self.named.terms.owner, fields).to_string());
    }

    async fn skipped(&mut self) {
        self.named.all_acknowledged().await;
    }

    /// A subscription's owner starts its webhook again with a `PUT`, which replaces this.
    async fn resumes(&mut self) -> bool {
        if self.receiver == Receiver::Webhook {
            return std::future::pending().await;
        }
        self.shared.reloads.notified().await;
        true
    }
}
