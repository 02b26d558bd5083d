//! `--from` with an address: each read of messages is published in one transaction, and tried again until it is stored.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use axum::body::Bytes;

use super::{Ingest, Publisher, publish};
use crate::codec::{Chunk, Unreadable};
use crate::connectors::{Closed, ConnectionLimits, Destination, Destinations, Framing, Input, ReadError, StopSignal};
use crate::pipeline::InputChange;
use crate::server::error::ErrorKind;
use crate::server::listener;
use crate::server::state::{InputStatus, Phase};

const READ_SIZE: usize = 256 << 10;
const RETRY_DELAY: Duration = Duration::from_millis(500);

/// Runs until the server stops.
pub async fn publish_messages(ingest: Arc<Ingest>, input: Input, status: Arc<InputStatus>) {
    let limits = ConnectionLimits { max_connections: ingest.shared.config.limits.connections, idle_timeout: None };
    let publisher = Publisher::trusted(&input.name, &status, None);
    input.run(MessageDestination { ingest, publisher, unpublished: None }, limits).await;
}

/// In the input's status, or the operator's log.
pub(super) fn show_change(publisher: &Publisher, change: &InputChange) {
    match change {
        InputChange::Down { .. } => _ = publisher.input.set_failure(Some("its connection is lost".into())),
        InputChange::Up => _ = publisher.input.set_failure(None),
        InputChange::Gap(gap) => {
            tracing::warn!(input = &*publisher.name, cause = %gap, "messages left their broker before they were read");
        }
    }
}

#[derive(Clone)]
struct MessageDestination {
    ingest: Arc<Ingest>,
    publisher: Publisher,
    /// They are decoded at each try, since the rules may change in between.
    unpublished: Option<Bytes>,
}

impl MessageDestination {
    fn log_unreadable(&self, cause: &str) {
        tracing::warn!(input = &*self.publisher.name, cause, "messages are unreadable");
    }
}

#[async_trait]
impl Destinations for MessageDestination {
    fn open(&self, _: Framing, _: Option<SocketAddr>) -> Box<dyn Destination> {
        Box::new(self.clone())
    }

    async fn change_input(&self, change: InputChange) {
        show_change(&self.publisher, &change);
        let jobs = &self.ingest.shared.jobs;
        loop {
            let (name, change) = (Arc::clone(&self.publisher.name), change.clone());
            if jobs
                .call(move |transaction| transaction.broker.change_input(&name, change, transaction.now))
                .await
                .is_ok()
            {
                return;
            }
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }

    fn stop_signal(&self) -> StopSignal {
        listener::stop_signal(&self.ingest.shared.health)
    }
}

#[async_trait]
impl Destination for MessageDestination {
    fn read_size(&self) -> usize {
        READ_SIZE
    }

    fn decode(&mut self, chunk: &mut Chunk, _: bool) -> Result<bool, Unreadable> {
        self.unpublished = Some(Bytes::copy_from_slice(chunk.bytes()));
        Ok(true)
    }

    fn report(&mut self, error: ReadError) {
        self.log_unreadable(&error.to_string());
    }

    async fn send(&mut self) -> Result<(), Closed> {
        let Some(lines) = self.unpublished.take() else { return Ok(()) };
        while let Err(error) = publish(&self.ingest, self.publisher.clone(), lines.clone(), None).await {
            if !matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Internal) {
                self.log_unreadable(&error.message);
                break;
            }
            if self.ingest.shared.health.phase() > Phase::Serving {
                return Err(Closed);
            }
            tokio::time::sleep(RETRY_DELAY).await;
        }
        Ok(())
    }

    /// `send` returns only once the messages are stored.
    async fn flush(&mut self) -> Result<(), Closed> {
        Ok(())
    }
}
