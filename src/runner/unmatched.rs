//! The inputs' messages that are to be acknowledged once the rules have had their events.

use std::collections::{BTreeMap, VecDeque};

use tokio::sync::oneshot;

use crate::codec::Batch;
use crate::event::Nanos;

#[derive(Default)]
pub struct Unmatched(BTreeMap<u32, OfInput>);

#[derive(Default)]
struct OfInput {
    /// The latest time in its last batch.
    latest: Option<Nanos>,
    /// Oldest first, each with the latest time of its events.
    waiting: VecDeque<(Option<Nanos>, oneshot::Sender<()>)>,
}

impl Unmatched {
    pub fn observe(&mut self, batch: &Batch) {
        self.0.entry(batch.input).or_default().latest = batch.rows.iter().map(|row| row.time).max();
    }

    /// For the input's last batch.
    pub fn add(&mut self, input: u32, answer: oneshot::Sender<()>) {
        let of_input = self.0.entry(input).or_default();
        // An input gives up waiting once its broker's window is full.
        while of_input.waiting.pop_front_if(|(_, answer)| answer.is_closed()).is_some() {}
        of_input.waiting.push_back((of_input.latest.take(), answer));
    }

    /// Removes those whose events are no longer held. `next_held` is the time of the next event that is.
    pub fn take_matched(&mut self, next_held: Option<Nanos>) -> Vec<oneshot::Sender<()>> {
        let mut matched = Vec::new();
        for OfInput { waiting, .. } in self.0.values_mut() {
            while let Some((_, answer)) = waiting.pop_front_if(|(latest, _)| next_held.is_none() || *latest < next_held)
            {
                matched.push(answer);
            }
        }
        matched
    }
}
