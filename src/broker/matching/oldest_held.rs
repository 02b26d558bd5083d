//! Where in the log the events begin that still wait for their turn, so that retention can spare them.

use std::collections::VecDeque;

use crate::broker::log::segment::Seq;
use crate::event::Nanos;

/// Some held events' numbers and times, both rising. Any other goes no later than the one that is listed before it.
#[derive(Default)]
pub struct OldestHeld(VecDeque<(Seq, Nanos)>);

impl OldestHeld {
    /// For events from `first` on, of which the latest has this time.
    pub fn add(&mut self, first: Seq, time: Nanos) {
        if self.0.back().is_none_or(|(_, latest)| time > *latest) {
            self.0.push_back((first, time));
        }
    }

    /// For the latest event of all, which was added by itself.
    pub fn withdraw(&mut self, time: Nanos) {
        self.0.pop_back_if(|(_, latest)| *latest == time);
    }

    /// No held event has a lower number. `next_time` is that of the next event to go, if any is held.
    pub fn get(&mut self, next_time: Option<Nanos>) -> Option<Seq> {
        while self.0.pop_front_if(|(_, time)| next_time.is_none_or(|next| *time < next)).is_some() {}
        self.0.front().map(|(first, _)| *first)
    }
}
