//! What the ingress's checkpoint holds.

use serde::{Deserialize, Serialize};

use crate::cluster::tasks::exchange::Sender;
use crate::cluster::tasks::{ClusterSettings, LogicalTime, RuleSet};
use crate::event::Nanos;
use crate::pipeline::{HeldEvent, HoldState, OrderState};

#[derive(Serialize, Deserialize)]
pub struct SavedIngress {
    pub rules: RuleSet,
    /// The sequence number of the last record that it had taken.
    pub position: u64,
    pub progress: Progress,
    pub sender: Sender,
    pub order: SavedOrder,
    pub hold: SavedHold,
}

/// All of a [`HoldState`], since it has to go on learning as if it had not been saved.
#[derive(Serialize, Deserialize)]
pub struct SavedHold {
    span: Nanos,
    sender: String,
    period_start: Nanos,
    needed: [Nanos; 2],
    longest_delay: (Nanos, Nanos),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Progress {
    pub watermark: LogicalTime,
    /// How many events and changes of rules have been sent on.
    pub steps: u64,
    pub read: u64,
    pub rejected: u64,
    pub late: u64,
}

/// The sequencer's [`OrderState`] and its held events, as a cluster stores them.
#[derive(Serialize, Deserialize)]
pub struct SavedOrder {
    time: Nanos,
    newest: Nanos,
    last_arrival: Nanos,
    /// When the last record was stored.
    pub wall: Nanos,
    sources: Vec<(String, Nanos)>,
    /// In time order.
    held: Vec<SavedEvent>,
}

#[derive(Serialize, Deserialize)]
struct SavedEvent {
    name: String,
    began: Nanos,
    time: Nanos,
    json: String,
    copies: u32,
}

impl SavedIngress {
    /// The state before the first record.
    pub fn initial(settings: &ClusterSettings) -> SavedIngress {
        SavedIngress {
            rules: settings.initial_rules.clone(),
            position: settings.first_event - 1,
            progress: Progress { watermark: LogicalTime::START, steps: 0, read: 0, rejected: 0, late: 0 },
            sender: Sender::default(),
            order: SavedOrder {
                time: Nanos::MIN,
                newest: Nanos::MIN,
                last_arrival: 0,
                wall: 0,
                sources: Vec::new(),
                held: Vec::new(),
            },
            hold: SavedHold::default(),
        }
    }
}

impl SavedHold {
    pub fn new(HoldState { span, sender, period_start, needed, longest_delay }: HoldState) -> SavedHold {
        SavedHold { span, sender, period_start, needed, longest_delay }
    }

    fn state(&self) -> HoldState {
        let SavedHold { period_start, needed, longest_delay, .. } = *self;
        HoldState { period_start, needed, longest_delay, ..HoldState::of(self.span, self.sender.clone()) }
    }
}

impl Default for SavedHold {
    fn default() -> SavedHold {
        SavedHold::new(HoldState::default())
    }
}

impl SavedOrder {
    pub fn new(state: &OrderState, held: &[HeldEvent]) -> SavedOrder {
        let save = |event: &HeldEvent| SavedEvent {
            name: event.name.to_string(),
            began: event.began,
            time: event.time,
            json: event.text().into(),
            copies: event.copies,
        };
        SavedOrder {
            time: state.time,
            newest: state.newest,
            last_arrival: state.last_arrival,
            wall: state.wall,
            sources: state.sources.clone(),
            held: held.iter().map(save).collect(),
        }
    }

    pub fn state(&self, hold: &SavedHold) -> OrderState {
        OrderState {
            time: self.time,
            newest: self.newest,
            last_arrival: self.last_arrival,
            wall: self.wall,
            sources: self.sources.clone(),
            hold: hold.state(),
            held: self.held.len() as u64,
        }
    }

    pub fn held_events(&self) -> Vec<HeldEvent> {
        let restore = |event: &SavedEvent| {
            HeldEvent::of_json(&event.name, event.began, event.time, event.copies, event.json.clone())
        };
        self.held.iter().map(restore).collect()
    }
}
