//! Inputs that send when they please: sockets and brokers, and pipes under a live clock.

mod arrival;
mod destination;
mod journal;
mod pipe;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{self, Runtime};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::timeout;

pub use self::arrival::Arrival;
use self::arrival::{ArrivalReceiver, ArrivalSender};
use self::destination::{EngineDestinations, EngineLink};
pub use self::journal::SharedJournal;
use self::pipe::PipeReader;
use super::options::RunOptions;
use crate::codec::DecodePlan;
use crate::connectors::{self, Address, ConnectionLimits};

/// How long the end of a run waits for its last acknowledgements to be sent.
const ACKNOWLEDGE_WITHIN: Duration = Duration::from_secs(2);

pub struct Live {
    /// That of the running rules. Each input takes a new one up at its next read.
    pub plan: watch::Sender<Arc<DecodePlan>>,
    runtime: Runtime,
    sender: ArrivalSender,
    receiver: ArrivalReceiver,
    journal: Option<Arc<SharedJournal>>,
    has_ended: watch::Sender<bool>,
    /// Those of the inputs that read from brokers.
    tasks: Vec<JoinHandle<()>>,
}

impl Live {
    /// One thread reads and decodes for every socket and broker, beside the engine's.
    pub fn start(plan: &Arc<DecodePlan>, journal: Option<Arc<SharedJournal>>) -> io::Result<Live> {
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_io().enable_time().build()?;
        let (sender, receiver) = arrival::channel();
        let has_ended = watch::Sender::new(false);
        Ok(Live {
            plan: watch::Sender::new(Arc::clone(plan)),
            runtime,
            sender,
            receiver,
            journal,
            has_ended,
            tasks: Vec::new(),
        })
    }

    /// Returns the input's name, with the port that it got.
    pub fn connect(
        &mut self,
        number: u32,
        address: &Address,
        options: &RunOptions,
    ) -> Result<String, connectors::Error> {
        let running = self.plan.borrow().clone();
        let plan = running.for_input(running.input_name(number));
        let input = self.runtime.block_on(connectors::open_input(address, plan, &options.reporter))?;
        let name = input.name.clone();
        let limits = ConnectionLimits { max_connections: options.max_connections, idle_timeout: None };
        let link = EngineLink {
            input: number,
            input_name: name.as_str().into(),
            sender: self.sender.clone(),
            plan: self.plan.subscribe(),
            journal: self.journal.clone(),
        };
        let destinations = EngineDestinations::new(link, limits.max_connections, self.has_ended.subscribe());
        let is_of_broker = input.is_of_broker();
        let task = self.runtime.spawn(input.run(destinations, limits));
        if is_of_broker {
            self.tasks.push(task);
        }
        Ok(name)
    }

    /// With no `path`, it is standard input.
    pub fn read_pipe(&self, number: u32, name: &str, path: Option<PathBuf>) -> io::Result<()> {
        PipeReader::new(self.plan.subscribe(), number, name, self.sender.clone(), self.runtime.handle().clone())
            .spawn(path)
    }

    pub fn next(&mut self, max_wait: Duration) -> Option<Arrival> {
        let ready = self.receiver.try_next();
        if ready.is_some() || max_wait.is_zero() {
            return ready;
        }
        self.runtime.block_on(async { timeout(max_wait, self.receiver.next()).await.ok().flatten() })
    }

    /// Takes no more, and lets the inputs acknowledge what is safe.
    pub fn end(&mut self) {
        self.receiver.close();
        self.has_ended.send_replace(true);
        let all_ended = async {
            for task in self.tasks.drain(..) {
                _ = task.await;
            }
        };
        self.runtime.block_on(async { _ = timeout(ACKNOWLEDGE_WITHIN, all_ended).await });
    }
}
