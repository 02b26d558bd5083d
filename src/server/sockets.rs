//! Publishers with no protocol to speak of: JSON Lines over TCP, and syslog over TCP and UDP.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::time::{Instant, timeout};

use super::ingest::{Ingest, Inlet, Publisher};
use super::listener;
use super::state::{Pending, Phase};
use crate::broker::{Globs, KeyReused, Outcome};
use crate::codec::{BrowserCheck, Datagrams, has_header};
use crate::compile::settings::Format;

/// How many chunks one publisher may have on their way to being stored. Then it is not read, and so has to wait.
const WINDOW: usize = 16;
const FIRST_READ: usize = 4 << 10;
/// At a stop, a connection is read for this long, or until it has been quiet for a moment.
const LAST_READS: Duration = Duration::from_secs(1);
const QUIET: Duration = Duration::from_millis(20);

/// An inlet whose publisher gets no answers.
struct Pipe {
    ingest: Arc<Ingest>,
    name: Arc<str>,
    inlet: Inlet,
    unstored: VecDeque<Pending<Result<Arc<Outcome>, KeyReused>>>,
}

impl Pipe {
    fn new(ingest: &Arc<Ingest>, name: String, format: Option<Format>, datagrams: Option<&Datagrams>) -> Pipe {
        let name = Arc::<str>::from(name);
        let publisher = Publisher { name: Arc::clone(&name), format, permitted: Globs::all(), request_size: None };
        let inlet = match datagrams {
            Some(datagrams) => Inlet::of_datagrams(ingest, publisher, datagrams),
            None => Inlet::new(ingest, publisher),
        };
        Pipe { ingest: Arc::clone(ingest), name, inlet, unstored: VecDeque::new() }
    }

    /// Says whether the inlet's chunk completed any record.
    async fn pass_on(&mut self, ended: bool) -> Result<bool, String> {
        self.ingest.shared.health.wait_out_outage().await;
        self.inlet.follow_rules();
        if !self.inlet.decode(ended).map_err(|unreadable| unreadable.to_string())? {
            return Ok(false);
        }
        self.unstored.push_back(self.inlet.send(None, None));
        self.settle(WINDOW - 1).await;
        Ok(true)
    }

    async fn settle(&mut self, most_left: usize) {
        while let Some(oldest) = {
            let has_to_wait = self.unstored.len() > most_left;
            self.unstored.pop_front_if(|oldest| has_to_wait || oldest.is_ready())
        } {
            if let Err(error) = oldest.stored().await {
                tracing::error!(input = &*self.name, cause = error.message, "events were lost");
            }
        }
    }
}

pub async fn tcp(ingest: Arc<Ingest>, listener: TcpListener, is_syslog: bool) {
    let serve = |stream, peer| {
        let ingest = Arc::clone(&ingest);
        async move {
            if let Err(cause) = read_connection(&ingest, stream, peer, is_syslog).await {
                tracing::warn!(%peer, cause, "a publisher's connection was closed");
            }
        }
    };
    listener::accept(&ingest.shared.health, listener, ingest.shared.config.limits.connections, serve).await;
}

/// The connection is closed only once its events are stored, so that `nc -N` ends when they are safe.
async fn read_connection(
    ingest: &Arc<Ingest>,
    mut stream: TcpStream,
    peer: SocketAddr,
    is_syslog: bool,
) -> Result<(), String> {
    let format = match ingest.shared.plan.get().program.input.format {
        _ if is_syslog => Some(Format::Syslog),
        Some(format) if has_header(format) => Some(Format::Jsonl),
        _ => None,
    };
    let mut pipe = Pipe::new(ingest, format!("tcp://{peer}"), format, None);
    let (patience, mut size, mut browser_check) =
        (ingest.shared.config.limits.tcp_timeout, FIRST_READ, BrowserCheck::default());
    let mut stopping = std::pin::pin!(ingest.shared.health.reached(Phase::Stopping));
    let mut idle = std::pin::pin!(tokio::time::sleep(patience));
    let mut stopped_at = None::<Instant>;
    let outcome = loop {
        let read = stream.read(pipe.inlet.chunk.space(size));
        let read = match stopped_at {
            Some(since) => match timeout(QUIET, read).await {
                Ok(read) if since.elapsed() < LAST_READS => read,
                Ok(_) => break Err("the server is stopping, and it was still sending".into()),
                Err(_) => break Ok(()),
            },
            None => tokio::select! {
                biased;
                () = &mut stopping => {
                    stopped_at = Some(Instant::now());
                    continue;
                }
                () = &mut idle => break Err("it completed no record within --tcp-timeout".into()),
                read = read => read,
            },
        };
        let length = *read.as_ref().unwrap_or(&0);
        pipe.inlet.chunk.filled(length);
        if let Err(unreadable) = browser_check.check(pipe.inlet.chunk.bytes()) {
            break Err(unreadable.to_string());
        }
        size = if length == size { pipe.inlet.piece_size().min(4 * size) } else { size };
        match pipe.pass_on(length == 0).await {
            Err(cause) => break Err(cause),
            Ok(_) if length == 0 => break read.map(drop).map_err(|error| error.to_string()),
            Ok(true) => idle.as_mut().reset(Instant::now() + patience),
            Ok(false) => {}
        }
    };
    pipe.settle(0).await;
    outcome
}

pub async fn udp(ingest: Arc<Ingest>, socket: UdpSocket) {
    // A burst has nowhere else to wait. The system may grant less.
    _ = socket2::SockRef::from(&socket).set_recv_buffer_size(8 << 20);
    let name = socket.local_addr().map_or_else(|_| "udp".into(), |address| format!("udp://{address}"));
    let (mut datagram, mut gathered) = (vec![0; 1 << 16], Datagrams::new(Format::Syslog, &ingest.shared.plan.get()));
    let mut pipe = Pipe::new(&ingest, name.clone(), Some(Format::Syslog), Some(&gathered));
    let mut is_last = false;
    while !is_last {
        tokio::select! {
            _ = socket.readable() => {}
            () = ingest.shared.health.reached(Phase::Stopping) => is_last = true,
        }
        while gathered.has_room(pipe.inlet.piece_size())
            && let Ok(length) = socket.try_recv(&mut datagram)
        {
            gathered.add(&datagram[..length]);
        }
        if gathered.is_empty() {
            continue;
        }
        gathered.fill(&mut pipe.inlet.chunk);
        if let Err(cause) = pipe.pass_on(true).await {
            tracing::warn!(input = name, cause, "datagrams were rejected");
        }
        tokio::task::consume_budget().await;
    }
    pipe.settle(0).await;
}
