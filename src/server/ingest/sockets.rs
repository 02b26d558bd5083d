//! The broker's end of `--tcp` and `--syslog`, whose publishers get no answers.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;

use async_trait::async_trait;
use tracing::{error, warn};

use super::session::{Session, Submitted};
use super::{Ingest, Publisher};
use crate::codec::{Chunk, Unreadable};
use crate::compile::settings::Format;
use crate::connectors::tcp::AcceptWarning;
use crate::connectors::{Closed, ConnectionLimits, Destination, Destinations, Framing, Input, ReadError, StopSignal};
use crate::server::listener;
use crate::server::state::InputStatus;

/// How many chunks one publisher may have on their way to being stored. Then it is not read, and so has to wait.
const WINDOW: usize = 16;

#[derive(Clone, Copy)]
pub enum SocketKind {
    Lines,
    Syslog,
}

/// Runs until the server stops, and all that was read is stored.
pub async fn serve_socket(ingest: Arc<Ingest>, input: Input, status: Arc<InputStatus>, kind: SocketKind) {
    let limits = &ingest.shared.config.limits;
    let limits = ConnectionLimits { max_connections: limits.connections, idle_timeout: Some(limits.tcp_timeout) };
    let destinations = SocketDestinations { ingest, name: input.name.clone(), status, kind };
    input.run(destinations, limits).await;
}

struct SocketDestinations {
    ingest: Arc<Ingest>,
    name: String,
    status: Arc<InputStatus>,
    kind: SocketKind,
}

impl Destinations for SocketDestinations {
    fn open(&self, framing: Framing, peer: Option<SocketAddr>) -> Box<dyn Destination> {
        let name = peer.map_or_else(|| self.name.clone(), |peer| format!("tcp://{peer}"));
        let format = matches!(self.kind, SocketKind::Syslog).then_some(Format::Syslog);
        let publisher =
            Publisher { address: peer.map(|peer| peer.ip()), ..Publisher::trusted(&name, &self.status, format) };
        let session = match framing {
            Framing::Stream | Framing::Messages => Session::new(&self.ingest, publisher),
            Framing::Datagrams(format) => Session::of_datagrams(&self.ingest, publisher, format),
        };
        Box::new(SocketDestination { ingest: Arc::clone(&self.ingest), peer, session, unstored: VecDeque::new() })
    }

    fn warn(&self, warning: AcceptWarning) {
        listener::log_warning(warning);
    }

    fn stop_signal(&self) -> StopSignal {
        listener::stop_signal(&self.ingest.shared.health)
    }
}

struct SocketDestination {
    ingest: Arc<Ingest>,
    /// `None` for datagrams.
    peer: Option<SocketAddr>,
    session: Session,
    unstored: VecDeque<Submitted>,
}

impl SocketDestination {
    /// Takes the results that have come, and waits for more until at most `max_unstored` are left.
    async fn wait_until_stored(&mut self, max_unstored: usize) {
        loop {
            let has_to_wait = self.unstored.len() > max_unstored;
            let Some(oldest) = self.unstored.pop_front_if(|oldest| has_to_wait || oldest.is_ready()) else { return };
            if let Err(error) = oldest.stored().await {
                error!(input = &*self.session.publisher.name, cause = error.message, "events were lost");
            }
        }
    }
}

#[async_trait]
impl Destination for SocketDestination {
    fn read_size(&self) -> usize {
        self.session.chunk_size()
    }

    async fn ready(&mut self) {
        self.ingest.shared.health.wait_out_outage().await;
        self.session.follow_rule_changes();
    }

    fn decode(&mut self, chunk: &mut Chunk, ends_record: bool) -> Result<bool, Unreadable> {
        Ok(self.session.decode(chunk, ends_record)?.is_some())
    }

    fn waits_for_more_lines(&self) -> bool {
        self.session.stream().waits_for_more_lines()
    }

    fn wants_senders(&self) -> bool {
        self.session.stream().wants_senders()
    }

    fn report(&mut self, error: ReadError) {
        let cause = error.to_string();
        match self.peer {
            Some(peer) => warn!(%peer, cause, "a publisher's connection was closed"),
            None => warn!(input = &*self.session.publisher.name, cause, "datagrams were rejected"),
        }
    }

    async fn send(&mut self) -> Result<(), Closed> {
        if self.session.has_unsubmitted_batches() {
            self.unstored.push_back(self.session.submit(None, None));
            self.wait_until_stored(WINDOW - 1).await;
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), Closed> {
        self.wait_until_stored(0).await;
        Ok(())
    }
}
