//! The datagrams of one socket, gathered into lines.

use std::io::ErrorKind;
use std::net::IpAddr;

use async_trait::async_trait;
use socket2::SockRef;
use tokio::net::UdpSocket;

use super::DropWatch;
use crate::codec::{Chunk, Datagrams, DecodePlan};
use crate::compile::settings::Format;
use crate::connectors::{Framing, Position, Read, ReadError, Source};

const MAX_DATAGRAM: usize = 1 << 16;

pub struct UdpSource {
    socket: UdpSocket,
    format: Format,
    datagram: Vec<u8>,
    gathered: Datagrams,
    datagrams_read: u64,
    drops: DropWatch,
}

impl UdpSource {
    /// A burst has nowhere to wait but in the system's `receive_buffer`, which is in bytes.
    pub fn new(
        socket: UdpSocket,
        format: Format,
        plan: &DecodePlan,
        receive_buffer: usize,
        drops: DropWatch,
    ) -> UdpSource {
        // The system may give less, which is no reason to stop.
        _ = SockRef::from(&socket).set_recv_buffer_size(receive_buffer);
        let gathered = Datagrams::new(format, plan);
        UdpSource { socket, format, datagram: vec![0; MAX_DATAGRAM], gathered, datagrams_read: 0, drops }
    }

    /// With nothing waiting, it says so too, since any sender's datagram could come before the next read.
    fn has_other_sender_next(&self, sender: Option<IpAddr>) -> bool {
        sender.is_some() && self.socket.try_peek_sender().ok().map(|next| next.ip()) != sender
    }
}

#[async_trait]
impl Source for UdpSource {
    fn framing(&self) -> Framing {
        Framing::Datagrams(self.format)
    }

    async fn ready(&mut self) {
        // It fails only if the runtime is shutting down.
        _ = self.socket.readable().await;
    }

    fn read(&mut self, chunk: &mut Chunk, size: usize) -> Result<Read, ReadError> {
        while self.gathered.has_room(size) && !self.has_other_sender_next(chunk.sender) {
            match self.socket.try_recv_from(&mut self.datagram) {
                Ok((length, sender)) => {
                    chunk.sender = Some(sender.ip()).filter(|_| chunk.needs_one_sender);
                    self.gathered.add(&self.datagram[..length]);
                    self.datagrams_read += 1;
                }
                Err(error) if error.kind() != ErrorKind::WouldBlock && self.gathered.is_empty() => {
                    return Err(error.into());
                }
                Err(_) => break,
            }
        }
        if self.gathered.is_empty() {
            return Ok(Read::Pending);
        }
        self.drops.check(&self.socket);
        self.gathered.fill(chunk);
        Ok(Read::Bytes(Position::single(self.datagrams_read)))
    }
}
