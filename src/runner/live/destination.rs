//! Decodes what a connector's sources read, and sends the batches to the engine's thread.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use tokio::sync::{mpsc, oneshot};

use super::Arrival;
use crate::clock::wall_clock;
use crate::codec::{Batch, Chunk, Datagrams, DecodePlan, Decoder, FormatHint, Problem, Unreadable, Warning};
use crate::connectors::tcp::AcceptWarning;
use crate::connectors::{Closed, Destination, Destinations, Framing, ReadError};
use crate::help::{Setting, help};
use crate::pipeline::{InputChange, StreamDecoder};

const READ_SIZE: usize = 64 << 10;

pub struct EngineDestinations {
    plan: Arc<DecodePlan>,
    input: u32,
    max_connections: usize,
    /// It is large, so an input's connections share it.
    decoder: Arc<Mutex<Decoder>>,
    sender: mpsc::Sender<Arrival>,
    has_warned: AtomicBool,
}

impl EngineDestinations {
    pub fn new(plan: &Arc<DecodePlan>, input: u32, max_connections: usize, sender: mpsc::Sender<Arrival>) -> Self {
        let decoder = Arc::new(Mutex::new(Decoder::new(Arc::clone(plan))));
        Self { plan: Arc::clone(plan), input, max_connections, decoder, sender, has_warned: AtomicBool::new(false) }
    }
}

#[async_trait]
impl Destinations for EngineDestinations {
    fn open(&self, framing: Framing, _: Option<SocketAddr>) -> Box<dyn Destination> {
        let plan = &self.plan;
        let stream = match framing {
            Framing::Stream | Framing::Messages => StreamDecoder::new(plan, self.input, FormatHint::UNNAMED),
            Framing::Datagrams(format) => StreamDecoder::of_datagrams(plan, self.input, &Datagrams::new(format, plan)),
        };
        Box::new(EngineDestination {
            input: self.input,
            framing,
            stream,
            decoder: Arc::clone(&self.decoder),
            sender: self.sender.clone(),
            unsent: None,
        })
    }

    async fn change_input(&self, change: InputChange) {
        _ = self.sender.send(Arrival::Changed(self.input, change)).await;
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
            let batch = Batch::of_problem(self.input, Problem::warning(0, Warning::Connections, cause, help));
            let sender = self.sender.clone();
            tokio::spawn(async move { _ = sender.send(Arrival::Batch(batch)).await });
        }
    }
}

struct EngineDestination {
    input: u32,
    framing: Framing,
    stream: StreamDecoder,
    decoder: Arc<Mutex<Decoder>>,
    sender: mpsc::Sender<Arrival>,
    unsent: Option<Arrival>,
}

#[async_trait]
impl Destination for EngineDestination {
    fn read_size(&self) -> usize {
        READ_SIZE
    }

    fn decode(&mut self, chunk: &mut Chunk, ends_record: bool) -> Result<bool, Unreadable> {
        let mut decoder = self.decoder.lock().unwrap_or_else(PoisonError::into_inner);
        let mut batch = Box::<Batch>::default();
        let has_records = self.stream.decode(chunk, ends_record, &mut decoder, &mut batch, wall_clock())?;
        self.unsent = Some(Arrival::Batch(batch));
        Ok(has_records)
    }

    fn report(&mut self, error: ReadError) {
        match error {
            ReadError::Unreadable(unreadable) => {
                self.unsent = Some(Arrival::Batch(Batch::of_problem(self.input, unreadable.into())));
            }
            // A broken connection is only one sender gone, but a broken socket is the end of the input.
            ReadError::Io(error) if self.framing != Framing::Stream => {
                self.unsent = Some(Arrival::Ended(self.input, Some(error.into())));
            }
            ReadError::Io(_) | ReadError::Idle | ReadError::StillSending => {}
        }
    }

    async fn send(&mut self) -> Result<(), Closed> {
        let Some(arrival) = self.unsent.take() else { return Ok(()) };
        let has_ended = matches!(arrival, Arrival::Ended(..));
        let is_run_over = self.sender.send(arrival).await.is_err();
        if has_ended || is_run_over { Err(Closed) } else { Ok(()) }
    }

    /// Events count as safely taken once the engine's thread has them.
    async fn flush(&mut self) -> Result<(), Closed> {
        self.send().await?;
        let (receipt, taken) = oneshot::channel();
        self.sender.send(Arrival::Receipt(receipt)).await.map_err(|_| Closed)?;
        taken.await.map_err(|_| Closed)
    }
}
