//! Carries events from a supply to a sink, at least once and in order.

use std::future::pending;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::time::{Instant, sleep, sleep_until};

use super::backoff::Backoff;
use super::rate_limit::{Rate, RateLimit};
use super::{Delivered, Handling, Message, OutputStatus, Reporter, SendFailure, Sink};

/// Where a relay gets its events: a channel from the engine in `run`, and a subscription in `serve`.
#[async_trait]
pub trait Supply: Send {
    /// Waits for a batch of up to `size`, which may be empty. `None` ends the relay. Cancelling it loses nothing.
    async fn next_batch(&mut self, size: usize) -> Option<Vec<Message>>;

    /// The last batch is done with.
    async fn acknowledge(&mut self);

    /// The number of the event that has this id, if that is one of its own and was not acknowledged.
    async fn seq_of(&mut self, _id: &str) -> Option<u64> {
        None
    }

    /// This message will never be delivered.
    fn set_aside(&mut self, _: &Message, _cause: &str) {}

    /// So many messages were past the rate limit.
    fn left_out(&mut self, _count: u64, _: Rate) {}

    /// Ends if someone else acknowledges the last batch, which then need not be tried again.
    async fn skipped(&mut self) {
        pending().await
    }

    /// Waits after the receiver has asked for nothing more, and says whether to try it again. Otherwise all the rest
    /// is set aside.
    async fn resumes(&mut self) -> bool {
        false
    }
}

pub struct Relay {
    name: String,
    sink: Box<dyn Sink>,
    limit: Option<RateLimit>,
    backoff: Backoff,
    reporter: Reporter,
    status: Arc<OutputStatus>,
    /// An earlier process delivered the events up to this one, and may have ended before it acknowledged them.
    delivered_through: Option<u64>,
}

impl Relay {
    /// Every sink takes batches of this many events.
    pub const BATCH: usize = 512;

    pub fn new(name: String, sink: Box<dyn Sink>, status: Arc<OutputStatus>, reporter: &Reporter) -> Relay {
        let backoff = Backoff::new(&name, sink.pauses(), reporter);
        Relay { name, sink, limit: None, backoff, reporter: Arc::clone(reporter), status, delivered_through: None }
    }

    pub fn limited_to(self, rate: Option<Rate>) -> Relay {
        Relay { limit: rate.map(RateLimit::new), ..self }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn status(&self) -> &Arc<OutputStatus> {
        &self.status
    }

    /// Runs until the supply ends.
    pub async fn run(mut self, mut supply: impl Supply) {
        while let Some(batch) = self.wait_for_batch(&mut supply).await {
            if self.limit.is_some() {
                self.deliver_within_limit(&batch, &mut supply).await;
            } else {
                self.deliver(&batch, &mut supply).await;
            }
            supply.acknowledge().await;
        }
        self.report_left_out(&mut supply);
    }

    async fn wait_for_batch(&mut self, supply: &mut impl Supply) -> Option<Vec<Message>> {
        loop {
            let report_due = self.limit.as_ref().and_then(RateLimit::report_due);
            let size = self.sink.batch_size();
            let keep_alive = async {
                self.sink.keep_alive().await;
                pending().await
            };
            tokio::select! {
                biased;
                () = sleep_until(report_due.unwrap_or_else(Instant::now)), if report_due.is_some() => {}
                batch = supply.next_batch(size) => return batch,
                () = keep_alive => {}
            }
            self.report_left_out(supply);
        }
    }

    async fn deliver_within_limit(&mut self, batch: &[Message], supply: &mut impl Supply) {
        for message in batch.chunks(1) {
            if self.limit.as_mut().is_some_and(|limit| limit.admit(Instant::now())) {
                self.deliver(message, supply).await;
            } else {
                self.status.update().left_out += 1;
            }
        }
    }

    async fn deliver(&mut self, mut rest: &[Message], supply: &mut impl Supply) {
        loop {
            if let Some(id) = self.sink.take_last_delivered() {
                self.delivered_through = supply.seq_of(&id).await;
            }
            rest = &rest[rest.iter().take_while(|message| Some(message.seq) <= self.delivered_through).count()..];
            if rest.is_empty() {
                return;
            }
            // Any earlier event that comes from here on has been asked for again.
            self.delivered_through = None;
            let Delivered { count, failure } = self.send(rest).await;
            rest = &rest[count..];
            self.status.count_delivered(count as u64);
            let Some(SendFailure { cause, handling }) = failure else {
                self.status.set_failure(None);
                self.backoff.succeeded();
                continue;
            };
            match handling {
                Handling::Retry(least_wait) => {
                    let pause = self.backoff.failed(&cause);
                    self.status.set_failure(Some(cause));
                    tokio::select! {
                        _ = async { tokio::join!(pause, sleep(least_wait)) } => {}
                        () = supply.skipped() => return self.forget_failure(),
                    }
                }
                Handling::SetAside => {
                    self.set_aside(&rest[0], &cause, supply);
                    rest = &rest[1..];
                }
                Handling::Stop => {
                    self.reporter.warn(&format!("{}: {cause}, so nothing more is sent", self.name), "");
                    self.status.stop(cause);
                    if supply.resumes().await {
                        self.status.update().is_stopped = false;
                    }
                }
            }
        }
    }

    /// Tries the first messages that are not too large.
    async fn send(&mut self, messages: &[Message]) -> Delivered {
        if self.status.update().is_stopped {
            return Delivered::first(Err(SendFailure::set_aside("the receiver wants nothing more")));
        }
        let limit = self.sink.max_message_size();
        let fitting = messages.iter().take_while(|message| message.json.len() <= limit).count();
        if fitting == 0 {
            let cause = format!("its {} bytes are past the limit of {limit}", messages[0].json.len());
            return Delivered::first(Err(SendFailure::set_aside(cause)));
        }
        self.sink.send(&messages[..fitting]).await
    }

    fn forget_failure(&mut self) {
        self.status.set_failure(None);
        self.backoff.reset();
    }

    fn set_aside(&mut self, message: &Message, cause: &str, supply: &mut impl Supply) {
        self.forget_failure();
        self.status.count_set_aside(cause);
        self.reporter.warn(&format!("{}: event {} is not sent: {cause}", self.name, message.seq), "");
        supply.set_aside(message, cause);
    }

    fn report_left_out(&mut self, supply: &mut impl Supply) {
        let Some(limit) = &mut self.limit else { return };
        if let Some(count) = limit.take_left_out() {
            self.reporter
                .note(&format!("{}: {count} more were left out, past its limit of {}", self.name, limit.rate), "");
            supply.left_out(count, limit.rate);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;
    use crate::connectors::Report;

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

    /// Takes one message at a time, and fails after the first.
    struct FlakySink(Transcript);

    #[async_trait]
    impl Sink for FlakySink {
        fn max_message_size(&self) -> usize {
            2
        }

        async fn send(&mut self, messages: &[Message]) -> Delivered {
            self.0.add(&messages[0].id);
            Delivered { count: 1, failure: (messages[0].id == "1").then(|| SendFailure::retry("down")) }
        }
    }

    struct OneBatch(Option<Vec<Message>>, Transcript);

    #[async_trait]
    impl Supply for OneBatch {
        async fn next_batch(&mut self, _: usize) -> Option<Vec<Message>> {
            self.0.take()
        }

        async fn acknowledge(&mut self) {
            self.1.add("acknowledged");
        }
    }

    #[tokio::test]
    async fn a_batch_is_acknowledged_once_all_that_fits_is_delivered() {
        let transcript = Transcript::default();
        let reporter: Reporter = Arc::new(transcript.clone());
        let status = Arc::new(OutputStatus::default());
        let relay = Relay::new("out".into(), Box::new(FlakySink(transcript.clone())), Arc::clone(&status), &reporter);
        let batch = [1, 222, 3].map(|seq| Message { seq, id: seq.to_string(), json: seq.to_string() });
        relay.run(OneBatch(Some(batch.into()), transcript.clone())).await;
        let expected = [
            "1",
            "out: down; trying again",
            "out: event 222 is not sent: its 3 bytes are past the limit of 2",
            "3",
            "acknowledged",
        ];
        assert_eq!(*transcript.0.lock().unwrap(), expected);
        assert_eq!((status.figures().delivered, status.figures().set_aside), (2, 1));
    }
}
