//! The interface of everything that events are sent to.

use std::fmt::Display;
use std::time::Duration;

use async_trait::async_trait;

use super::Relay;
use super::backoff::Pauses;

#[async_trait]
pub trait Sink: Send {
    /// The most bytes of JSON in one message.
    fn max_message_size(&self) -> usize {
        usize::MAX
    }

    /// How many messages it would be given at once, if so many are waiting.
    fn batch_size(&self) -> usize {
        Relay::BATCH
    }

    /// How long to wait between tries.
    fn pauses(&self) -> Pauses {
        Pauses::FOR_A_BROKER
    }

    /// Tries once to deliver some or all of `messages`, in order. The caller sends the rest again.
    async fn send(&mut self, messages: &[Message]) -> Delivered;

    /// The id of the last message that an earlier process delivered, if the receiver has kept that. It is given once.
    fn take_last_delivered(&mut self) -> Option<String> {
        None
    }

    /// Does what the connection needs while there is nothing to send. It may return at once, and may be cancelled.
    async fn keep_alive(&mut self) {}
}

#[derive(Clone)]
pub struct Message {
    /// Its number in a broker's log, or among the detections of a run.
    pub seq: u64,
    /// The same each time that this event is sent, so that a receiver can drop repeats.
    pub id: String,
    pub json: String,
}

pub struct Delivered {
    /// How many messages, from the first, are delivered.
    pub count: usize,
    /// Why the next one is not.
    pub failure: Option<SendFailure>,
}

impl Delivered {
    /// For a sink that has tried only the first message.
    pub fn first(outcome: Result<(), SendFailure>) -> Delivered {
        Delivered { count: usize::from(outcome.is_ok()), failure: outcome.err() }
    }
}

#[derive(Debug)]
pub struct SendFailure {
    pub cause: String,
    pub handling: Handling,
}

/// What to do about a message that was not delivered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Handling {
    /// Send it again, after at least this long.
    Retry(Duration),
    /// It is refused for good, but the next may be taken.
    SetAside,
    /// The receiver wants nothing more.
    Stop,
}

impl SendFailure {
    pub fn retry(cause: impl Display) -> SendFailure {
        SendFailure { cause: cause.to_string(), handling: Handling::Retry(Duration::ZERO) }
    }

    pub fn set_aside(cause: impl Display) -> SendFailure {
        SendFailure { cause: cause.to_string(), handling: Handling::SetAside }
    }
}
