//! A trial's process, from outside and from inside, and the limits on its time and memory.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use super::{Trial, work};
use crate::clock::wall_clock;
use crate::help::format_size;
use crate::server::error::{Error, Result};
use crate::server::handle::Handle;

/// Of `cantab serve`.
pub const FLAG: &str = "one-trial";
const SECONDS: u64 = 5;
const MEMORY: usize = 1 << 30;
const LONGEST_ANSWER: usize = 8 << 20;
/// A client that types gives up one trial for the next, whose room is then a moment away.
const WAIT_FOR_ROOM: Duration = Duration::from_millis(500);

/// Killed when it is dropped, as it is when the time is up or the client has gone.
struct Running(Option<(Child, OwnedSemaphorePermit)>);

impl Drop for Running {
    fn drop(&mut self) {
        let Some((mut child, room)) = self.0.take() else { return };
        _ = child.kill();
        tokio::task::spawn_blocking(move || {
            _ = child.wait();
            drop(room);
        });
    }
}

impl Handle {
    /// The answer is JSON.
    pub async fn run_trial(&self, trial: &Trial) -> Result<(StatusCode, String)> {
        let most = self.config.limits.trials;
        if most == 0 {
            return Err(Error::forbidden("this server runs no trials, as it was started with --max-trials 0"));
        }
        let Ok(Ok(room)) = timeout(WAIT_FOR_ROOM, Arc::clone(&self.trial_room).acquire_owned()).await else {
            let cause = format!("the limit of {most} trials at once is reached; try again, or raise --max-trials");
            return Err(Error::unavailable(cause));
        };
        let (answer, complaint) = timeout(Duration::from_secs(SECONDS), exchange(trial, room))
            .await
            .map_err(|_| past_limit(&format!("{SECONDS} seconds")))?
            .map_err(|error| Error::unavailable(format!("cannot run a trial's process: {error}")))?;
        let parts = answer.split_once(' ').filter(|_| answer.ends_with('\n'));
        match parts.and_then(|(status, json)| Some((status.parse().ok()?, json.to_owned()))) {
            Some(answer) => Ok(answer),
            None if answer.len() >= LONGEST_ANSWER => {
                Err(past_limit(&format!("{} on its answer", format_size(LONGEST_ANSWER))))
            }
            // These are the words of Rust's runtime.
            None if complaint.contains("memory allocation") => {
                Err(past_limit(&format!("{} of memory", format_size(MEMORY))))
            }
            None => {
                let cause = format!("the trial's process ended with no answer. {complaint}");
                Err(Error::new(StatusCode::INTERNAL_SERVER_ERROR, cause.trim_end()))
            }
        }
    }
}

fn past_limit(limit: &str) -> Error {
    let help = "try a shorter sample or a narrower pattern, or use `cantab explain`";
    Error::new(StatusCode::UNPROCESSABLE_ENTITY, format!("the trial was stopped at the limit of {limit}; {help}"))
}

/// What the process writes to standard output and to standard error.
async fn exchange(trial: &Trial, room: OwnedSemaphorePermit) -> io::Result<(String, String)> {
    // This name still leads to the running binary once an upgrade has replaced its file.
    let binary = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let ((its_input, input), (output, its_output), (errors, its_errors)) = (io::pipe()?, io::pipe()?, io::pipe()?);
    let child = Command::new(binary)
        .arg0("cantab")
        .args(["serve", &format!("--{FLAG}")])
        .env("RUST_BACKTRACE", "0")
        .stdin(Stdio::from(its_input))
        .stdout(Stdio::from(its_output))
        .stderr(Stdio::from(its_errors))
        .spawn()?;
    let _running = Running(Some((child, room)));
    pipe::Sender::from_owned_fd(input.into())?.write_all(&serde_json::to_vec(trial)?).await?;
    let answer = read_up_to(LONGEST_ANSWER, pipe::Receiver::from_owned_fd(output.into())?).await?;
    Ok((answer, read_up_to(1024, pipe::Receiver::from_owned_fd(errors.into())?).await?))
}

async fn read_up_to(most: usize, source: impl AsyncRead + Unpin) -> io::Result<String> {
    let mut bytes = Vec::new();
    source.take(most as u64).read_to_end(&mut bytes).await?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Reads a trial, and writes one line: the answer's status, a space, and its JSON.
pub fn be_the_process() -> io::Result<()> {
    limit_self()?;
    let mut request = Vec::new();
    io::stdin().read_to_end(&mut request)?;
    let (status, answer) = work::answer(&serde_json::from_slice(&request)?, wall_clock());
    io::stdout().write_all(format!("{} {answer}\n", status.as_u16()).as_bytes())
}

fn limit_self() -> io::Result<()> {
    // The limit on time is for when the server itself is killed meanwhile.
    for (resource, most) in [(libc::RLIMIT_AS, MEMORY as u64), (libc::RLIMIT_CPU, SECONDS + 1), (libc::RLIMIT_CORE, 0)]
    {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: both calls get a valid `rlimit`, and keep no pointer to it.
        let is_set = unsafe {
            libc::getrlimit(resource, &mut limit);
            limit.rlim_cur = limit.rlim_cur.min(most as libc::rlim_t);
            libc::setrlimit(resource, &limit) == 0
        };
        // Not every other Unix can limit memory.
        if !is_set && cfg!(target_os = "linux") {
            return Err(io::Error::last_os_error());
        }
    }
    // SAFETY: it takes a plain number. If it is refused, the trial only competes more with the broker.
    unsafe { libc::nice(5) };
    Ok(())
}
