//! The loop that reads a source into a destination, and acknowledges what the destination has safely taken.

use std::cell::RefCell;
use std::future::pending;
use std::pin::{Pin, pin};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep, timeout};

use super::unacknowledged::{Due, Unacknowledged};
use super::{Closed, Destination, Framing, Position, Read, ReadError, Source};
use crate::codec::Chunk;
use crate::pipeline::PAUSE_AFTER_RECORD;

/// At a stop, a stream is read for this long, or until it has been quiet for a moment.
const DRAIN_LIMIT: Duration = Duration::from_secs(1);
const DRAIN_QUIET: Duration = Duration::from_millis(20);

thread_local! {
    /// Bytes are decoded as soon as they are read, so all the sources on a thread can share one buffer.
    static CHUNK: RefCell<Chunk> = RefCell::default();
}

/// Runs until the source ends or `stop` comes, and then until the destination has safely taken all that was read.
///
/// A stream is also ended by any error, and if it completes no record within `idle_timeout`.
pub async fn forward(
    source: Box<dyn Source>,
    destination: Box<dyn Destination>,
    idle_timeout: Option<Duration>,
    stop: impl Future<Output = ()>,
) {
    let idle_timer = IdleTimer::start(idle_timeout);
    let unacknowledged = source.window().map(Unacknowledged::new);
    let mut forwarder = Forwarder { source, destination, unacknowledged, idle_timer, has_ended: false };
    // If the destination has closed, there is nobody left to tell.
    _ = forwarder.run(stop).await;
    if let Some(position) = forwarder.unacknowledged.as_mut().and_then(Unacknowledged::take_safe) {
        forwarder.source.acknowledge(&position).await;
    }
}

struct Forwarder {
    source: Box<dyn Source>,
    destination: Box<dyn Destination>,
    /// `None` if the source wants no acknowledgements.
    unacknowledged: Option<Unacknowledged>,
    idle_timer: IdleTimer,
    has_ended: bool,
}

impl Forwarder {
    async fn run(&mut self, stop: impl Future<Output = ()>) -> Result<(), Closed> {
        let mut stop = pin!(stop);
        while !self.has_ended {
            tokio::select! {
                biased;
                () = &mut stop => {
                    self.read_at_stop().await?;
                    break;
                }
                () = self.idle_timer.expired() => self.fail(ReadError::Idle),
                due = next_due(&mut self.unacknowledged) => match due {
                    Due::Safe(position) => self.source.acknowledge(&position).await,
                    Due::Overdue => self.acknowledge_overdue().await?,
                },
                () = self.source.ready() => self.read_once().await?,
                () = pause_if(self.destination.waits_for_more_lines()) => self.end_record().await?,
            }
        }
        if self.destination.waits_for_more_lines() {
            self.end_record().await?;
        }
        self.destination.flush().await
    }

    /// Takes the record that was waiting for more lines.
    async fn end_record(&mut self) -> Result<(), Closed> {
        self.destination.ready().await;
        CHUNK.with_borrow_mut(|chunk| {
            chunk.set(&[]);
            self.decode(chunk, true);
        });
        self.idle_timer.restart();
        self.destination.send().await
    }

    /// Takes what would otherwise be lost.
    async fn read_at_stop(&mut self) -> Result<(), Closed> {
        match self.source.framing() {
            Framing::Stream => self.drain_stream().await,
            Framing::Datagrams(_) => self.read_once().await,
            Framing::Messages => Ok(()),
        }
    }

    async fn drain_stream(&mut self) -> Result<(), Closed> {
        let started = Instant::now();
        while !self.has_ended && timeout(DRAIN_QUIET, self.source.ready()).await.is_ok() {
            if started.elapsed() < DRAIN_LIMIT {
                self.read_once().await?;
            } else {
                self.fail(ReadError::StillSending);
            }
        }
        Ok(())
    }

    async fn read_once(&mut self) -> Result<(), Closed> {
        // A source that is always ready must not keep the thread from the other tasks.
        tokio::task::consume_budget().await;
        self.destination.ready().await;
        let Outcome { position, has_records } = CHUNK.with_borrow_mut(|chunk| self.read_and_decode(chunk));
        self.destination.send().await?;
        // Only now, so that the wait for a slow destination is not held against the sender.
        if has_records {
            self.idle_timer.restart();
        }
        let (Some(position), Some(unacknowledged)) = (position, &mut self.unacknowledged) else { return Ok(()) };
        if unacknowledged.has_room_for(&position)
            && let Some(receipt) = self.destination.receipt().await?
        {
            unacknowledged.add(position, receipt);
            return Ok(());
        }
        self.acknowledge_now(&position).await
    }

    async fn acknowledge_overdue(&mut self) -> Result<(), Closed> {
        match self.unacknowledged.as_ref().and_then(Unacknowledged::newest) {
            Some(position) => self.acknowledge_now(&position).await,
            None => Ok(()),
        }
    }

    /// `position` is that of the last read.
    async fn acknowledge_now(&mut self, position: &Position) -> Result<(), Closed> {
        self.destination.flush().await?;
        if let Some(unacknowledged) = &mut self.unacknowledged {
            unacknowledged.clear(position);
        }
        self.source.acknowledge(position).await;
        Ok(())
    }

    fn read_and_decode(&mut self, chunk: &mut Chunk) -> Outcome {
        let is_stream = self.source.framing() == Framing::Stream;
        chunk.sender = None;
        chunk.needs_one_sender = self.destination.wants_senders();
        match self.source.read(chunk, self.destination.read_size()) {
            Ok(Read::Bytes(position)) => {
                return Outcome { position: Some(position), has_records: self.decode(chunk, !is_stream) };
            }
            Ok(Read::Pending) => {}
            Ok(Read::Ended) => self.decode_last_record(chunk),
            Err(error) => {
                // What came before a broken connection is still good.
                if is_stream && matches!(error, ReadError::Io(_)) {
                    self.decode_last_record(chunk);
                }
                self.fail(error);
            }
        }
        Outcome { position: None, has_records: false }
    }

    /// It may have no line feed.
    fn decode_last_record(&mut self, chunk: &mut Chunk) {
        chunk.set(&[]);
        self.decode(chunk, true);
        self.has_ended = true;
    }

    /// Returns whether there were any records.
    fn decode(&mut self, chunk: &mut Chunk, ends_record: bool) -> bool {
        match self.destination.decode(chunk, ends_record) {
            Ok(has_records) => has_records,
            Err(unreadable) => {
                self.fail(unreadable.into());
                false
            }
        }
    }

    /// A stream cannot go on after an error. Messages and datagrams can, since each stands alone.
    fn fail(&mut self, error: ReadError) {
        self.destination.report(error);
        if self.source.framing() == Framing::Stream {
            self.has_ended = true;
        }
    }
}

async fn pause_if(is_waiting: bool) {
    if is_waiting { sleep(PAUSE_AFTER_RECORD).await } else { pending().await }
}

async fn next_due(unacknowledged: &mut Option<Unacknowledged>) -> Due {
    match unacknowledged {
        Some(unacknowledged) => unacknowledged.next_due().await,
        None => pending().await,
    }
}

/// Of one read.
struct Outcome {
    /// `None` if there were no bytes.
    position: Option<Position>,
    has_records: bool,
}

enum IdleTimer {
    Off,
    On { limit: Duration, deadline: Pin<Box<Sleep>> },
}

impl IdleTimer {
    fn start(limit: Option<Duration>) -> IdleTimer {
        match limit {
            Some(limit) => IdleTimer::On { limit, deadline: Box::pin(sleep(limit)) },
            None => IdleTimer::Off,
        }
    }

    fn restart(&mut self) {
        if let IdleTimer::On { limit, deadline } = self {
            deadline.as_mut().reset(Instant::now() + *limit);
        }
    }

    async fn expired(&mut self) {
        match self {
            IdleTimer::On { deadline, .. } => deadline.await,
            IdleTimer::Off => pending().await,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use async_trait::async_trait;

    use super::*;
    use crate::codec::Unreadable;
    use crate::connectors::Window;

    /// What the source and the destination were asked to do, in order.
    type Calls = Arc<Mutex<Vec<String>>>;

    /// Gives each of its texts in one read, and then ends.
    struct Script {
        framing: Framing,
        texts: &'static [&'static str],
        reads: usize,
        calls: Calls,
    }

    #[async_trait]
    impl Source for Script {
        fn framing(&self) -> Framing {
            self.framing
        }

        fn window(&self) -> Option<Window> {
            (self.framing == Framing::Messages).then_some(Window { messages: 0, wait: Duration::ZERO })
        }

        async fn ready(&mut self) {}

        fn read(&mut self, chunk: &mut Chunk, _: usize) -> Result<Read, ReadError> {
            let Some(text) = self.texts.get(self.reads) else { return Ok(Read::Ended) };
            self.reads += 1;
            chunk.set(text.as_bytes());
            Ok(Read::Bytes(Position::single(self.reads as u64)))
        }

        async fn acknowledge(&mut self, position: &Position) {
            self.calls.lock().unwrap().push(format!("ack {}", position.offset(0)));
        }
    }

    /// It cannot decode the text `bad`.
    struct Recorder(Calls);

    #[async_trait]
    impl Destination for Recorder {
        fn read_size(&self) -> usize {
            64
        }

        fn decode(&mut self, chunk: &mut Chunk, ends_record: bool) -> Result<bool, Unreadable> {
            let text = String::from_utf8_lossy(chunk.bytes());
            if text == "bad" {
                return Err(Unreadable { line: 1, cause: "bad".into(), help: "".into() });
            }
            self.0.lock().unwrap().push(format!("{text}{}", if ends_record { "." } else { "" }));
            Ok(true)
        }

        fn report(&mut self, _: ReadError) {
            self.0.lock().unwrap().push("error".into());
        }

        async fn send(&mut self) -> Result<(), Closed> {
            Ok(())
        }

        async fn flush(&mut self) -> Result<(), Closed> {
            self.0.lock().unwrap().push("flush".into());
            Ok(())
        }
    }

    async fn calls_for(framing: Framing, texts: &'static [&'static str], stop: impl Future<Output = ()>) -> String {
        let calls = Calls::default();
        let source = Script { framing, texts, reads: 0, calls: Arc::clone(&calls) };
        forward(Box::new(source), Box::new(Recorder(Arc::clone(&calls))), None, stop).await;
        calls.lock().unwrap().join(", ")
    }

    #[tokio::test]
    async fn messages_are_acknowledged_after_a_flush_even_if_they_are_unreadable() {
        let calls = calls_for(Framing::Messages, &["bad", "a"], pending()).await;
        assert_eq!(calls, "error, flush, ack 1, a., flush, ack 2, ., flush");
    }

    #[tokio::test]
    async fn a_stream_ends_at_its_first_error() {
        assert_eq!(calls_for(Framing::Stream, &["a", "bad", "b"], pending()).await, "a, error, flush");
    }

    #[tokio::test]
    async fn a_stop_drains_a_stream_but_leaves_messages_with_their_broker() {
        assert_eq!(calls_for(Framing::Stream, &["a", "b"], async {}).await, "a, b, ., flush");
        assert_eq!(calls_for(Framing::Messages, &["a", "b"], async {}).await, "flush");
    }
}
