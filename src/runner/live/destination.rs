//! Decodes what a connector's sources read, and sends the batches to the engine's thread.

use std::future::pending;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::{OwnedSemaphorePermit, oneshot, watch};
use tokio::time::timeout;

use super::arrival::{Arrival, ArrivalSender};
use super::journal::SharedJournal;
use crate::clock::wall_clock;
use crate::codec::{Batch, Chunk, DecodePlan, Decoder, FormatHint, Problem, Unreadable, Warning};
use crate::connectors::tcp::AcceptWarning;
use crate::connectors::{Closed, Destination, Destinations, Framing, ReadError, Receipt, StopSignal};
use crate::event::Nanos;
use crate::help::{Setting, help};
use crate::pipeline::{InputChange, StreamDecoder};
use crate::runner::error;
use crate::storage::run_state::journal::Record;

const READ_SIZE: usize = 64 << 10;
/// A broker whose window is full soon drops messages, so a slower sync is not waited for then.
const LONGEST_SYNC_WAIT: Duration = Duration::from_millis(2);

/// One input's way to the engine's thread.
#[derive(Clone)]
pub struct EngineLink {
    pub input: u32,
    pub input_name: Arc<str>,
    pub sender: ArrivalSender,
    /// That of the running rules.
    pub plan: watch::Receiver<Arc<DecodePlan>>,
    /// Present if the run's state is kept.
    pub journal: Option<Arc<SharedJournal>>,
}

pub struct EngineDestinations {
    link: EngineLink,
    max_connections: usize,
    /// It is large, so an input's connections share it.
    decoder: Arc<Mutex<Decoder>>,
    has_warned: AtomicBool,
    has_run_ended: watch::Receiver<bool>,
}

impl EngineDestinations {
    pub fn new(link: EngineLink, max_connections: usize, has_run_ended: watch::Receiver<bool>) -> Self {
        let decoder = Arc::new(Mutex::new(Decoder::new(link.plan.borrow().clone())));
        let has_warned = AtomicBool::new(false);
        Self { link, max_connections, decoder, has_warned, has_run_ended }
    }
}

#[async_trait]
impl Destinations for EngineDestinations {
    fn open(&self, framing: Framing, peer: Option<SocketAddr>) -> Box<dyn Destination> {
        let plan = &self.link.plan.borrow().clone();
        let stream = match framing {
            Framing::Stream | Framing::Messages => StreamDecoder::new(plan, self.link.input, FormatHint::UNNAMED),
            Framing::Datagrams(format) => {
                StreamDecoder::of_datagrams(plan, self.link.input, plan.input_name(self.link.input), format)
            }
        };
        // Only messages stand alone, so that they can be decoded again from any point.
        let journal = self.link.journal.clone().filter(|_| framing == Framing::Messages);
        Box::new(EngineDestination {
            link: EngineLink { journal, ..self.link.clone() },
            plan: Arc::clone(plan),
            framing,
            peer,
            stream,
            decoder: Arc::clone(&self.decoder),
            unsent: None,
            unjournalled: None,
            last_journalled: 0,
            slow_sync: 0,
        })
    }

    fn stop_signal(&self) -> StopSignal {
        let mut has_run_ended = self.has_run_ended.clone();
        Box::pin(async move { _ = has_run_ended.wait_for(|has_ended| *has_ended).await })
    }

    async fn change_input(&self, change: InputChange) {
        _ = self.link.sender.send(Arrival::Changed(self.link.input, change)).await;
    }

    /// It warns only once.
    fn warn(&self, warning: AcceptWarning) {
        let cause = match warning {
            AcceptWarning::Failed(error) => format!("a sender has to wait: {error}"),
            AcceptWarning::ClientWaits => {
                format!("a sender has to wait, since the limit of {} connections is reached", self.max_connections)
            }
            AcceptWarning::LimitReached => return,
        };
        let had_warned = self.has_warned.swap(true, Ordering::Relaxed);
        if !had_warned {
            let help = help!("raise ", Setting::MaxConnections, ", and `ulimit -n` with it");
            let batch = Batch::of_problem(self.link.input, Problem::warning(0, Warning::Connections, cause, help));
            let (sender, arrival) = (self.link.sender.clone(), Arrival::of_batch(batch, &self.link.plan.borrow()));
            tokio::spawn(async move { _ = sender.send(arrival).await });
        }
    }
}

struct EngineDestination {
    link: EngineLink,
    /// What `stream` decodes for.
    plan: Arc<DecodePlan>,
    framing: Framing,
    peer: Option<SocketAddr>,
    stream: StreamDecoder,
    decoder: Arc<Mutex<Decoder>>,
    unsent: Option<Arrival>,
    /// What `unsent` was decoded from, and when.
    unjournalled: Option<(Vec<u8>, Nanos)>,
    last_journalled: u64,
    /// The last record whose sync took too long to wait for.
    slow_sync: u64,
}

impl EngineDestination {
    /// The journal stays locked until the batch is queued, so that the engine takes its records in order.
    fn journal_and_send(
        &mut self,
        journal: &SharedJournal,
        record: &Record<'_>,
        batch: Box<Batch>,
        room: OwnedSemaphorePermit,
    ) -> Result<(), Closed> {
        let mut locked = journal.lock();
        match locked.append(record).and_then(|number| journal.start_sync().map(|()| number)) {
            Ok(number) => {
                self.last_journalled = number;
                let plan = Arc::clone(&self.plan);
                self.link.sender.send_reserved(Arrival::Batch { batch, plan, journalled: Some(number) }, room)
            }
            Err(error) => {
                let ended = Arrival::Ended(self.link.input, Some(error::ReadError::Journal(error)));
                self.link.sender.send_reserved(ended, room).and(Err(Closed))
            }
        }
    }
}

#[async_trait]
impl Destination for EngineDestination {
    fn read_size(&self) -> usize {
        READ_SIZE
    }

    fn decode(&mut self, chunk: &mut Chunk, ends_record: bool) -> Result<bool, Unreadable> {
        let mut decoder = self.decoder.lock().unwrap_or_else(PoisonError::into_inner);
        let running = self.link.plan.borrow().clone();
        if !Arc::ptr_eq(&running, &self.plan) {
            self.stream.change_plan(&running);
            self.plan = running;
        }
        if !Arc::ptr_eq(decoder.plan(), &self.plan) {
            *decoder = Decoder::new(Arc::clone(&self.plan));
        }
        let mut batch = Box::<Batch>::default();
        let now = wall_clock();
        chunk.sender = self.peer.map(|peer| peer.ip()).or(chunk.sender);
        self.unjournalled = self.link.journal.as_ref().map(|_| (chunk.bytes().to_vec(), now));
        let has_records = self.stream.decode(chunk, ends_record, &mut decoder, &mut batch, now)?;
        self.unsent = Some(Arrival::of_batch(batch, &self.plan));
        Ok(has_records)
    }

    fn waits_for_more_lines(&self) -> bool {
        self.stream.waits_for_more_lines()
    }

    fn wants_senders(&self) -> bool {
        self.stream.wants_senders()
    }

    fn report(&mut self, error: ReadError) {
        match error {
            ReadError::Unreadable(unreadable) => {
                self.unsent =
                    Some(Arrival::of_batch(Batch::of_problem(self.link.input, unreadable.into()), &self.plan));
            }
            // A broken connection is only one sender gone, but a broken socket is the end of the input.
            ReadError::Io(error) if self.framing != Framing::Stream => {
                self.unsent = Some(Arrival::Ended(self.link.input, Some(error.into())));
            }
            ReadError::Io(_) | ReadError::Idle | ReadError::StillSending => {}
        }
    }

    async fn send(&mut self) -> Result<(), Closed> {
        let Some(arrival) = self.unsent.take() else { return Ok(()) };
        let room = self.link.sender.reserve(&arrival).await?;
        match (arrival, self.link.journal.clone(), self.unjournalled.take()) {
            (Arrival::Batch { batch, .. }, Some(journal), Some((bytes, arrival))) => {
                let input = Arc::clone(&self.link.input_name);
                self.journal_and_send(&journal, &Record { input: &input, arrival, bytes: &bytes }, batch, room)
            }
            (ended @ Arrival::Ended(..), ..) => self.link.sender.send_reserved(ended, room).and(Err(Closed)),
            (arrival, ..) => self.link.sender.send_reserved(arrival, room),
        }
    }

    /// Events are then in the journal or, if there is none, with the engine's thread.
    async fn flush(&mut self) -> Result<(), Closed> {
        self.send().await?;
        let Some(journal) = &self.link.journal else {
            let (answer, taken) = oneshot::channel();
            self.link.sender.send(Arrival::WhenTaken(answer)).await?;
            return taken.await.map_err(|_| Closed);
        };
        if journal.is_synced(self.slow_sync)
            && timeout(LONGEST_SYNC_WAIT, journal.synced(self.last_journalled)).await.is_err()
        {
            self.slow_sync = self.last_journalled;
        }
        Ok(())
    }

    /// Events are then on the disk or, if there is no journal, matched.
    async fn receipt(&mut self) -> Result<Option<Receipt>, Closed> {
        if let Some(journal) = self.link.journal.clone() {
            let number = self.last_journalled;
            return Ok(Some(receipt_if(async move { journal.synced(number).await })));
        }
        let (answer, matched) = oneshot::channel();
        self.link.sender.send(Arrival::WhenMatched(self.link.input, answer)).await?;
        Ok(Some(receipt_if(async { matched.await.is_ok() })))
    }
}

fn receipt_if(is_safe: impl Future<Output = bool> + Send + 'static) -> Receipt {
    Box::pin(async {
        if !is_safe.await {
            pending::<()>().await;
        }
    })
}
