//! What the commands share of brokers.

use std::io;
use std::sync::Arc;

use tokio::runtime::{self, Runtime};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::failure::{Exit, Failure};
use super::terminal::{self, Level, counted};
use crate::compile::Program;
use crate::compile::expr::wildcard;
use crate::connectors::{Address, Notice, Output, Trouble, Voice, random_name};
use crate::engine::Detection;

/// The most detections in a batch, and batches on their way. Beyond that the engine waits.
const BATCH: usize = 512;
const IN_FLIGHT: usize = 16;

impl From<Trouble> for Failure {
    fn from(Trouble { cause, help, is_usage }: Trouble) -> Failure {
        Failure::new(if is_usage { Exit::Usage } else { Exit::Failed }, cause).help(help)
    }
}

/// Standard error.
pub fn voice() -> Voice {
    Arc::new(|notice| match notice {
        Notice::Note(text) => terminal::say(Level::Note, &text, ""),
        Notice::Warning(trouble) => terminal::say(Level::Warning, &trouble.cause, &trouble.help),
    })
}

/// Not a flag's own parser, whose error would quote the password.
pub fn addresses(texts: &[String]) -> Result<Vec<Address>, Failure> {
    texts.iter().map(|text| Ok(Address::parse(text)?)).collect()
}

/// Carries a run's detections to one `--to`.
pub struct Relay {
    name: String,
    /// By rule.
    is_wanted: Vec<bool>,
    batch: Vec<String>,
    sender: mpsc::Sender<Vec<String>>,
    runtime: Runtime,
    /// Gives how many could not be sent.
    task: JoinHandle<u64>,
}

impl Relay {
    pub fn open_all(texts: &[String], program: &Program) -> Result<Vec<Relay>, Failure> {
        addresses(texts)?.iter().map(|address| Relay::open(address, program)).collect()
    }

    fn open(address: &Address, program: &Program) -> Result<Relay, Failure> {
        let globs = || address.option("only").unwrap_or("*").split(',');
        let names = || program.rules.iter().map(|rule| rule.name.as_str());
        if let Some(glob) = globs().find(|glob| !names().any(|name| wildcard::fits(name, glob))) {
            return Err(Failure::usage(format!("{address}: only=`{glob}` fits no rule")));
        }
        let is_wanted = names().map(|name| globs().any(|glob| wildcard::fits(name, glob))).collect();
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(|error| Failure::io("start a thread", &error))?;
        let mut output = runtime.block_on(Output::open(address, &voice()))?;
        let (sender, mut batches) = mpsc::channel::<Vec<String>>(IN_FLIGHT);
        let task = runtime.spawn(async move {
            let (run, mut numbers, mut refused) = (random_name(), 1_u64.., 0);
            while let Some(batch) = output.during(batches.recv()).await {
                let identify = |(json, number)| (format!("{run}-{number}"), json);
                refused += output.send(batch.into_iter().zip(&mut numbers).map(identify).collect()).await;
            }
            refused
        });
        Ok(Relay { name: address.to_string(), is_wanted, batch: Vec::new(), sender, runtime, task })
    }

    pub fn write(&mut self, detection: &Detection<'_>) {
        if detection.rule.is_some_and(|rule| self.is_wanted[rule]) {
            self.batch.push(detection.to_json());
            if self.batch.len() >= BATCH {
                self.flush();
            }
        }
    }

    pub fn flush(&mut self) {
        if !self.batch.is_empty() {
            // If the task has gone, `finish` says so.
            _ = self.sender.blocking_send(std::mem::take(&mut self.batch));
        }
    }

    /// Waits until everything is sent.
    pub fn finish(mut self) -> io::Result<()> {
        self.flush();
        drop(self.sender);
        match self.runtime.block_on(self.task)? {
            0 => Ok(()),
            refused => Err(io::Error::other(format!("{} could not take {}", self.name, counted(refused, "detection")))),
        }
    }
}
