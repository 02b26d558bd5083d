//! `--to`: a named subscription supplies a relay with events.

use std::sync::Arc;

use async_trait::async_trait;

use crate::broker::Globs;
use crate::clock::wall_clock;
use crate::codec::DecodePlan;
use crate::connectors::{Address, ConnectorError, Message, Relay, Supply};
use crate::event::time::{DAY, SECOND};
use crate::event::{Nanos, Path, Value, json};
use crate::server::access::Permissions;
use crate::server::error::Error;
use crate::server::named::{Delivery, NamedSubscription, NamedSubscriptions, Terms, message_id};
use crate::server::state::{Phase, Shared};
use crate::server::subscriptions::{FilterSpec, Start};

const PULL_TIMEOUT: Nanos = 60 * SECOND;

#[derive(Debug, thiserror::Error)]
#[error("{address}: {source}")]
pub struct CannotSubscribe {
    address: String,
    source: Error,
}

impl ConnectorError for CannotSubscribe {
    fn is_usage(&self) -> bool {
        true
    }
}

pub struct SubscriptionSupply {
    shared: Arc<Shared>,
    subscription: Arc<NamedSubscription>,
    address: String,
    /// Without `only=` it sends just what the rules detect, so that input does not go back to where it came from.
    only_detections: bool,
    type_field: Path,
    /// The sequence number of the last event that it has pulled.
    last_pulled: Option<u64>,
}

impl SubscriptionSupply {
    /// The subscription's name comes from the address, so that with a data folder it goes on from its cursor after a
    /// restart.
    pub async fn open(
        shared: &Arc<Shared>,
        registry: &Arc<NamedSubscriptions>,
        address: &Address,
    ) -> Result<SubscriptionSupply, CannotSubscribe> {
        let types = address.option("only").map(String::from);
        let only_detections = types.is_none();
        let name = format!("to-{:08x}", crc32fast::hash(format!("{address} {types:?}").as_bytes()));
        let operator = Permissions::full();
        let terms = Terms {
            filter: FilterSpec { types, ..FilterSpec::default() },
            lease: None,
            ack_within: DAY,
            webhook: None,
            owner: operator.name.clone(),
            permitted: Globs::all(),
        };
        let put = registry.put(name, terms, Start::Now, operator).await;
        let subscription = put.map_err(|source| CannotSubscribe { address: address.to_string(), source })?.subscription;
        // It is the operator's, so no client may keep it waiting for memory.
        subscription.leave_memory_pool();
        Ok(SubscriptionSupply {
            shared: Arc::clone(shared),
            subscription,
            address: address.to_string(),
            only_detections,
            type_field: Path::name("type"),
            last_pulled: None,
        })
    }

    /// At least one event, or `None` once there will be no more.
    async fn pull(&self) -> Option<Vec<Delivery>> {
        loop {
            let is_log_complete = self.shared.health.phase() == Phase::Stopped;
            let pulled = self.subscription.pull(Relay::BATCH, wall_clock() + PULL_TIMEOUT).await;
            let events = pulled.expect("it has no condition, and memory of its own").events;
            if !events.is_empty() {
                return Some(events);
            }
            if is_log_complete || self.subscription.is_closed() {
                return None;
            }
        }
    }

    fn is_detection(&self, event: &str, plan: &DecodePlan) -> bool {
        let name = json::find(&Value::Json(event.into()), &self.type_field.0);
        name.text().is_some_and(|name| plan.is_rule(&name))
    }
}

#[async_trait]
impl Supply for SubscriptionSupply {
    async fn next_batch(&mut self) -> Option<Vec<Message>> {
        let deliveries = self.pull().await?;
        let plan = self.shared.plan.get();
        let mut messages = Vec::new();
        for Delivery { seq, json, is_gap } in deliveries {
            self.last_pulled = Some(seq);
            if is_gap {
                tracing::error!(to = self.address, gap = &*json, "events left the log before they were sent");
            } else if !self.only_detections || self.is_detection(&json, &plan) {
                let id = format!("{}-{}", self.shared.log.id, message_id(seq, &json));
                messages.push(Message { id, json: json.to_string() });
            }
        }
        Some(messages)
    }

    /// If this is not stored, a restart sends the events again, under the same ids.
    fn acknowledge(&mut self) {
        self.subscription.acknowledge(&[], self.last_pulled);
    }
}
