//! Inputs that send when they please: sockets and brokers, and pipes under a live clock.

mod arrival;
mod destination;
mod pipe;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{self, Runtime};
use tokio::sync::mpsc;
use tokio::time::timeout;

pub use self::arrival::Arrival;
use self::destination::EngineDestinations;
use self::pipe::PipeReader;
use super::options::RunOptions;
use crate::codec::DecodePlan;
use crate::connectors::{self, Address, ConnectionLimits};

/// How many batches may be on their way to the engine. Beyond it, senders wait.
pub const IN_FLIGHT: usize = 64;

pub struct Live {
    plan: Arc<DecodePlan>,
    runtime: Runtime,
    sender: mpsc::Sender<Arrival>,
    receiver: mpsc::Receiver<Arrival>,
}

impl Live {
    /// One thread reads and decodes for every socket and broker, beside the engine's.
    pub fn start(plan: &Arc<DecodePlan>) -> io::Result<Live> {
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_io().enable_time().build()?;
        let (sender, receiver) = mpsc::channel(IN_FLIGHT);
        Ok(Live { plan: Arc::clone(plan), runtime, sender, receiver })
    }

    /// Returns the input's name, with the port that it got.
    pub fn connect(&self, number: u32, address: &Address, options: &RunOptions) -> Result<String, connectors::Error> {
        let input = self.runtime.block_on(connectors::open_input(address, &self.plan, &options.reporter))?;
        let name = input.name.clone();
        let limits = ConnectionLimits { max_connections: options.max_connections, idle_timeout: None };
        let destinations = EngineDestinations::new(&self.plan, number, limits.max_connections, self.sender.clone());
        self.runtime.spawn(input.run(destinations, limits));
        Ok(name)
    }

    /// With no `path`, it is standard input.
    pub fn read_pipe(&self, number: u32, name: &str, path: Option<PathBuf>) -> io::Result<()> {
        PipeReader::new(&self.plan, number, name, self.sender.clone()).spawn(path)
    }

    pub fn next(&mut self, max_wait: Duration) -> Option<Arrival> {
        let ready = self.receiver.try_recv().ok();
        if ready.is_some() || max_wait.is_zero() {
            return ready;
        }
        self.runtime.block_on(async { timeout(max_wait, self.receiver.recv()).await.ok().flatten() })
    }
}
