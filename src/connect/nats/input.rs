//! Messages from a subject: as they pass, or from the stream that keeps them.

use async_nats::{Message, Subject};
use futures_util::{FutureExt, StreamExt};
use serde_json::json;
use tokio::task::coop::unconstrained;

use super::{Failed, JetStream, Puller, connect};
use crate::connect::topic::Unpacker;
use crate::connect::{Address, Outage, Trouble, Voice};
use crate::event::time::SECOND;

/// The bytes after which a batch takes no more messages.
const GATHER: usize = 256 << 10;
const NO_CONSUMER: u64 = 10014;

pub enum Subscriber {
    Passing(async_nats::Subscriber),
    Durable(Box<Durable>),
}

pub struct Durable {
    jetstream: JetStream,
    stream: String,
    name: String,
    puller: Option<Puller>,
    /// Where to acknowledge what has been gathered.
    taken: Vec<Subject>,
    outage: Outage,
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
        let (name, outage) = (name.into(), Outage::new(address, voice));
        let mut durable = Durable { jetstream, stream, name, puller: None, taken: Vec::new(), outage };
        durable.puller = Some(durable.start(filter).await.map_err(|failed| failure(&failed))?);
        Ok(Subscriber::Durable(Box::new(durable)))
    }

    /// Waits for a message, and adds those that have come behind it.
    pub async fn gather(&mut self, unpacker: &mut Unpacker) {
        let mut next = Some(self.next(&unpacker.filter).await);
        while let Some(message) = next {
            unpacker.add(&message.subject, &message.payload);
            next = match self {
                Subscriber::Passing(_) if unpacker.size() >= GATHER => None,
                Subscriber::Passing(subscriber) => unconstrained(subscriber.next()).now_or_never().flatten(),
                Subscriber::Durable(durable) => {
                    durable.taken.extend(message.reply);
                    (unpacker.size() < GATHER).then(|| durable.ready()).flatten()
                }
            };
        }
    }

    async fn next(&mut self, filter: &str) -> Message {
        match self {
            Subscriber::Passing(subscriber) => match subscriber.next().await {
                Some(message) => message,
                None => std::future::pending().await,
            },
            Subscriber::Durable(durable) => loop {
                match durable.next(filter).await {
                    Ok(message) => break message,
                    Err(failed) => durable.outage.wait(failed).await,
                }
            },
        }
    }

    /// An acknowledgement that is lost only brings its message again.
    pub async fn acknowledge(&mut self) {
        if let Subscriber::Durable(durable) = self {
            for subject in durable.taken.drain(..) {
                _ = durable.jetstream.client.publish(subject, Default::default()).await;
            }
            durable.jetstream.round_trip().await;
        }
    }
}

impl Durable {
    /// A consumer would send what was left unacknowledged only later, behind newer events and so too late. One with
    /// any such message is therefore made again, to start from the first.
    async fn start(&self, filter: &str) -> Result<Puller, Failed> {
        let (jetstream, which) = (&self.jetstream, format!("{}.{}", self.stream, self.name));
        let first = match jetstream.call(format!("CONSUMER.INFO.{which}"), &json!(null)).await {
            Ok(info) if info["num_ack_pending"] == 0 && info["config"]["filter_subject"] == filter => None,
            Ok(info) => {
                jetstream.call(format!("CONSUMER.DELETE.{which}"), &json!(null)).await?;
                let after = info["ack_floor"]["stream_seq"].as_u64().unwrap_or(0) + 1;
                Some(after.max(info["config"]["opt_start_seq"].as_u64().unwrap_or(1)))
            }
            Err(failed) if failed.is(NO_CONSUMER) => Some(1),
            Err(failed) => return Err(failed),
        };
        if let Some(first) = first {
            let config = json!({
                "durable_name": self.name, "filter_subject": filter, "deliver_policy": "by_start_sequence",
                "opt_start_seq": first, "ack_policy": "explicit", "ack_wait": 300 * SECOND, "max_ack_pending": 8192,
            });
            jetstream
                .call(format!("CONSUMER.CREATE.{which}"), &json!({"stream_name": self.stream, "config": config}))
                .await?;
        }
        jetstream.puller(&self.stream, &self.name).await
    }

    async fn next(&mut self, filter: &str) -> Result<Message, Failed> {
        let mut puller = match self.puller.take() {
            Some(puller) => puller,
            None => self.start(filter).await?,
        };
        self.outage.end();
        let message = puller.next().await?.message;
        self.puller = Some(puller);
        Ok(message)
    }

    fn ready(&mut self) -> Option<Message> {
        let ready = unconstrained(self.puller.as_mut()?.next()).now_or_never()?;
        self.puller.take_if(|_| ready.is_err());
        ready.ok().map(|delivery| delivery.message)
    }
}
