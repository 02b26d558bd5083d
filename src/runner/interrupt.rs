//! Ctrl-C, and the flag that makes the sequencer come back in the middle of a long release.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};

const PAUSE_INTERVAL: Duration = Duration::from_millis(100);

pub struct Interrupts {
    is_stop_requested: Arc<AtomicBool>,
    pause: Arc<AtomicBool>,
}

impl Interrupts {
    /// From now on SIGINT and SIGTERM ask for a stop, and a second one ends the process.
    pub fn catch() -> Interrupts {
        let interrupts = Interrupts { is_stop_requested: Arc::default(), pause: Arc::default() };
        for signal in [SIGINT, SIGTERM] {
            // If a handler cannot be set, the signal just ends the process.
            let is_stop_requested = || Arc::clone(&interrupts.is_stop_requested);
            _ = signal_hook::flag::register_conditional_shutdown(signal, 128 + signal, is_stop_requested());
            _ = signal_hook::flag::register(signal, is_stop_requested());
            _ = signal_hook::flag::register(signal, interrupts.pause_flag());
        }
        _ = crate::watchdog::limit_time_to_stop();
        interrupts
    }

    /// For a caller that has signals of its own.
    pub fn of_flag(stop: &Arc<AtomicBool>) -> Interrupts {
        Interrupts { is_stop_requested: Arc::clone(stop), pause: Arc::clone(stop) }
    }

    pub fn is_stop_requested(&self) -> bool {
        self.is_stop_requested.load(Ordering::Relaxed)
    }

    pub fn pause_flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.pause)
    }

    pub fn end_pause(&self) {
        if !Arc::ptr_eq(&self.pause, &self.is_stop_requested) {
            self.pause.store(false, Ordering::SeqCst);
        }
    }

    /// Breaks up long releases of events, so that a slow engine has checkpoints too.
    pub fn pause_regularly(&self) {
        let pause = Arc::downgrade(&self.pause);
        // With no thread, checkpoints still come between batches.
        _ = thread::Builder::new().name("checkpoints".into()).spawn(move || {
            while let Some(pause) = pause.upgrade() {
                thread::sleep(PAUSE_INTERVAL);
                pause.store(true, Ordering::Relaxed);
            }
        });
    }
}

/// A flag that is set once `span` has passed.
pub fn flag_set_after(span: Duration) -> Arc<AtomicBool> {
    let flag = Arc::<AtomicBool>::default();
    let own = Arc::clone(&flag);
    // With no thread, a second Ctrl-C still ends the process.
    _ = thread::Builder::new().spawn(move || {
        thread::sleep(span);
        own.store(true, Ordering::Relaxed);
    });
    flag
}
