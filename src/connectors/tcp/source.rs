//! The bytes of one connection.

use std::io::ErrorKind;

use async_trait::async_trait;
use tokio::net::TcpStream;

use crate::codec::{BrowserCheck, Chunk};
use crate::connectors::{Framing, Position, Read, ReadError, Source};

/// The connection closes when this is dropped, which is after its events are safely taken. So `nc -N` ends only then.
pub struct TcpSource {
    stream: TcpStream,
    browser_check: BrowserCheck,
    bytes_read: u64,
}

impl TcpSource {
    pub fn new(stream: TcpStream) -> TcpSource {
        TcpSource { stream, browser_check: BrowserCheck::default(), bytes_read: 0 }
    }
}

#[async_trait]
impl Source for TcpSource {
    fn framing(&self) -> Framing {
        Framing::Stream
    }

    async fn ready(&mut self) {
        // It fails only if the runtime is shutting down.
        _ = self.stream.readable().await;
    }

    fn read(&mut self, chunk: &mut Chunk, size: usize) -> Result<Read, ReadError> {
        let length = match self.stream.try_read(chunk.space(size)) {
            Ok(0) => return Ok(Read::Ended),
            Ok(length) => length,
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(Read::Pending),
            Err(error) => return Err(error.into()),
        };
        chunk.filled(length);
        self.browser_check.check(chunk.bytes())?;
        self.bytes_read += length as u64;
        Ok(Read::Bytes(Position::single(self.bytes_read)))
    }
}
