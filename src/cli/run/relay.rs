//! `--to` and actions: hands detections to a thread that relays them to a sink.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::runtime::{self, Runtime};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;

use super::selection::{Chooser, Selection};
use crate::actions::{Action, Mode};
use crate::cli::connect::terminal_reporter;
use crate::cli::failure::Failure;
use crate::cli::terminal::counted;
use crate::compile::{Program, RuleId};
use crate::connectors::{Address, IfAway, Message, OutputStatus, Relay, Supply, open_output, random_name};
use crate::event::Nanos;

/// How many batches may be on their way to a sink. Beyond that the engine waits.
const BATCHES_IN_FLIGHT: usize = 16;

/// The engine's end of one relay.
pub struct RelayHandle {
    name: String,
    pub selection: Selection,
    pub chooser: Chooser,
    batch: Vec<String>,
    sender: mpsc::Sender<Vec<String>>,
    /// How many batches have been sent to the relay, and how many it has delivered.
    sent: u64,
    delivered: watch::Receiver<u64>,
    status: Arc<OutputStatus>,
    runtime: Runtime,
    task: JoinHandle<()>,
}

impl RelayHandle {
    /// `only` is the run's `--only`.
    pub fn of_address(address: &Address, only: &[String], program: &Program) -> Result<RelayHandle, Failure> {
        let selection = Selection::of_address(address, only);
        let (chooser, runtime) = (selection.chooser(program)?, new_runtime()?);
        let relay = runtime.block_on(open_output(address, IfAway::Fail, &terminal_reporter()))?;
        Ok(RelayHandle::start(relay, selection, chooser, runtime))
    }

    pub fn of_action(action: Action, mode: Mode, program: &Program) -> Result<RelayHandle, Failure> {
        let selection = Selection::Action(action.trigger.clone());
        let chooser = selection.chooser(program)?;
        Ok(RelayHandle::start(action.into_relay(mode, &terminal_reporter()), selection, chooser, new_runtime()?))
    }

    fn start(relay: Relay, selection: Selection, chooser: Chooser, runtime: Runtime) -> RelayHandle {
        let (name, status) = (relay.name().into(), Arc::clone(relay.status()));
        let (sender, batches) = mpsc::channel(BATCHES_IN_FLIGHT);
        let supply = DetectionSupply { batches, delivered: watch::Sender::new(0), run_id: random_name(), count: 0 };
        let delivered = supply.delivered.subscribe();
        let task = runtime.spawn(relay.run(supply));
        RelayHandle { name, selection, chooser, batch: Vec::new(), sender, sent: 0, delivered, status, runtime, task }
    }

    pub fn write(&mut self, rule: RuleId, began: Nanos, time: Nanos, json: impl FnOnce() -> String) {
        self.batch.extend(self.chooser.choose(rule, began, time, json));
        if self.batch.len() >= Relay::BATCH {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        if !self.batch.is_empty() {
            // If the task has gone, `finish` says so.
            _ = self.sender.blocking_send(std::mem::take(&mut self.batch));
            self.sent += 1;
        }
    }

    /// Waits until all that was flushed is delivered.
    pub fn await_delivery(&mut self) {
        _ = self.runtime.block_on(self.delivered.wait_for(|delivered| *delivered == self.sent));
    }

    /// Waits until everything is sent.
    pub fn finish(mut self) -> io::Result<()> {
        self.flush();
        drop(self.sender);
        self.runtime.block_on(self.task)?;
        let dropped = self.status.figures().set_aside;
        if dropped > 0 {
            return Err(io::Error::other(format!("{} could not take {}", self.name, counted(dropped, "detection"))));
        }
        Ok(())
    }
}

fn new_runtime() -> Result<Runtime, Failure> {
    let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    runtime.map_err(|error| Failure::io("start a thread", &error))
}

/// Each detection's id is the run's and then its own number.
struct DetectionSupply {
    batches: mpsc::Receiver<Vec<String>>,
    delivered: watch::Sender<u64>,
    run_id: String,
    count: u64,
}

#[async_trait]
impl Supply for DetectionSupply {
    async fn next_batch(&mut self) -> Option<Vec<Message>> {
        let mut messages = Vec::new();
        for json in self.batches.recv().await? {
            self.count += 1;
            messages.push(Message { seq: self.count, id: format!("{}-{}", self.run_id, self.count), json });
        }
        Some(messages)
    }

    async fn acknowledge(&mut self) {
        self.delivered.send_modify(|delivered| *delivered += 1);
    }
}
