//! `--from` and `--to`: a publisher, and a named subscription, whose other ends are on NATS or MQTT.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;

use super::access::Grant;
use super::handle::{Handle, Phase};
use super::ingest::Publisher;
use super::named::{Named, Terms};
use super::start::Server;
use super::subscription::{OWN_GAP, Start};
use super::wish::Wish;
use super::{lock, message_id, wall_clock};
use crate::broker::Globs;
use crate::connectors::{Address, Input, Notice, Output, Trouble, Voice};
use crate::event::time::{DAY, SECOND};
use crate::event::{Path, Value, json};
use crate::telemetry::logging;

const BATCH: usize = 512;
const RETRY: Duration = Duration::from_millis(500);

impl Server {
    /// Outputs come first, so that they miss nothing.
    pub async fn connect(mut self, from: &[Address], to: &[Address]) -> Result<Server, Trouble> {
        let handle = self.handle.clone();
        let voice: Voice = Arc::new(move |notice| match notice {
            Notice::Note(text) => tracing::info!("{text}"),
            Notice::Warning(Trouble { cause, .. }) => {
                tracing::warn!(cause, "a connector is in trouble")
            }
        });
        for address in to {
            let output = Output::open(address, &voice).await?;
            let named = subscribe(&handle, address).await?;
            self.relays.spawn(relay(handle.clone(), named, output, address.option("only").is_none()));
        }
        for address in from {
            let input = Input::open(address, &handle.plan().program.input, &voice).await?;
            let publisher = Publisher {
                name: address.to_string().into(),
                format: None,
                permitted: Globs::all(),
                request_size: None,
            };
            self.publishers.spawn(take(handle.clone(), input, publisher));
            logging::write_plain(format!("listening on {address}\n"));
        }
        Ok(self)
    }
}

/// Its name comes from the address, so that with `--data` it goes on from its cursor after a restart.
async fn subscribe(handle: &Handle, address: &Address) -> Result<Arc<Named>, Trouble> {
    let (types, grant) = (address.option("only").map(String::from), Grant::full());
    let name = format!("to-{:08x}", crc32fast::hash(format!("{address} {types:?}").as_bytes()));
    let (wish, owner) = (Wish { types, ..Wish::default() }, grant.name.clone());
    let terms = Terms { wish, lease: None, ack_within: DAY, webhook: None, owner, permitted: Globs::all() };
    let made = handle.put_named(name, terms, Start::Now, grant).await;
    made.map(|(named, _)| named).map_err(|error| Trouble::usage(format!("{address}: {}", error.message), ""))
}

/// Messages are acknowledged once they are stored.
async fn take(handle: Handle, mut input: Input, publisher: Publisher) {
    loop {
        let lines = tokio::select! {
            biased;
            () = handle.reached(Phase::Stopping) => return,
            lines = input.next() => Bytes::from(lines),
        };
        while let Err(error) = handle.publish(publisher.clone(), lines.clone(), None).await {
            if error.status.is_client_error() {
                tracing::warn!(input = &*publisher.name, cause = error.message, "messages are unreadable");
                break;
            } else if *handle.phase.borrow() > Phase::Serving {
                return;
            }
            tokio::time::sleep(RETRY).await;
        }
        input.acknowledge().await;
    }
}

/// Without `only=` it sends what the rules detect, so that input does not go back to where it came from.
async fn relay(handle: Handle, named: Arc<Named>, mut output: Output, only_detections: bool) {
    let type_field = Path::name("type");
    // It is the operator's, so no client may keep it waiting for memory.
    lock(&named.ledger).leave_pool();
    loop {
        let is_last = *handle.phase.borrow() == Phase::Stopped;
        let lent = output.during(handle.pull(&named, BATCH, wall_clock() + 60 * SECOND)).await;
        let lent = lent.expect("it has no condition, and memory of its own").events;
        let Some(&(last, _)) = lent.last() else {
            if is_last || named.is_closed() {
                return;
            }
            continue;
        };
        let plan = handle.plan();
        let is_detection = |event: &str| {
            let name = json::find(&Value::Json(event.into()), &type_field.0);
            name.text().is_some_and(|name| plan.is_rule(&name))
        };
        let mut events = Vec::new();
        for (seq, event) in lent {
            if event.starts_with(OWN_GAP) {
                tracing::error!(to = output.name, gap = &*event, "events left the log before they were sent");
            } else if !only_detections || is_detection(&event) {
                events.push((format!("{}-{}", handle.log_id, message_id::of_event(seq, &event)), event.to_string()));
            }
        }
        output.send(events).await;
        // If this is not stored, a restart sends them again, under the same ids.
        handle.acknowledge(&named, &[], Some(last));
    }
}
