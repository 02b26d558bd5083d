//! What subscribers may cost the broker, in work and in memory, so that one cannot hold up the rest.

mod memory;
mod work;

pub use memory::{MemoryPool, Reservation};
pub use work::{WorkBudget, steps_for_one_event};

use crate::help::Setting;

/// Which budget a subscription went past. It then ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overrun {
    Work,
    Memory,
}

impl Overrun {
    /// The `reason` of its `sys.Unsubscribed`.
    pub fn reason(self) -> &'static str {
        match self {
            Overrun::Work => "too-much-work",
            Overrun::Memory => "too-much-memory",
        }
    }

    pub fn from_reason(reason: &str) -> Option<Overrun> {
        [Overrun::Work, Overrun::Memory].into_iter().find(|overrun| overrun.reason() == reason)
    }

    /// The cause and the remedy, for the subscriber.
    pub fn message(self) -> String {
        match self {
            Overrun::Work => "its condition or pattern went past the budget of work; \
                 simplify it, narrow its types or its window, or have it run as a rule"
                .into(),
            Overrun::Memory => format!(
                "its pattern held more than there is room for; \
                 shorten its window, leave out `events`, or have the operator raise {}",
                Setting::MaxSubscriptionMemory
            ),
        }
    }
}
