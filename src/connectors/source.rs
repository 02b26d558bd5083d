//! The interface of everything that events come from over a network.

use std::io;
use std::time::Duration;

use async_trait::async_trait;
use smallvec::{SmallVec, smallvec};

use crate::codec::{Chunk, Unreadable};
use crate::compile::settings::Format;

/// Waiting and reading are separate, so that idle sources hold no buffer and bytes are read straight into the
/// decoder's.
#[async_trait]
pub trait Source: Send {
    fn framing(&self) -> Framing;

    /// `None` if the other end wants no acknowledgements.
    fn window(&self) -> Option<Window> {
        None
    }

    /// Waits until [`Source::read`] may have something. A source that can reconnect does so here, however long it
    /// takes.
    ///
    /// Cancelling it loses nothing. After a stop a stream or a datagram socket is still read, and a source of messages
    /// is not.
    async fn ready(&mut self);

    /// Fills `chunk` with about `size` bytes of what has arrived, without waiting.
    fn read(&mut self, chunk: &mut Chunk, size: usize) -> Result<Read, ReadError>;

    /// Everything up to `position`, which [`Source::read`] gave, is safely taken and need not be sent again.
    async fn acknowledge(&mut self, _position: &Position) {}
}

/// How far acknowledgements may fall behind before the other end stops sending, or sends again.
#[derive(Clone, Copy)]
pub struct Window {
    /// 0 if it never sends a message again, so that nothing is gained by waiting.
    pub messages: u64,
    pub wait: Duration,
}

/// How the bytes of one read relate to records.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Framing {
    /// A record may go on in the next read.
    Stream,
    /// Each read has whole records, as lines. The other end keeps what has not been read, or accepts its loss.
    Messages,
    /// Each read has whole records, as UTF-8 lines of this format. What is not read is lost.
    Datagrams(Format),
}

pub enum Read {
    /// The chunk has bytes, which take the source to this position.
    Bytes(Position),
    /// Nothing has arrived.
    Pending,
    Ended,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error("it completed no record within --tcp-timeout")]
    Idle,
    #[error("the server is stopping, and it was still sending")]
    StillSending,
}

/// How far a source has been read: an offset for each of its partitions. An offset never decreases, and only its
/// source knows what it counts. For a source that has a [`Window`], the first counts messages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position(SmallVec<[u64; 1]>);

impl Position {
    /// For a source with one partition.
    pub fn single(offset: u64) -> Position {
        Position(smallvec![offset])
    }

    pub fn offset(&self, partition: usize) -> u64 {
        self.0[partition]
    }
}
