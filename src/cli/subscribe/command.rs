//! `sub --name N -- COMMAND…`: runs the command for one event, and keeps the event for as long as that takes.

use std::ffi::OsString;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use reqwest::Method;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::pull::Puller;
use crate::actions::find_program;
use crate::cli::failure::{Exit, Failure};
use crate::cli::terminal::{self, Level};
use crate::server::answers::LentEvent;

/// In seconds. The delay before a failed event comes again doubles up to this.
const LONGEST_DELAY: u32 = 60;

pub struct Worker {
    /// The program, and then its arguments.
    pub command: Vec<OsString>,
    pub ack_within: Duration,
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
    /// Says whether the command succeeded. If not, the event has been given back.
    pub async fn work_on(&self, lent: &LentEvent<'_>, puller: &mut Puller) -> Result<bool, Failure> {
        let LentEvent { seq, event, deliveries } = *lent;
        let mut loan = json!({"seqs": [seq], "deliveries": deliveries});
        let program = self.command[0].to_string_lossy();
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
        let status = tokio::select! {
            status = child.wait() => status.map_err(|error| Failure::io("wait for the command", &error))?,
            failure = self.keep_extending(&loan, puller) => return Err(failure),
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

    async fn keep_extending(&self, loan: &serde_json::Value, puller: &mut Puller) -> Failure {
        loop {
            tokio::time::sleep(self.ack_within / 3).await;
            if let Err(failure) = puller.call(Method::POST, "/extend", loan).await {
                return failure;
            }
        }
    }
}
