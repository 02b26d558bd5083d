//! Warns when a source that the clock waits for has held it back for a while.

use std::time::{Duration, Instant};

use crate::connectors::Reporter;
use crate::event::Nanos;
use crate::pipeline::Sequencer;

const WARN_AFTER: Duration = Duration::from_secs(2);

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

    pub fn check(&mut self, sequencer: &Sequencer, reporter: &Reporter) {
        if self.clock != sequencer.time() {
            *self = HoldUpWatch::new(sequencer.time());
        }
        if self.has_warned || self.since.elapsed() <= WARN_AFTER {
            return;
        }
        let Some(cause) = sequencer.hold_up() else { return };
        self.has_warned = true;
        let help = r#"a source with nothing to say can send {"type":"sys.Heartbeat","source":…,"time":…}"#;
        reporter.warn(&cause, help);
    }
}
