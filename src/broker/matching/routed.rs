//! Events that partitions have been given, and that the log does not show yet.
//!
//! The log has each event just before its detections, which partitions give later. So the event waits here for them.

use crate::codec::JsonEvent;
use crate::event::{Header, TextRange};
use crate::pipeline::Rank;

struct RoutedEvent {
    /// As a [`Rank::cause`].
    number: u64,
    header: Header,
    name: TextRange,
    json: TextRange,
}

#[derive(Default)]
pub struct RoutedEvents {
    events: Vec<RoutedEvent>,
    text: String,
    /// How many have been taken.
    taken: usize,
}

impl RoutedEvents {
    #[inline]
    pub fn add(&mut self, number: u64, header: Header, name: &str, json: &str) {
        let (name, json) = (TextRange::store(name, &mut self.text), TextRange::store(json, &mut self.text));
        self.events.push(RoutedEvent { number, header, name, json });
    }

    /// The bytes that they take.
    #[inline]
    pub fn size(&self) -> usize {
        self.text.len() + size_of_val(&self.events[..])
    }

    /// The next event, if it comes before the detection of this rank.
    #[inline]
    pub fn take_before(&mut self, rank: Rank) -> Option<(&Header, JsonEvent<'_>)> {
        let is_before = |event: &&RoutedEvent| (event.header.time, event.number) <= (rank.time, rank.cause);
        let RoutedEvent { header, name, json, .. } = self.events.get(self.taken).filter(is_before)?;
        self.taken += 1;
        let (name, json) = (name.of(&self.text), json.of(&self.text));
        Some((header, JsonEvent { name, began: header.began, time: header.time, json }))
    }

    /// For when all have been taken.
    pub fn clear(&mut self) {
        self.events.clear();
        self.text.clear();
        self.taken = 0;
    }
}
