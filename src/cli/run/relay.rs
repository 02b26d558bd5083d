//! `--to` and actions: hands detections to a thread that relays them to a sink.

use std::collections::HashMap;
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
use crate::connectors::{Address, IfAway, Message, OutputStatus, Relay, Supply, message_id, open_output, random_name};
use crate::event::Nanos;

/// How many batches may be on their way to a sink. Beyond that the engine waits.
const BATCHES_IN_FLIGHT: usize = 16;

/// The engine's end of one relay.
pub struct RelayHandle {
    name: String,
    pub selection: Selection,
    pub chooser: Chooser,
    ids: MessageIds,
    count: u64,
    batch: Vec<Message>,
    sender: mpsc::Sender<Vec<Message>>,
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
        Ok(RelayHandle::start(relay, selection, chooser, MessageIds::OfRun(random_name()), runtime))
    }

    pub fn of_action(action: Action, mode: Mode, program: &Program) -> Result<RelayHandle, Failure> {
        let selection = Selection::Action(action.trigger.clone());
        let chooser = selection.chooser(program)?;
        let ids = MessageIds::OfText { action: action.trigger.name.clone(), time: 0, repeats: HashMap::new() };
        Ok(RelayHandle::start(action.into_relay(mode, &terminal_reporter()), selection, chooser, ids, new_runtime()?))
    }

    fn start(relay: Relay, selection: Selection, chooser: Chooser, ids: MessageIds, runtime: Runtime) -> RelayHandle {
        let (name, status) = (relay.name().into(), Arc::clone(relay.status()));
        let (sender, batches) = mpsc::channel(BATCHES_IN_FLIGHT);
        let supply = DetectionSupply { batches, delivered: watch::Sender::new(0) };
        let delivered = supply.delivered.subscribe();
        let task = runtime.spawn(relay.run(supply));
        RelayHandle {
            name,
            selection,
            chooser,
            ids,
            count: 0,
            batch: Vec::new(),
            sender,
            sent: 0,
            delivered,
            status,
            runtime,
            task,
        }
    }

    pub fn write(&mut self, rule: RuleId, began: Nanos, time: Nanos, json: impl FnOnce() -> String) {
        let Some(json) = self.chooser.choose(rule, began, time, json) else { return };
        self.count += 1;
        self.batch.push(Message { seq: self.count, id: self.ids.next(self.count, time, &json), json });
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

enum MessageIds {
    /// The run's name, and then the detection's number.
    OfRun(String),
    /// A detection that comes again after a crash has the same. `repeats` counts equal ones at the latest `time`.
    OfText { action: String, time: Nanos, repeats: HashMap<String, u64> },
}

impl MessageIds {
    fn next(&mut self, number: u64, at: Nanos, json: &str) -> String {
        match self {
            MessageIds::OfRun(run) => format!("{run}-{number}"),
            MessageIds::OfText { action, time, repeats } => {
                if std::mem::replace(time, at) != at {
                    repeats.clear();
                }
                let text = format!("{action} {json}");
                let count = repeats.entry(message_id(0, &text)).or_default();
                *count += 1;
                format!("msg_{}", message_id(*count, &text))
            }
        }
    }
}

struct DetectionSupply {
    batches: mpsc::Receiver<Vec<Message>>,
    delivered: watch::Sender<u64>,
}

#[async_trait]
impl Supply for DetectionSupply {
    async fn next_batch(&mut self, _: usize) -> Option<Vec<Message>> {
        self.batches.recv().await
    }

    async fn acknowledge(&mut self) {
        self.delivered.send_modify(|delivered| *delivered += 1);
    }
}
