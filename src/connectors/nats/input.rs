//! Messages from a subject: as they pass, or from the stream that keeps them.

use futures_util::{FutureExt, StreamExt};
use tokio::task::coop::unconstrained;

use super::consumer::Consumer;
use super::durable::Durable;
use super::{JetStream, connect};
use crate::connectors::topic::Unpacker;
use crate::connectors::{Address, Outage, Trouble, Voice};

/// The bytes after which a batch takes no more messages.
pub const GATHER: usize = 256 << 10;

pub enum Subscriber {
    Passing(async_nats::Subscriber),
    Durable(Box<Durable>),
}

impl Subscriber {
    pub async fn open(address: &Address, filter: &str, voice: &Voice) -> Result<Subscriber, Trouble> {
        let durable = address.option("durable");
        address.allow(if durable.is_some() { &["type", "durable"] } else { &["type", "queue", "durable"] })?;
        if durable
            .is_some_and(|name| name.is_empty() || name.contains(|c: char| !c.is_alphanumeric() && !"-_".contains(c)))
        {
            return Err(Trouble::usage("the name after durable= is not fit", "use letters, digits, `-` and `_`"));
        }
        let jetstream = JetStream { client: connect(address, voice).await? };
        let failure = |error: &dyn std::fmt::Display| Trouble::new(format!("cannot read {address}: {error}"), "");
        let Some(name) = durable else {
            let subscribed = match address.option("queue") {
                Some(queue) => jetstream.client.queue_subscribe(filter.to_owned(), queue.into()).await,
                None => jetstream.client.subscribe(filter.to_owned()).await,
            };
            let subscriber = subscribed.map_err(|error| failure(&error))?;
            jetstream.round_trip().await;
            return Ok(Subscriber::Passing(subscriber));
        };
        let stream = jetstream.stream_of(filter).await.map_err(|failed| failure(&failed))?.ok_or_else(|| {
            Trouble::new(format!("no stream keeps {address}"), "make one, or leave durable= out to take what passes")
        })?;
        let consumer = Consumer { stream, name: name.into(), filter: filter.into() };
        match Durable::open(jetstream, consumer, Outage::new(address, voice)).await {
            Ok(durable) => Ok(Subscriber::Durable(Box::new(durable))),
            Err(trouble) => Err(Trouble { help: trouble.help, ..failure(&trouble.cause) }),
        }
    }

    /// Waits for a message, and adds those that have come behind it.
    pub async fn gather(&mut self, unpacker: &mut Unpacker) {
        let subscriber = match self {
            Subscriber::Passing(subscriber) => subscriber,
            Subscriber::Durable(durable) => return durable.gather(unpacker).await,
        };
        let Some(first) = subscriber.next().await else { return std::future::pending().await };
        unpacker.add(&first.subject, &first.payload);
        while unpacker.size() < GATHER
            && let Some(Some(message)) = unconstrained(subscriber.next()).now_or_never()
        {
            unpacker.add(&message.subject, &message.payload);
        }
    }

    pub async fn acknowledge(&mut self) {
        if let Subscriber::Durable(durable) = self {
            durable.acknowledge().await;
        }
    }
}
