//! The tasks behind `tcp://` and `udp://`.

use std::io::{self, ErrorKind};
use std::sync::{Arc, MutexGuard};

use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::Semaphore;

use super::TICK;
use super::live::{Arrival, Line};
use super::workspace::Workspace;
use crate::codec::{Batch, BrowserCheck, Datagrams, FormatHint, Problem, Unreadable, Warning};
use crate::compile::settings::Format;
use crate::pipeline::StreamDecoder;

const READ: usize = 64 << 10;

impl Line {
    fn workspace(&self) -> MutexGuard<'_, Workspace> {
        self.workspace.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    async fn send(&self, batch: Box<Batch>) {
        // It fails only once the run is over.
        _ = self.sender.send(Arrival::Batch(batch)).await;
    }
}

pub fn as_rejection(input: u32, unreadable: Unreadable) -> Box<Batch> {
    Batch::of_problem(input, unreadable.into())
}

/// Senders beyond the limit wait in the system's queue, so that nothing of theirs is lost.
pub async fn accept(listener: TcpListener, input: u32, max_connections: usize, line: Line) {
    let places = Arc::new(Semaphore::new(max_connections));
    let mut has_warned = false;
    loop {
        let accepted = listener.accept().await;
        let hindrance = match &accepted {
            Err(error) => Some(format!("a sender has to wait: {error}")),
            Ok(_) if places.available_permits() == 0 => {
                Some(format!("a sender has to wait, since the limit of {max_connections} connections is reached"))
            }
            Ok(_) => None,
        };
        if let Some(cause) = hindrance.filter(|_| !has_warned) {
            has_warned = true;
            let help = "raise --max-connections, and `ulimit -n` with it";
            line.send(Batch::of_problem(input, Problem::warning(0, Warning::Connections, cause, help))).await;
        }
        let Ok((stream, _)) = accepted else {
            tokio::time::sleep(TICK).await;
            continue;
        };
        let (place, line) = (Arc::clone(&places).acquire_owned().await, line.clone());
        tokio::spawn(async move {
            read_connection(stream, input, line).await;
            drop(place);
        });
    }
}

async fn read_connection(stream: TcpStream, input: u32, line: Line) {
    // A sender that vanished must give its place back in the end.
    _ = socket2::SockRef::from(&stream).set_keepalive(true);
    let mut flow = StreamDecoder::new(&line.plan, input, FormatHint::UNNAMED);
    let (mut browser_check, mut ended) = (BrowserCheck::default(), false);
    while !ended {
        let ready = stream.readable().await;
        let taken = {
            let mut workspace = line.workspace();
            let length = match ready.and_then(|()| stream.try_read(workspace.chunk.space(READ))) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
                read => read.unwrap_or(0),
            };
            workspace.chunk.filled(length);
            ended = length == 0;
            browser_check
                .check(workspace.chunk.bytes())
                .and_then(|()| workspace.decode(&mut flow, ended, Box::default()))
        };
        ended |= taken.is_err();
        line.send(taken.unwrap_or_else(|unreadable| as_rejection(input, unreadable))).await;
    }
}

pub async fn receive(socket: UdpSocket, input: u32, line: Line) {
    let format = line.plan.program.input.stated_format().unwrap_or(Format::Jsonl);
    let (mut datagram, mut gathered) = (vec![0; 1 << 16], Datagrams::new(format, &line.plan));
    let mut flow = StreamDecoder::of_datagrams(&line.plan, input, &gathered);
    loop {
        if let Err(error) = gather(&socket, &mut datagram, &mut gathered).await {
            _ = line.sender.send(Arrival::Ended(input, Some(error.into()))).await;
            return;
        }
        let taken = {
            let mut workspace = line.workspace();
            gathered.fill(&mut workspace.chunk);
            workspace.decode(&mut flow, true, Box::default())
        };
        line.send(taken.unwrap_or_else(|unreadable| as_rejection(input, unreadable))).await;
    }
}

/// Waits for one datagram, and adds those that have come behind it.
async fn gather(socket: &UdpSocket, datagram: &mut [u8], gathered: &mut Datagrams) -> io::Result<()> {
    let mut length = socket.recv(datagram).await?;
    loop {
        gathered.add(&datagram[..length]);
        match gathered.has_room(READ).then(|| socket.try_recv(datagram)) {
            Some(Ok(next)) => length = next,
            _ => return Ok(()),
        }
    }
}
