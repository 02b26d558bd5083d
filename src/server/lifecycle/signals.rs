//! The signals that the server acts on.

use std::io;

use signal_hook::consts::SIGXFSZ;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::watchdog::limit_time_to_stop;

pub enum Request {
    Stop,
    Reload,
}

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hang_up: Signal,
}

/// SIGHUP is caught before the others, while the rules are still compiling. One that comes then is acted on later.
pub struct HangUps(Signal);

impl HangUps {
    pub fn catch() -> io::Result<HangUps> {
        signal(SignalKind::hangup()).map(HangUps)
    }
}

impl Signals {
    pub fn catch(HangUps(hang_up): HangUps) -> io::Result<Signals> {
        // Once this is caught, a file that reaches `ulimit -f` acts as a full disk, and does not end the process.
        drop(signal(SignalKind::from_raw(SIGXFSZ))?);
        limit_time_to_stop()?;
        Ok(Signals {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hang_up,
        })
    }

    pub async fn next(&mut self) -> Request {
        tokio::select! {
            _ = self.interrupt.recv() => Request::Stop,
            _ = self.terminate.recv() => Request::Stop,
            _ = self.hang_up.recv() => Request::Reload,
        }
    }
}
