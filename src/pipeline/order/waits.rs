//! Why a live clock is waiting: for inputs that are down, or for the backlog that follows a restart or a reconnection.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde_json::{Value, json};

use super::grace::{GracePeriod, grace_after};
use super::sequencer::Sequencer;
use crate::codec::TopicPartition;
use crate::event::Nanos;
use crate::event::time::SECOND;

#[derive(Clone, Debug, PartialEq)]
pub enum InputChange {
    /// The clock waits for it for up to `hold`.
    Down {
        hold: Nanos,
    },
    Up,
    #[cfg_attr(not(any(feature = "nats", feature = "kafka")), expect(dead_code, reason = "no other broker says so"))]
    Gap(InputGap),
}

/// The messages that an input's broker dropped before they were read.
#[derive(Clone, Debug, PartialEq)]
pub struct InputGap {
    /// Their numbers, or their offsets in `partition`.
    pub from: u64,
    pub to: u64,
    pub partition: Option<Arc<TopicPartition>>,
}

impl fmt::Display for InputGap {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let InputGap { from, to, partition } = self;
        match partition {
            Some(partition) => write!(out, "the offsets {from} to {to} left {partition} before they were read"),
            None => write!(out, "the messages {from} to {to} left their stream before they were read"),
        }
    }
}

#[derive(Default)]
pub struct ClockWaits {
    pause: Option<GracePeriod>,
    /// By the inputs' names. One stays here when it is no longer waited for.
    down: BTreeMap<String, Outage>,
    /// The wall time until which backlogs are waited for.
    backlogs_until: Nanos,
}

/// Wall times.
struct Outage {
    since: Nanos,
    waited_for_until: Nanos,
}

impl ClockWaits {
    /// `grace` is what [`Sequencer::resume`] gave.
    pub fn after_restart(grace: Option<GracePeriod>) -> ClockWaits {
        ClockWaits { backlogs_until: grace.as_ref().map_or(0, GracePeriod::end), pause: grace, down: BTreeMap::new() }
    }

    /// Gives the type and the fields of the event that reports it.
    pub fn change_input(
        &mut self,
        input: &str,
        change: InputChange,
        sequencer: &mut Sequencer,
        now: Nanos,
    ) -> (&'static str, Value) {
        match change {
            InputChange::Down { hold } => {
                self.input_down(input, hold, sequencer, now);
                ("sys.InputDown", json!({"input": input}))
            }
            InputChange::Gap(InputGap { from, to, partition }) => {
                let mut fields = json!({"input": input, "from": from, "to": to, "reason": "retention"});
                if let Some(partition) = partition {
                    fields["topic"] = partition.topic.as_str().into();
                    fields["partition"] = partition.number.into();
                }
                ("sys.Gap", fields)
            }
            InputChange::Up => {
                let milliseconds = self.input_up(input, now) / (SECOND / 1_000);
                ("sys.InputUp", json!({"input": input, "down_for": milliseconds as f64 / 1e3}))
            }
        }
    }

    fn input_down(&mut self, input: &str, hold: Nanos, sequencer: &mut Sequencer, now: Nanos) {
        self.down.insert(input.into(), Outage { since: now, waited_for_until: now.saturating_add(hold) });
        if !sequencer.is_clock_paused() {
            self.pause = sequencer.pause_clock(now);
        }
        self.set_end();
    }

    /// Says for how long it was down.
    fn input_up(&mut self, input: &str, now: Nanos) -> Nanos {
        let Some(Outage { since, waited_for_until }) = self.down.remove(input) else { return 0 };
        let downtime = now.saturating_sub(since);
        let until = now.saturating_add(grace_after(downtime)).min(waited_for_until);
        self.backlogs_until = self.backlogs_until.max(until);
        self.set_end();
        downtime
    }

    fn set_end(&mut self) {
        let end = self.down.values().map(|outage| outage.waited_for_until).fold(self.backlogs_until, Nanos::max);
        if let Some(pause) = &mut self.pause {
            pause.set_end(end);
        }
    }

    /// Lets the clock go on, if it has waited long enough.
    pub fn step(&mut self, sequencer: &mut Sequencer, now: Nanos) {
        self.pause.take_if(|pause| sequencer.end_grace(pause, now));
    }

    /// The wall time at which `step` will next do something.
    pub fn next_step(&self, sequencer: &Sequencer) -> Option<Nanos> {
        self.pause.as_ref().map(|pause| sequencer.next_step_of(pause))
    }

    /// Says what the clock is waiting for, if anything.
    pub fn hold_up(&self, now: Nanos) -> Option<String> {
        self.pause.as_ref().filter(|pause| now < pause.end())?;
        Some(match self.down.iter().find(|(_, outage)| now < outage.waited_for_until) {
            Some((input, _)) => format!("the clock waits for the input {input}, which is down"),
            None => "the clock waits for publishers to catch up after an outage".into(),
        })
    }
}
