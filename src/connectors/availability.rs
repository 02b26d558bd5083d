//! Tells the pipeline when an input's broker is lost and found again, so that the clock can wait for it.

use tokio::sync::watch;

use super::Destinations;
use crate::event::Nanos;
use crate::pipeline::InputChange;

/// A source sets it to whether it can receive.
pub type IsUp = watch::Sender<bool>;

pub struct Availability {
    is_up: IsUp,
    /// The longest that the clock waits.
    hold: Nanos,
}

impl Availability {
    /// For a source that starts up.
    #[cfg(connectors)]
    pub fn new(address: &super::Address) -> Result<Availability, super::AddressError> {
        const DEFAULT_HOLD: Nanos = 300 * crate::event::time::SECOND;
        Ok(Availability { is_up: IsUp::new(true), hold: address.span_option("hold")?.unwrap_or(DEFAULT_HOLD) })
    }

    #[cfg(connectors)]
    pub fn sender(&self) -> IsUp {
        self.is_up.clone()
    }

    /// Runs for ever.
    pub(super) async fn report_changes(self, destinations: &impl Destinations) {
        let mut is_up = self.is_up.subscribe();
        loop {
            // Waiting fails only once there is no sender, and `self` is one.
            _ = is_up.wait_for(|is_up| !is_up).await;
            destinations.change_input(InputChange::Down { hold: self.hold }).await;
            _ = is_up.wait_for(|is_up| *is_up).await;
            destinations.change_input(InputChange::Up).await;
        }
    }
}
