//! `sub --name N -- COMMAND…`: runs the command for one event, and keeps the event for as long as that takes.

use std::ffi::OsString;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::pull::Puller;
use crate::actions::find_program;
use crate::cli::failure::{Exit, Failure};
use crate::cli::terminal::{self, Level};
use crate::server::answers::LentEvent;

/// In seconds. The delay before a failed event comes again doubles up to this.
const LONGEST_DELAY: u32 = 60;

pub struct Worker {
    /// The program, and then its arguments.
    command: Vec<OsString>,
    extend_every: Duration,
    signals: StopSignals,
    is_stopping: bool,
}

struct StopSignals([Signal; 2]);

impl StopSignals {
    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

/// A mistyped name must not use up events' deliveries.
pub fn check_program(command: &[OsString]) -> Result<(), Failure> {
    match command.first().map(|program| program.to_string_lossy()) {
        Some(program) if find_program(&program, Path::new(".")).is_none() => {
            Err(Failure::usage(format!("there is no program `{program}` that can be run"))
                .help("no shell is used; for one write -- sh -c '…'"))
        }
        _ => Ok(()),
    }
}

impl Worker {
    /// A loan lasts for `loan_time`. From now on SIGINT and SIGTERM let the running command finish.
    pub fn new(command: Vec<OsString>, loan_time: Duration) -> Result<Worker, Failure> {
        let catch = |kind| signal(kind).map_err(|error| Failure::io("catch signals", &error));
        let signals = StopSignals([catch(SignalKind::interrupt())?, catch(SignalKind::terminate())?]);
        Ok(Worker { command, extend_every: loan_time / 3, signals, is_stopping: false })
    }

    pub async fn told_to_stop(&mut self) {
        if !self.is_stopping {
            self.signals.next().await;
        }
    }

    /// Says whether the command succeeded. If not, the event has been given back.
    pub async fn work_on(&mut self, lent: &LentEvent<'_>, puller: &mut Puller) -> Result<bool, Failure> {
        let LentEvent { seq, event, deliveries } = *lent;
        let mut loan = json!({"seqs": [seq], "deliveries": deliveries});
        let program = self.command[0].to_string_lossy().into_owned();
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).stdin(Stdio::piped()).kill_on_drop(true);
        command.env("CANTAB_SEQ", seq.to_string()).env("CANTAB_DELIVERIES", deliveries.to_string());
        let mut child = match command.spawn() {
            Ok(child) => child,
            Err(error) => {
                let cause = format!("cannot run {program}: {error}");
                loan["error"] = cause.as_str().into();
                puller.call(Method::POST, "/nack", &loan).await?;
                return Err(Failure::new(Exit::Failed, cause));
            }
        };
        let (mut input, line) = (child.stdin.take().expect("it is piped"), format!("{}\n", event.get()));
        // The command need not read it.
        let writing = tokio::spawn(async move { _ = input.write_all(line.as_bytes()).await });
        let status = loop {
            tokio::select! {
                status = child.wait() => break status.map_err(|error| Failure::io("wait for the command", &error))?,
                failure = keep_extending(&loan, self.extend_every, puller) => return Err(failure),
                () = self.signals.next() => {
                    if std::mem::replace(&mut self.is_stopping, true) {
                        _ = child.start_kill();
                    } else {
                        terminal::say(Level::Note, "stopping once the command has ended", "a second signal kills it");
                    }
                }
            }
        };
        writing.abort();
        if !status.success() {
            let cause = format!("{program} ended with {status}");
            terminal::say(Level::Warning, &format!("event {seq}, delivery {deliveries}: {cause}"), "");
            loan["delay"] = 2_u32.saturating_pow(deliveries - 1).min(LONGEST_DELAY).into();
            loan["error"] = cause.into();
            puller.call(Method::POST, "/nack", &loan).await?;
        }
        Ok(status.success())
    }
}

async fn keep_extending(loan: &Value, every: Duration, puller: &mut Puller) -> Failure {
    loop {
        tokio::time::sleep(every).await;
        if let Err(failure) = puller.call(Method::POST, "/extend", loan).await {
            return failure;
        }
    }
}
