//! Ends a process that does not stop when it is told to.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};

use super::CHECK_EVERY;

/// How long a process has to end, from SIGINT or SIGTERM.
const STOP_LIMIT: Duration = Duration::from_secs(20);

/// Exits with 1 if the process is still there [`STOP_LIMIT`] after SIGINT or SIGTERM. Stored state survives that as it
/// does a crash. The caller handles the signals too, and stops in good order if it can.
pub fn limit_time_to_stop() -> io::Result<()> {
    let is_signalled = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&is_signalled))?;
    }
    thread::Builder::new().name("stop-limit".into()).spawn(move || {
        while !is_signalled.load(Ordering::Relaxed) {
            thread::sleep(CHECK_EVERY);
        }
        // This leaves time for the wait above and the one below.
        thread::sleep(STOP_LIMIT - 2 * CHECK_EVERY);
        // Standard error may be blocked, so another thread writes to it.
        let message = format!("error: it did not stop within {}s of the signal, and is ended\n", STOP_LIMIT.as_secs());
        _ = thread::Builder::new().spawn(move || io::stderr().write_all(message.as_bytes()));
        thread::sleep(CHECK_EVERY);
        signal_hook::low_level::exit(1);
    })?;
    Ok(())
}
