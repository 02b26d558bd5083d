//! Tells the pipeline when an input's broker is lost and found again, so that the clock can wait for it, and when that
//! broker has dropped messages.

use tokio::sync::{mpsc, watch};

use super::Destinations;
use crate::event::Nanos;
use crate::pipeline::InputChange;

/// A source sets it to whether it can receive.
pub type IsUp = watch::Sender<bool>;

/// A source sends it the numbers of the messages that it will never get.
#[cfg(feature = "nats")]
pub struct GapSender(mpsc::Sender<InputChange>);

#[cfg(feature = "nats")]
impl GapSender {
    /// If very many are still to be reported, this one is left out.
    pub fn send(&self, lost: std::ops::Range<u64>) {
        let gap = crate::pipeline::InputGap { from: lost.start, to: lost.end - 1, partition: None };
        _ = self.0.try_send(InputChange::Gap(gap));
    }
}

pub struct Availability {
    is_up: IsUp,
    gaps: (mpsc::Sender<InputChange>, mpsc::Receiver<InputChange>),
    /// The longest that the clock waits.
    hold: Nanos,
}

impl Availability {
    /// For a source that starts up.
    #[cfg(nats_or_mqtt)]
    pub fn new(address: &super::Address) -> Result<Availability, super::AddressError> {
        const QUEUED_GAPS: usize = 1024;
        let hold = address.hold()?;
        Ok(Availability { is_up: IsUp::new(true), gaps: mpsc::channel(QUEUED_GAPS), hold })
    }

    #[cfg(nats_or_mqtt)]
    pub fn sender(&self) -> IsUp {
        self.is_up.clone()
    }

    #[cfg(feature = "nats")]
    pub fn gap_sender(&self) -> GapSender {
        GapSender(self.gaps.0.clone())
    }

    /// Runs for ever.
    pub(super) async fn report_changes(mut self, destinations: &impl Destinations) {
        let mut is_up = self.is_up.subscribe();
        let mut was_up = true;
        loop {
            // Waiting fails only once there is no sender, and `self` has one of each.
            let change = tokio::select! {
                Some(gap) = self.gaps.1.recv() => gap,
                () = async { _ = is_up.wait_for(|is_up| *is_up != was_up).await } => {
                    was_up = !was_up;
                    if was_up { InputChange::Up } else { InputChange::Down { hold: self.hold } }
                }
            };
            destinations.change_input(change).await;
        }
    }
}
