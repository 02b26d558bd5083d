//! Warns when a source that the clock waits for has held it back for a while.

use std::time::{Duration, Instant};

use super::options::Notice;
use crate::event::Nanos;
use crate::pipeline::Sequencer;

const PATIENCE: Duration = Duration::from_secs(2);

pub struct HoldUpWatch {
    clock: Option<Nanos>,
    /// Since when the clock has stood there.
    since: Instant,
    has_warned: bool,
}

impl HoldUpWatch {
    pub fn new(clock: Option<Nanos>) -> HoldUpWatch {
        HoldUpWatch { clock, since: Instant::now(), has_warned: false }
    }

    pub fn check(&mut self, sequencer: &Sequencer) -> Option<Notice> {
        if self.clock != sequencer.time() {
            *self = HoldUpWatch::new(sequencer.time());
        }
        if self.has_warned || self.since.elapsed() <= PATIENCE {
            return None;
        }
        let cause = sequencer.hold_up()?;
        self.has_warned = true;
        let help = r#"a source with nothing to say can send {"type":"sys.Heartbeat","source":…,"time":…}"#;
        Some(Notice::Warning { cause, help: help.into() })
    }
}
