//! The interface of what takes a source's bytes: the engine's thread in `run`, and the broker in `serve`.

use std::future::pending;
use std::net::SocketAddr;
use std::pin::Pin;

use async_trait::async_trait;

use super::tcp::AcceptWarning;
use super::{Framing, ReadError};
use crate::codec::{Chunk, Unreadable};
use crate::pipeline::InputChange;

/// One for each source. For each read it is asked for `ready`, then `decode` or `report` if there is anything, and
/// then `send`.
#[async_trait]
pub trait Destination: Send {
    /// About how many bytes it wants in a chunk.
    fn read_size(&self) -> usize;

    /// Waits while it cannot take anything.
    async fn ready(&mut self) {}

    /// Returns whether the chunk completed any record. `ends_record` says that no record goes on in the next chunk.
    fn decode(&mut self, chunk: &mut Chunk, ends_record: bool) -> Result<bool, Unreadable>;

    /// See [`StreamDecoder::waits_for_more_lines`](crate::pipeline::StreamDecoder::waits_for_more_lines).
    fn waits_for_more_lines(&self) -> bool {
        false
    }

    /// Whether it gives records their sender's address.
    fn wants_senders(&self) -> bool {
        false
    }

    fn report(&mut self, error: ReadError);

    /// Hands on what it has decoded, and waits if it is too far ahead of whatever takes that.
    async fn send(&mut self) -> Result<(), Closed>;

    /// Waits until all that it has decoded is as safe as it can be made without holding the source up.
    async fn flush(&mut self) -> Result<(), Closed>;

    /// A receipt for all that it has sent, if that will later be safer than `flush` makes it.
    async fn receipt(&mut self) -> Result<Option<Receipt>, Closed> {
        Ok(None)
    }
}

/// It ends once what it is for is safe, which may be never.
pub type Receipt = Pin<Box<dyn Future<Output = ()> + Send>>;

/// The destination will take nothing more.
pub struct Closed;

pub type StopSignal = Pin<Box<dyn Future<Output = ()> + Send>>;

/// Gives a destination to each source of one input.
#[async_trait]
pub trait Destinations: Send + Sync + 'static {
    /// `peer` is the other end of a connection.
    fn open(&self, framing: Framing, peer: Option<SocketAddr>) -> Box<dyn Destination>;

    /// Only an input that accepts connections has any.
    fn warn(&self, _: AcceptWarning) {}

    /// Only an input that reads from a broker goes down.
    async fn change_input(&self, _: InputChange) {}

    /// Ends when the input is to stop. By default it runs until its task is dropped.
    fn stop_signal(&self) -> StopSignal {
        Box::pin(pending())
    }
}
