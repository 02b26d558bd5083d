//! `--to`: hands detections to a thread that relays them to a sink.

use std::io;

use async_trait::async_trait;
use tokio::runtime::{self, Runtime};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;

use crate::cli::connect::{addresses, terminal_reporter};
use crate::cli::failure::Failure;
use crate::cli::terminal::counted;
use crate::compile::expr::wildcard;
use crate::compile::{Program, RuleId};
use crate::connectors::{Address, Message, Relay, Supply, random_name};

/// How many batches may be on their way to a sink. Beyond that the engine waits.
const BATCHES_IN_FLIGHT: usize = 16;

/// The engine's end of one relay.
pub struct RelayHandle {
    name: String,
    /// By rule.
    is_wanted: Vec<bool>,
    batch: Vec<String>,
    sender: mpsc::Sender<Vec<String>>,
    /// How many batches have been sent to the relay, and how many it has delivered.
    sent: u64,
    delivered: watch::Receiver<u64>,
    runtime: Runtime,
    /// Returns how many detections could not be sent.
    task: JoinHandle<u64>,
}

impl RelayHandle {
    pub fn open_all(texts: &[String], program: &Program) -> Result<Vec<RelayHandle>, Failure> {
        addresses(texts)?.iter().map(|address| RelayHandle::open(address, program)).collect()
    }

    fn open(address: &Address, program: &Program) -> Result<RelayHandle, Failure> {
        let is_wanted = wanted_rules(address, program)?;
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(|error| Failure::io("start a thread", &error))?;
        let relay = runtime.block_on(Relay::open(address, &terminal_reporter()))?;
        let (sender, batches) = mpsc::channel(BATCHES_IN_FLIGHT);
        let supply = DetectionSupply { batches, delivered: watch::Sender::new(0), run_id: random_name(), count: 0 };
        let delivered = supply.delivered.subscribe();
        let task = runtime.spawn(relay.run(supply));
        let name = address.to_string();
        Ok(RelayHandle { name, is_wanted, batch: Vec::new(), sender, sent: 0, delivered, runtime, task })
    }

    pub fn write(&mut self, rule: RuleId, json: impl FnOnce() -> String) {
        if self.is_wanted[rule] {
            self.batch.push(json());
            if self.batch.len() >= Relay::BATCH {
                self.flush();
            }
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
        let dropped = self.runtime.block_on(self.task)?;
        if dropped > 0 {
            return Err(io::Error::other(format!("{} could not take {}", self.name, counted(dropped, "detection"))));
        }
        Ok(())
    }
}

/// By rule, whether the address's `only=` lets its detections through.
fn wanted_rules(address: &Address, program: &Program) -> Result<Vec<bool>, Failure> {
    let globs: Vec<&str> = address.option("only").unwrap_or("*").split(',').collect();
    for glob in &globs {
        if !program.rules.iter().any(|rule| wildcard::fits(&rule.name, glob)) {
            return Err(Failure::usage(format!("{address}: only=`{glob}` fits no rule")));
        }
    }
    Ok(program.rules.iter().map(|rule| globs.iter().any(|glob| wildcard::fits(&rule.name, glob))).collect())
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
            messages.push(Message { id: format!("{}-{}", self.run_id, self.count), json });
        }
        Some(messages)
    }

    fn acknowledge(&mut self) {
        self.delivered.send_modify(|delivered| *delivered += 1);
    }
}
