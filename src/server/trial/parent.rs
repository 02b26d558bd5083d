//! Starts trials' processes, and holds them to the limits on their number, their time and their answers.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

use super::protocol::{CHILD_ARGUMENTS, MAX_MEMORY, MAX_SECONDS, Trial, Verdict};
use crate::help::format_size;
use crate::server::error::{Error, ErrorKind, Result};

const MAX_ANSWER_BYTES: usize = 8 << 20;
const MAX_ERROR_BYTES: usize = 1024;
/// The console drops one trial for the next as its user types, so a place is often about to come free.
const WAIT_FOR_PERMIT: Duration = Duration::from_millis(500);
const EXIT_POLL: Duration = Duration::from_millis(5);

pub struct Trials {
    max_at_once: usize,
    permits: Arc<Semaphore>,
}

impl Trials {
    pub fn new(max_at_once: usize) -> Trials {
        Trials { max_at_once, permits: Arc::new(Semaphore::new(max_at_once)) }
    }

    pub async fn run(&self, trial: &Trial) -> Result<Verdict> {
        let max = self.max_at_once;
        if max == 0 {
            return Err(Error::forbidden("this server runs no trials, as it was started with --max-trials 0"));
        }
        let Ok(Ok(permit)) = timeout(WAIT_FOR_PERMIT, Arc::clone(&self.permits).acquire_owned()).await else {
            let cause = format!("the limit of {max} trials at once is reached; try again, or raise --max-trials");
            return Err(Error::unavailable(cause));
        };
        let Ok(ending) = timeout(Duration::from_secs(MAX_SECONDS), run_process(trial, permit)).await else {
            return Err(past_limit(&format!("{MAX_SECONDS} seconds")));
        };
        match ending.map_err(|error| Error::unavailable(format!("cannot run a trial's process: {error}")))? {
            Ending::Answered(verdict) => Ok(verdict),
            Ending::AnswerTooLong => Err(past_limit(&format!("{} on its answer", format_size(MAX_ANSWER_BYTES)))),
            Ending::OutOfMemory => Err(past_limit(&format!("{} of memory", format_size(MAX_MEMORY)))),
            Ending::Failed { errors } => {
                Err(Error::internal(format!("the trial's process ended with no answer. {errors}").trim_end()))
            }
        }
    }
}

fn past_limit(limit: &str) -> Error {
    let help = "try a shorter sample or a narrower pattern, or use `cantab explain`";
    Error::new(ErrorKind::Unprocessable, format!("the trial was stopped at the limit of {limit}; {help}"))
}

enum Ending {
    Answered(Verdict),
    AnswerTooLong,
    OutOfMemory,
    /// With the start of what it wrote to standard error.
    Failed {
        errors: String,
    },
}

async fn run_process(trial: &Trial, permit: OwnedSemaphorePermit) -> io::Result<Ending> {
    // This name still leads to the running binary once an upgrade has replaced its file.
    let binary = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let (child_input, input) = io::pipe()?;
    let (output, child_output) = io::pipe()?;
    let (errors, child_errors) = io::pipe()?;
    let child = Command::new(binary)
        .arg0("cantab")
        .args(CHILD_ARGUMENTS)
        .env("RUST_BACKTRACE", "0")
        .stdin(Stdio::from(child_input))
        .stdout(Stdio::from(child_output))
        .stderr(Stdio::from(child_errors))
        .spawn()?;
    let mut process = Process(Some((child, permit)));
    pipe::Sender::from_owned_fd(input.into())?.write_all(&serde_json::to_vec(trial)?).await?;

    let answer = read_up_to(MAX_ANSWER_BYTES, pipe::Receiver::from_owned_fd(output.into())?).await?;
    if let Some(verdict) = Verdict::from_line(&answer) {
        return Ok(Ending::Answered(verdict));
    }
    if answer.len() >= MAX_ANSWER_BYTES {
        return Ok(Ending::AnswerTooLong);
    }
    let errors = read_up_to(MAX_ERROR_BYTES, pipe::Receiver::from_owned_fd(errors.into())?).await?;
    // Rust aborts a process that cannot allocate. A panic ends it with an exit code instead.
    if process.exit_status().await?.signal() == Some(libc::SIGABRT) {
        return Ok(Ending::OutOfMemory);
    }
    Ok(Ending::Failed { errors })
}

async fn read_up_to(max_bytes: usize, source: impl AsyncRead + Unpin) -> io::Result<String> {
    let mut bytes = Vec::new();
    source.take(max_bytes as u64).read_to_end(&mut bytes).await?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// A process that is killed when this is dropped, as when the time is up or the client has gone. Its permit is held
/// until it has ended.
struct Process(Option<(Child, OwnedSemaphorePermit)>);

impl Process {
    /// For a process that is about to end. It polls, so that the process can still be killed meanwhile.
    async fn exit_status(&mut self) -> io::Result<ExitStatus> {
        let (child, _) = self.0.as_mut().expect("only dropping takes it");
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            sleep(EXIT_POLL).await;
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let Some((mut child, permit)) = self.0.take() else { return };
        _ = child.kill();
        tokio::task::spawn_blocking(move || {
            _ = child.wait();
            drop(permit);
        });
    }
}
