//! The events that a partition is given in one round.

use crate::compile::Candidate;
use crate::event::{Cell, Event, Header, Nanos, Origin, TypeId};
use crate::prefetch::{TextPrefetcher, fetch_beyond, fetch_row_beyond, fetch_to_append};

/// An event for one rule. Those of one event are side by side, and share its cells.
pub struct RoutedEvent {
    /// The event's position among all that were pushed, from 1.
    pub number: u64,
    pub time: Nanos,
    began: Nanos,
    pub candidate: Candidate,
    kind: TypeId,
    first_cell: u32,
    derived: bool,
}

/// Copies of the events that a partition's rules and keys need.
#[derive(Default)]
pub struct Inbox {
    pub events: Vec<RoutedEvent>,
    cells: Vec<Cell>,
    width: usize,
    text: String,
}

impl Inbox {
    /// Returns how many bytes the copy took.
    #[inline]
    pub fn add(&mut self, number: u64, time: Nanos, event: &Event<'_>, candidate: Candidate) -> usize {
        let mut bytes = size_of::<RoutedEvent>();
        if self.events.last().is_none_or(|last| last.number != number) {
            let text_before = self.text.len();
            Cell::copy_all(event.cells, event.text, &mut self.cells, &mut self.text);
            self.width = event.cells.len();
            bytes += size_of_val(event.cells) + self.text.len() - text_before;
        }
        let Header { kind, began, derived, .. } = event.header;
        let first_cell = (self.cells.len() - self.width) as u32;
        self.events.push(RoutedEvent { number, time, began, candidate, kind, first_cell, derived });
        bytes
    }

    /// Prefetches the memory that later events will be written to, which another processor was the last to read.
    #[inline]
    pub fn prefetch_free_space(&self) {
        fetch_to_append(&self.events);
        fetch_to_append(&self.cells);
        fetch_to_append(&self.cells[..self.cells.len() - self.width / 2]);
        fetch_to_append(self.text.as_bytes());
    }

    #[inline]
    pub fn event(&self, &RoutedEvent { began, time, kind, derived, first_cell, .. }: &RoutedEvent) -> Event<'_> {
        let header = Header { kind, began, time, derived, origin: Origin::default() };
        Event { header, cells: &self.cells[first_cell as usize..][..self.width], text: &self.text }
    }

    /// Prefetches the events after `index`, which another processor wrote.
    #[inline]
    pub fn prefetch_after(&self, index: usize, text_prefetcher: TextPrefetcher) {
        fetch_beyond(&self.events, index);
        if let Some(event) = self.events.get(index) {
            fetch_row_beyond(&self.cells, event.first_cell as usize, self.width);
        }
        text_prefetcher.fetch_beyond(&self.text, index);
    }

    pub fn text_prefetcher(&self) -> TextPrefetcher {
        TextPrefetcher::new(&self.text, self.events.len())
    }

    pub fn clear(&mut self) {
        self.events.clear();
        self.cells.clear();
        self.text.clear();
    }
}
