//! Events that partitions have been given, and that the log does not show yet.
//!
//! The log has each event just before its detections, which partitions give later. So the event waits here for them.

use std::ops::Range;

use crate::codec::JsonEvent;
use crate::event::Header;
use crate::pipeline::Rank;

struct RoutedEvent {
    /// As a [`Rank::cause`].
    number: u64,
    header: Header,
    name: Range<usize>,
    json: Range<usize>,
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
        let (name, json) = (self.store(name), self.store(json));
        self.events.push(RoutedEvent { number, header, name, json });
    }

    #[inline]
    fn store(&mut self, text: &str) -> Range<usize> {
        self.text.push_str(text);
        self.text.len() - text.len()..self.text.len()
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
        let (name, json) = (&self.text[name.clone()], &self.text[json.clone()]);
        Some((header, JsonEvent { name, began: header.began, time: header.time, json }))
    }

    /// For when all have been taken.
    pub fn clear(&mut self) {
        self.events.clear();
        self.text.clear();
        self.taken = 0;
    }
}
