//! Messages from a subject, as they are published. Nothing keeps them while the source is away.

use std::sync::Arc;

use async_nats::Subscriber;
use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt};
use tokio::task::coop::unconstrained;

use super::connection::{READ_SIZE, connect_watched};
use super::error::NatsError;
use super::jetstream::JetStream;
use crate::codec::Chunk;
use crate::connectors::availability::IsUp;
use crate::connectors::topic::Unpacker;
use crate::connectors::{Address, Error, Framing, Position, Read, ReadError, Reporter, Source};

pub struct NatsSource {
    subscriber: Subscriber,
    unpacker: Unpacker,
    messages_received: u64,
    reporter: Reporter,
}

impl NatsSource {
    pub async fn open(
        address: &Address,
        unpacker: Unpacker,
        is_up: IsUp,
        reporter: &Reporter,
    ) -> Result<NatsSource, Error> {
        let (client, refusals) = connect_watched(address, is_up, reporter).await?;
        let filter = unpacker.filter().to_owned();
        let subscribed = match address.option("queue") {
            Some(queue) => client.queue_subscribe(filter, queue.into()).await,
            None => client.subscribe(filter).await,
        };
        let subscriber =
            subscribed.map_err(|source| NatsError::CannotSubscribe { address: address.to_string(), source })?;
        refusals.settle(&JetStream { client }).await;
        if refusals.has(unpacker.filter()) {
            return Err(NatsError::NotPermitted { subject: unpacker.filter().into() }.into());
        }
        Ok(NatsSource { subscriber, unpacker, messages_received: 0, reporter: Arc::clone(reporter) })
    }

    fn add(&mut self, message: &async_nats::Message) {
        self.unpacker.add(&message.subject, &message.payload);
        self.messages_received += 1;
    }
}

#[async_trait]
impl Source for NatsSource {
    fn framing(&self) -> Framing {
        Framing::Messages
    }

    /// Waits for a message, and adds those that have come behind it.
    async fn ready(&mut self) {
        let Some(first) = self.subscriber.next().await else { return std::future::pending().await };
        self.add(&first);
        while self.unpacker.size() < READ_SIZE
            && let Some(Some(message)) = unconstrained(self.subscriber.next()).now_or_never()
        {
            self.add(&message);
        }
    }

    fn read(&mut self, chunk: &mut Chunk, _: usize) -> Result<Read, ReadError> {
        self.unpacker.fill(chunk, &self.reporter);
        Ok(Read::Bytes(Position::single(self.messages_received)))
    }
}
