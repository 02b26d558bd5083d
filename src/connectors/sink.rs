//! The interface of everything that events are sent to.

use async_trait::async_trait;

use super::Error;

#[async_trait]
pub trait Sink: Send {
    /// The most bytes of JSON in one message.
    fn max_message_size(&self) -> usize;

    /// Tries once to deliver some or all of `messages`, in order. The caller sends the rest again.
    async fn send(&mut self, messages: &[Message]) -> Delivered;

    /// Does what the connection needs while there is nothing to send. It may return at once, and may be cancelled.
    async fn keep_alive(&mut self) {}
}

pub struct Message {
    /// The same each time that this event is sent, so that a receiver can drop repeats.
    #[cfg_attr(not(feature = "nats"), allow(dead_code, reason = "MQTT has no ids for messages"))]
    pub id: String,
    pub json: String,
}

pub struct Delivered {
    /// How many messages, from the first, are delivered. It is at least one unless there is an error.
    pub count: usize,
    /// Why the next one is not.
    pub error: Option<Error>,
}
