//! Whether the server can take events: it may be stopping, its store may be failing, or its rules may have stalled.

use tokio::sync::watch;

use crate::server::error::{Error, Result};
use crate::watchdog::StallDetector;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Phase {
    Serving,
    /// No new connection or event is taken.
    Stopping,
    /// The log is complete, and streams end when they have sent it.
    Stopped,
}

pub struct Health {
    phase: watch::Sender<Phase>,
    /// Why nothing can be stored, while that is so.
    outage: watch::Sender<Option<String>>,
    pub stalls: StallDetector,
}

impl Health {
    pub fn start() -> Health {
        Health {
            phase: watch::Sender::new(Phase::Serving),
            outage: watch::Sender::new(None),
            stalls: StallDetector::start(),
        }
    }

    pub fn phase(&self) -> Phase {
        *self.phase.borrow()
    }

    pub fn set_phase(&self, phase: Phase) {
        self.phase.send_replace(phase);
    }

    /// Waits for this phase or a later one.
    pub async fn reached(&self, phase: Phase) {
        _ = self.phase.subscribe().wait_for(|now| *now >= phase).await;
    }

    pub fn has_outage(&self) -> bool {
        self.outage.borrow().is_some()
    }

    pub fn begin_outage(&self, cause: String) {
        tracing::error!(cause, "nothing can be stored; publishers get 503");
        self.outage.send_replace(Some(cause));
    }

    pub fn end_outage(&self) {
        tracing::info!("storing works again");
        self.outage.send_replace(None);
    }

    /// Returns at once if there is none.
    pub async fn wait_out_outage(&self) {
        if self.has_outage() {
            _ = self.outage.subscribe().wait_for(Option::is_none).await;
        }
    }

    /// Fails while no event can be taken.
    pub fn check_available(&self) -> Result<()> {
        if self.has_outage() || self.phase() > Phase::Serving {
            return Err(self.unavailable());
        }
        Ok(())
    }

    /// The error for a request that was not stored.
    pub fn unavailable(&self) -> Error {
        if let Some(cause) = &*self.outage.borrow() {
            return Error::unavailable(format!("nothing can be stored, and this was not: {cause}; try again later"));
        }
        if self.phase() > Phase::Serving {
            return Error::unavailable("the server is stopping");
        }
        Error::unavailable("the server could not take this, and has not stored it; try again")
    }
}
