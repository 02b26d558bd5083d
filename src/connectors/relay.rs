//! Carries events from a supply to a sink, at least once and in order.

use std::sync::Arc;

use async_trait::async_trait;

use super::backoff::Backoff;
use super::registry;
use super::{Address, Error, Message, Reporter, Sink};

/// Where a relay gets its events: a channel from the engine in `run`, and a subscription in `serve`.
#[async_trait]
pub trait Supply: Send {
    /// Waits for a batch, which may be empty. `None` ends the relay.
    async fn next_batch(&mut self) -> Option<Vec<Message>>;

    /// The last batch is delivered.
    fn acknowledge(&mut self) {}
}

pub struct Relay {
    name: String,
    sink: Box<dyn Sink>,
    backoff: Backoff,
    reporter: Reporter,
}

impl Relay {
    /// The most events that a supply should put in a batch.
    pub const BATCH: usize = 512;

    /// Fails at once if the sink cannot be used. Later failures are retried for ever.
    pub async fn open(address: &Address, reporter: &Reporter) -> Result<Relay, Error> {
        let sink = registry::open_sink(address, reporter).await?;
        Ok(Relay::new(sink, address, reporter))
    }

    fn new(sink: Box<dyn Sink>, address: &Address, reporter: &Reporter) -> Relay {
        let backoff = Backoff::new(address, reporter);
        Relay { name: address.to_string(), sink, backoff, reporter: Arc::clone(reporter) }
    }

    /// Runs until the supply ends. Returns how many events were too large to send.
    pub async fn run(mut self, mut supply: impl Supply) -> u64 {
        let mut dropped = 0;
        while let Some(mut batch) = self.wait_for_batch(&mut supply).await {
            dropped += self.drop_oversized(&mut batch);
            self.deliver(&batch).await;
            supply.acknowledge();
        }
        dropped
    }

    async fn wait_for_batch(&mut self, supply: &mut impl Supply) -> Option<Vec<Message>> {
        let mut next = supply.next_batch();
        tokio::select! {
            biased;
            batch = &mut next => batch,
            () = self.sink.keep_alive() => next.await,
        }
    }

    fn drop_oversized(&self, batch: &mut Vec<Message>) -> u64 {
        let limit = self.sink.max_message_size();
        let mut dropped = 0;
        for message in batch.extract_if(.., |message| message.json.len() > limit) {
            let size = message.json.len();
            let cause =
                format!("{}: an event of {size} bytes is past the limit of {limit}, and is not sent", self.name);
            self.reporter.warn(&cause, "emit less");
            dropped += 1;
        }
        dropped
    }

    async fn deliver(&mut self, mut rest: &[Message]) {
        while !rest.is_empty() {
            let delivered = self.sink.send(rest).await;
            rest = &rest[delivered.count..];
            match delivered.error {
                Some(error) => self.backoff.failed(error).await,
                None => self.backoff.succeeded(),
            }
        }
    }
}

#[cfg(all(test, connectors))]
mod tests {
    use std::sync::Mutex;

    use super::*;
    use crate::connectors::{ConnectorError, Delivered, Report};

    /// What the sink, the supply and the user were told, in order.
    #[derive(Clone, Default)]
    struct Transcript(Arc<Mutex<Vec<String>>>);

    impl Transcript {
        fn add(&self, line: &str) {
            self.0.lock().unwrap().push(line.into());
        }
    }

    impl Report for Transcript {
        fn note(&self, text: &str, _: &str) {
            self.add(text);
        }

        fn listening(&self, address: &str) {
            self.add(address);
        }

        fn warn(&self, cause: &str, _: &str) {
            self.add(cause);
        }
    }

    #[derive(Debug, thiserror::Error)]
    #[error("down")]
    struct Down;

    impl ConnectorError for Down {}

    /// Takes one message at a time, and fails after the first.
    struct FlakySink(Transcript);

    #[async_trait]
    impl Sink for FlakySink {
        fn max_message_size(&self) -> usize {
            2
        }

        async fn send(&mut self, messages: &[Message]) -> Delivered {
            self.0.add(&messages[0].id);
            let error = if messages[0].id == "1" { Some(Down.into()) } else { None };
            Delivered { count: 1, error }
        }
    }

    struct OneBatch(Option<Vec<Message>>, Transcript);

    #[async_trait]
    impl Supply for OneBatch {
        async fn next_batch(&mut self) -> Option<Vec<Message>> {
            self.0.take()
        }

        fn acknowledge(&mut self) {
            self.1.add("acknowledged");
        }
    }

    #[tokio::test]
    async fn a_batch_is_acknowledged_once_all_that_fits_is_delivered() {
        let transcript = Transcript::default();
        let reporter: Reporter = Arc::new(transcript.clone());
        let address = Address::parse("nats://h:1/s").unwrap();
        let relay = Relay::new(Box::new(FlakySink(transcript.clone())), &address, &reporter);
        let batch = ["1", "222", "3"].map(|text| Message { id: text.into(), json: text.into() });
        assert_eq!(relay.run(OneBatch(Some(batch.into()), transcript.clone())).await, 1);
        let expected = [
            "nats://h:1/s: an event of 3 bytes is past the limit of 2, and is not sent",
            "1",
            "nats://h:1/s: down; trying again",
            "3",
            "nats://h:1/s: working again",
            "acknowledged",
        ];
        assert_eq!(*transcript.0.lock().unwrap(), expected);
    }
}
