//! What goes to a shard in one round, and what comes back.

use std::collections::VecDeque;

use crate::compile::Concern;
use crate::engine::held::Place;
use crate::event::{Cell, Event, Header, Nanos, Origin, TypeId};
use crate::prefetch::{TextPace, fetch_beyond};

/// A shard stops for its output to be taken once it has this many bytes.
const OUTBOX_BYTES: usize = if cfg!(test) { 200 } else { 1 << 20 };

/// An event for one rule. Those of one event are side by side, and share its cells.
pub struct Letter {
    /// The event's place among all that were pushed.
    pub number: Place,
    pub time: Nanos,
    began: Nanos,
    pub concern: Concern,
    kind: TypeId,
    first_cell: u32,
    derived: bool,
}

/// Copies of the events that a shard's rules and keys need.
#[derive(Default)]
pub struct Inbox {
    pub letters: Vec<Letter>,
    cells: Vec<Cell>,
    width: usize,
    text: String,
}

impl Inbox {
    /// Says how many bytes that took.
    #[inline]
    pub fn add(&mut self, number: Place, time: Nanos, event: &Event<'_>, concern: Concern) -> usize {
        let mut bytes = size_of::<Letter>();
        if self.letters.last().is_none_or(|last| last.number != number) {
            let text_before = self.text.len();
            Cell::copy_all(event.cells, event.text, &mut self.cells, &mut self.text);
            self.width = event.cells.len();
            bytes += size_of_val(event.cells) + self.text.len() - text_before;
        }
        let (Header { kind, began, derived, .. }, first_cell) = (event.header, (self.cells.len() - self.width) as u32);
        self.letters.push(Letter { number, time, began, concern, kind, first_cell, derived });
        bytes
    }

    /// Another processor was the last to read the room that later letters will take.
    #[inline]
    pub fn fetch_room(&self) {
        fetch_beyond(&self.letters, self.letters.len());
        fetch_beyond(&self.cells, self.cells.len());
        fetch_beyond(self.text.as_bytes(), self.text.len());
    }

    #[inline]
    pub fn event(&self, &Letter { began, time, kind, derived, first_cell, .. }: &Letter) -> Event<'_> {
        let header = Header { kind, began, time, derived, origin: Origin::default() };
        Event { header, cells: &self.cells[first_cell as usize..][..self.width], text: &self.text }
    }

    /// Another processor wrote all this.
    #[inline]
    pub fn fetch_beyond(&self, index: usize, pace: TextPace) {
        fetch_beyond(&self.letters, index);
        if let Some(letter) = self.letters.get(index) {
            fetch_beyond(&self.cells, letter.first_cell as usize);
        }
        pace.fetch_beyond(&self.text, index);
    }

    pub fn text_pace(&self) -> TextPace {
        TextPace::new(&self.text, self.letters.len())
    }

    pub fn clear(&mut self) {
        self.letters.clear();
        self.cells.clear();
        self.text.clear();
    }
}

/// Where a detection comes in the output of one engine, as against those of other shards.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub time: Nanos,
    /// The number of the event that led to it. An instant comes after every event of its time.
    pub cause: Place,
    pub rule: usize,
    pub first_event: Place,
}

/// Detections as text, in the order made.
#[derive(Default)]
pub struct Outbox {
    /// Each with where its text ends.
    ranks: VecDeque<(Rank, usize)>,
    text: String,
    taken: usize,
}

impl Outbox {
    pub fn add(&mut self, rank: Rank, write: impl FnOnce(&mut String)) {
        if self.ranks.is_empty() {
            self.text.clear();
            self.taken = 0;
        }
        let before = self.text.len();
        write(&mut self.text);
        if self.text.len() > before {
            self.ranks.push_back((rank, self.text.len()));
        }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.text.len() >= OUTBOX_BYTES
    }

    pub fn peek(&self) -> Option<Rank> {
        self.ranks.front().map(|(rank, _)| *rank)
    }

    pub fn take(&mut self) -> &str {
        let end = self.ranks.pop_front().map_or(self.taken, |(_, end)| end);
        &self.text[std::mem::replace(&mut self.taken, end)..end]
    }
}
