//! Inputs that send when they please: sockets, and pipes under a live clock.

use std::io::{self, Read};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use tokio::runtime::{self, Runtime};
use tokio::sync::mpsc;

use super::error::ReadError;
use super::sockets;
use super::workspace::Workspace;
use crate::codec::{Batch, DecodePlan, FormatHint};
use crate::pipeline::{CHUNK, StreamDecoder};

/// How many batches may be on their way to the engine. Beyond it, senders wait.
pub const IN_FLIGHT: usize = 64;

pub enum Arrival {
    Batch(Box<Batch>),
    Ended(u32, Option<ReadError>),
    /// Asks for word that the batches before it are taken.
    #[cfg(connectors)]
    Receipt(tokio::sync::oneshot::Sender<()>),
}

/// What the tasks of one runtime share.
#[derive(Clone)]
pub struct Line {
    pub plan: Arc<DecodePlan>,
    pub workspace: Arc<Mutex<Workspace>>,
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
        let line = Line { plan: Arc::clone(plan), workspace: Arc::new(Mutex::new(Workspace::new(plan))), sender };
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
        let (mut flow, mut workspace) =
            (StreamDecoder::new(plan, input, FormatHint::of_file_name(name)), Workspace::new(plan));
        let read = move |sender: &mpsc::Sender<Arrival>| -> Result<(), ReadError> {
            let mut pipe = open()?;
            loop {
                let length = match pipe.read(workspace.chunk.space(CHUNK)) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    read => read?,
                };
                workspace.chunk.filled(length);
                let batch = workspace.decode(&mut flow, length == 0, Box::default())?;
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
