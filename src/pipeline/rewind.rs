//! Sets a stopped pipeline's clock back, after stamps from the future have moved it.

use super::order::held::HeldEvent;
use super::order::state::OrderState;
use crate::engine::Snapshot;
use crate::event::Nanos;

/// What was undone.
pub struct Rewound {
    /// The latest time that it had got to.
    pub from: Nanos,
    /// How many waiting attempts of each rule have ended.
    pub ended: Vec<(String, u64)>,
    /// How many held events were later.
    pub held: u64,
    /// For a broker: how many later detections its log has, and how many events have come late since the first later one.
    pub detections: u64,
    pub late: u64,
}

impl Rewound {
    /// `None` if nothing is later than `to`.
    pub fn apply(
        state: &mut OrderState,
        held: &mut Vec<HeldEvent>,
        rules: &mut Snapshot,
        to: Nanos,
    ) -> Option<Rewound> {
        let from = held.iter().map(|event| event.time).fold(state.time.max(state.newest), Nanos::max);
        if from <= to {
            return None;
        }
        let later = held.extract_if(.., |event| event.time > to).map(|event| u64::from(event.copies)).sum();
        state.held = held.len() as u64;
        for time in state.sources.iter_mut().map(|(_, time)| time).chain([&mut state.time, &mut state.newest]) {
            *time = to.min(*time);
        }
        Some(Rewound { from, ended: rules.rewind(to), held: later, detections: 0, late: 0 })
    }
}
