//! Warns, once each, of live senders whose stamps are ahead of the wall clock. Their events wait until their time.

use foldhash::HashSet;

use super::late::round_up;
use crate::codec::{Batch, Problem, Warning};
use crate::event::Nanos;
use crate::event::time::SECOND;
use crate::help::{Setting, help};

/// Clocks that are merely unsynchronised are nearer than this.
const TOLERANCE: Nanos = 5 * SECOND;
/// Past this many senders they are forgotten, and may be named again.
const MAX_REMEMBERED: usize = 1_000;

#[derive(Default)]
pub struct SendersAhead {
    warned_of: HashSet<String>,
}

impl SendersAhead {
    /// `batch` is in time order.
    pub fn check(&mut self, sender: &str, batch: &Batch, now: Nanos) -> Option<Problem> {
        let last = batch.rows.last()?;
        let offset = last.time.saturating_sub(now);
        if offset <= TOLERANCE {
            return None;
        }
        if self.warned_of.len() >= MAX_REMEMBERED {
            self.warned_of.clear();
        }
        // Each of a sender's connections has another port.
        let host = sender.rsplit_once(':').map_or(sender, |(host, _)| host);
        if !self.warned_of.insert(host.into()) {
            return None;
        }
        let cause = format!("its time is {} ahead of this machine's clock, so it waits that long", round_up(offset));
        let help = help!("check the sender's clock; if its times have no zone, set ", Setting::Timezone);
        let mut warning = Problem::warning(last.line, Warning::Future, cause, help);
        warning.origin.input = batch.input;
        Some(warning)
    }
}
