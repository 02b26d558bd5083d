//! The order in which the rules got the log's events, which is not the order in which they came.
//!
//! A published event is logged when it comes, and *released* to the rules later. The log notes each release between
//! the two entries that it fell between.

use std::ops::Range;

use super::segment::{Segment, Seq};

/// When the rules get an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Timing {
    /// As it is logged.
    AtOnce,
    /// When a [`Release`] names it.
    Held,
    /// It came late.
    Never,
}

/// A point in the rules' order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// The next entry of the log.
    pub seq: Seq,
    /// How many events have been released since the entry before it.
    pub released: u64,
}

impl Place {
    /// Straight after the entry before `seq`.
    pub const fn before(seq: Seq) -> Place {
        Place { seq, released: 0 }
    }

    /// Where the entry `seq` itself is.
    pub const fn of_entry(seq: Seq) -> Place {
        Place { seq, released: u64::MAX }
    }

    /// Straight after what is here.
    pub fn next(self) -> Place {
        match self.released.checked_add(1) {
            Some(released) => Place { released, ..self },
            None => Place::before(self.seq + 1),
        }
    }
}

/// Held events that left the queue one after another.
#[derive(Clone, Debug, PartialEq)]
pub struct Release {
    /// That of the first.
    pub place: Place,
    pub seqs: Range<Seq>,
    /// It was set aside as wild, so the rules never got it.
    pub is_withdrawn: bool,
}

impl Release {
    pub fn end(&self) -> Place {
        Place { released: self.place.released + (self.seqs.end - self.seqs.start), ..self.place }
    }

    fn turns(&self, from: Place) -> impl Iterator<Item = Turn> + use<> {
        let Release { place, is_withdrawn, .. } = *self;
        let skipped = if from.seq == place.seq { from.released.saturating_sub(place.released) } else { 0 };
        let first = self.seqs.start;
        (first.saturating_add(skipped)..self.seqs.end).map(move |seq| Turn {
            place: Place { released: place.released + (seq - first), ..place },
            seq,
            is_given: !is_withdrawn,
        })
    }
}

/// The point at which an event was given to the rules, or was kept from them for good.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Turn {
    pub place: Place,
    pub seq: Seq,
    pub is_given: bool,
}

/// Those of `releases`, which are in order, from a place on.
pub fn turns_of(releases: &[Release], from: Place) -> impl Iterator<Item = Turn> {
    let passed = releases.partition_point(|release| release.end() <= from);
    releases[passed..].iter().flat_map(move |release| release.turns(from))
}

impl Segment {
    /// In order, from a place on.
    pub fn turns(&self, from: Place) -> impl Iterator<Item = Turn> {
        let mut released = turns_of(&self.releases, from).peekable();
        let entries = (from.seq.max(self.first)..self.seqs().end).filter_map(|seq| {
            let timing = self.kind((seq - self.first) as usize).timing;
            let turn = Turn { place: Place::of_entry(seq), seq, is_given: timing == Timing::AtOnce };
            (timing != Timing::Held).then_some(turn)
        });
        let mut entries = entries.peekable();
        std::iter::from_fn(move || match entries.peek() {
            Some(entry) => released.next_if(|turn| turn.place < entry.place).or_else(|| entries.next()),
            None => released.next(),
        })
    }
}
