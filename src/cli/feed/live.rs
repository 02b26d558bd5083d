//! Inputs that send when they please: sockets, and pipes under a live clock.

use std::io::{self, Read};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use tokio::runtime::{self, Runtime};
use tokio::sync::mpsc;

use super::reader::{CHUNK, ReadError};
use super::{sockets, wall_clock};
use crate::codec::{Batch, Chunk, DecodePlan, Decoder, Framer, Resolver, Unreadable};

/// How many batches may be on their way to the engine. Beyond it, senders wait.
pub const IN_FLIGHT: usize = 64;

pub enum Arrival {
    Batch(Box<Batch>),
    Ended(u32, Option<ReadError>),
    /// Asks for word that the batches before it are taken.
    #[cfg(connectors)]
    Receipt(tokio::sync::oneshot::Sender<()>),
}

pub struct Workbench {
    pub chunk: Chunk,
    decoder: Decoder,
}

impl Workbench {
    pub fn new(plan: &Arc<DecodePlan>) -> Workbench {
        Workbench { chunk: Chunk::default(), decoder: Decoder::new(Arc::clone(plan)) }
    }
}

/// One connection or one followed file: bytes in, settled batches out.
pub struct Flow {
    input: u32,
    pub framer: Framer,
    pub intake: Resolver,
}

impl Flow {
    pub fn new(plan: &Arc<DecodePlan>, input: u32, name: &str) -> Flow {
        Flow {
            input,
            framer: Framer::new(Arc::clone(plan), name, false),
            intake: Resolver::new(Arc::clone(plan), true),
        }
    }

    /// The events of the bytes in the workbench's chunk, written over `batch`.
    pub fn take(
        &mut self,
        bench: &mut Workbench,
        ended: bool,
        mut batch: Box<Batch>,
    ) -> Result<Box<Batch>, Unreadable> {
        let now = wall_clock();
        (bench.chunk.input, bench.chunk.arrival) = (self.input, Some(now));
        self.framer.frame(&mut bench.chunk, ended)?;
        bench.decoder.decode(&bench.chunk, &mut batch);
        self.intake.settle(&mut batch, now);
        Ok(batch)
    }

    /// Frames the bytes of `chunk` and drops their records.
    pub fn pass_over(&mut self, chunk: &mut Chunk) -> Result<(), Unreadable> {
        self.framer.frame(chunk, false)?;
        self.intake.set_lines(self.intake.lines() + chunk.lines());
        Ok(())
    }

    /// Goes on somewhere else, and counts lines from there.
    pub fn jump(&mut self, mid_line: bool) {
        self.framer.jump(mid_line);
        self.intake.set_lines(0);
    }
}

/// What the tasks of one runtime share.
#[derive(Clone)]
pub struct Line {
    pub plan: Arc<DecodePlan>,
    pub bench: Arc<Mutex<Workbench>>,
    pub sender: mpsc::Sender<Arrival>,
}

pub struct Live {
    pub(super) runtime: Runtime,
    pub(super) line: Line,
    receiver: mpsc::Receiver<Arrival>,
}

impl Live {
    /// One thread reads and decodes for every socket, beside the engine's.
    pub fn start(plan: &Arc<DecodePlan>) -> io::Result<Live> {
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_io().enable_time().build()?;
        let (sender, receiver) = mpsc::channel(IN_FLIGHT);
        let line = Line { plan: Arc::clone(plan), bench: Arc::new(Mutex::new(Workbench::new(plan))), sender };
        Ok(Live { runtime, line, receiver })
    }

    /// Says which address it got.
    pub fn listen_tcp(&self, input: u32, address: &str, max_connections: usize) -> io::Result<String> {
        let listener = self.runtime.block_on(tokio::net::TcpListener::bind(address))?;
        let name = format!("tcp://{}", listener.local_addr()?);
        self.runtime.spawn(sockets::accept(listener, input, max_connections, self.line.clone()));
        Ok(name)
    }

    pub fn listen_udp(&self, input: u32, address: &str) -> io::Result<String> {
        let socket = self.runtime.block_on(tokio::net::UdpSocket::bind(address))?;
        // Room for a burst. The system may give less, which is no reason to stop.
        _ = socket2::SockRef::from(&socket).set_recv_buffer_size(16 << 20);
        let name = format!("udp://{}", socket.local_addr()?);
        self.runtime.spawn(sockets::receive(socket, input, self.line.clone()));
        Ok(name)
    }

    /// Reads a pipe on a thread of its own, since opening it may block too.
    pub fn read_pipe(
        &self,
        input: u32,
        name: &str,
        open: impl FnOnce() -> io::Result<Box<dyn Read>> + Send + 'static,
    ) -> io::Result<()> {
        let (sender, plan) = (self.line.sender.clone(), &self.line.plan);
        let (mut flow, mut bench) = (Flow::new(plan, input, name), Workbench::new(plan));
        let read = move |sender: &mpsc::Sender<Arrival>| -> Result<(), ReadError> {
            let mut pipe = open()?;
            loop {
                let length = match pipe.read(bench.chunk.space(CHUNK)) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    read => read?,
                };
                bench.chunk.filled(length);
                let batch = flow.take(&mut bench, length == 0, Box::default())?;
                if sender.blocking_send(Arrival::Batch(batch)).is_err() || length == 0 {
                    return Ok(());
                }
            }
        };
        let pump = move || _ = sender.blocking_send(Arrival::Ended(input, read(&sender).err()));
        thread::Builder::new().name("pipe".into()).spawn(pump).map(drop)
    }

    pub fn next(&mut self, patience: Duration) -> Option<Arrival> {
        let ready = self.receiver.try_recv().ok();
        if ready.is_some() || patience.is_zero() {
            return ready;
        }
        self.runtime.block_on(async { tokio::time::timeout(patience, self.receiver.recv()).await.ok().flatten() })
    }
}
