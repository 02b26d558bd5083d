//! `--from` and `--to`: a publisher, and a named subscription, whose other ends are on NATS or MQTT.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;

use super::access::Permissions;
use super::error::ErrorKind;
use super::ingest::{Ingest, Publisher};
use super::lifecycle::Server;
use super::named::{Delivery, NamedSubscription, NamedSubscriptions, Terms, message_id};
use super::state::{Phase, Shared};
use super::subscriptions::{FilterSpec, Start};
use crate::broker::Globs;
use crate::clock::wall_clock;
use crate::connectors::{Address, Input, Notice, Output, Trouble, Voice};
use crate::event::time::{DAY, SECOND};
use crate::event::{Path, Value, json};
use crate::telemetry::logging;

const BATCH: usize = 512;
const RETRY: Duration = Duration::from_millis(500);

impl Server {
    /// Outputs come first, so that they miss nothing.
    pub async fn connect(mut self, from: &[Address], to: &[Address]) -> Result<Server, Trouble> {
        let services = Arc::clone(&self.services);
        let voice: Voice = Arc::new(move |notice| match notice {
            Notice::Note(text) => tracing::info!("{text}"),
            Notice::Warning(Trouble { cause, .. }) => {
                tracing::warn!(cause, "a connector is in trouble")
            }
        });
        for address in to {
            let output = Output::open(address, &voice).await?;
            let named = subscribe(&services.named, address).await?;
            self.relays.spawn(relay(Arc::clone(&services.shared), named, output, address.option("only").is_none()));
        }
        for address in from {
            let input = Input::open(address, &services.shared.plan.get().program.input, &voice).await?;
            let publisher = Publisher {
                name: address.to_string().into(),
                format: None,
                permitted: Globs::all(),
                request_size: None,
            };
            self.publishers.spawn(take(Arc::clone(&services.ingest), input, publisher));
            logging::write_plain(format!("listening on {address}\n"));
        }
        Ok(self)
    }
}

/// Its name comes from the address, so that with `--data` it goes on from its cursor after a restart.
async fn subscribe(registry: &Arc<NamedSubscriptions>, address: &Address) -> Result<Arc<NamedSubscription>, Trouble> {
    let types = address.option("only").map(String::from);
    let operator = Permissions::full();
    let name = format!("to-{:08x}", crc32fast::hash(format!("{address} {types:?}").as_bytes()));
    let terms = Terms {
        filter: FilterSpec { types, ..FilterSpec::default() },
        lease: None,
        ack_within: DAY,
        webhook: None,
        owner: operator.name.clone(),
        permitted: Globs::all(),
    };
    match registry.put(name, terms, Start::Now, operator).await {
        Ok(put) => Ok(put.subscription),
        Err(error) => Err(Trouble::usage(format!("{address}: {error}"), "")),
    }
}

/// Messages are acknowledged once they are stored.
async fn take(ingest: Arc<Ingest>, mut input: Input, publisher: Publisher) {
    loop {
        let lines = tokio::select! {
            biased;
            () = ingest.shared.health.reached(Phase::Stopping) => return,
            lines = input.next() => Bytes::from(lines),
        };
        while let Err(error) = ingest.publish(publisher.clone(), lines.clone(), None).await {
            if !matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Internal) {
                tracing::warn!(input = &*publisher.name, cause = error.message, "messages are unreadable");
                break;
            } else if ingest.shared.health.phase() > Phase::Serving {
                return;
            }
            tokio::time::sleep(RETRY).await;
        }
        input.acknowledge().await;
    }
}

/// Without `only=` it sends what the rules detect, so that input does not go back to where it came from.
async fn relay(shared: Arc<Shared>, named: Arc<NamedSubscription>, mut output: Output, only_detections: bool) {
    let type_field = Path::name("type");
    // It is the operator's, so no client may keep it waiting for memory.
    named.leave_memory_pool();
    loop {
        let is_last = shared.health.phase() == Phase::Stopped;
        let pulled = output.during(named.pull(BATCH, wall_clock() + 60 * SECOND)).await;
        let pulled = pulled.expect("it has no condition, and memory of its own").events;
        let Some(last) = pulled.last().map(|event| event.seq) else {
            if is_last || named.is_closed() {
                return;
            }
            continue;
        };
        let plan = shared.plan.get();
        let is_detection = |event: &str| {
            let name = json::find(&Value::Json(event.into()), &type_field.0);
            name.text().is_some_and(|name| plan.is_rule(&name))
        };
        let mut events = Vec::new();
        for Delivery { seq, json: event, is_gap } in pulled {
            if is_gap {
                tracing::error!(to = output.name, gap = &*event, "events left the log before they were sent");
            } else if !only_detections || is_detection(&event) {
                events.push((format!("{}-{}", shared.log.id, message_id(seq, &event)), event.to_string()));
            }
        }
        output.send(events).await;
        // If this is not stored, a restart sends them again, under the same ids.
        named.acknowledge(&[], Some(last));
    }
}
