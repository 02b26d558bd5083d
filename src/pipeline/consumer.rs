//! What takes events once they are in order.

use std::ops::Range;

use crate::codec::{Batch, Problem, Role, Row};
use crate::event::{Event, Nanos, TypeId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    OnTime,
    /// It is on time, and the next release hands it on.
    Due,
    /// It will not be handed on.
    Late,
}

pub trait Consumer {
    /// Times never go back.
    fn event(&mut self, event: &Event<'_>);

    /// No event at or before `time` will follow.
    fn advance(&mut self, time: Nanos);

    /// As `advance`, but it says the last instant at which that made it act, if any. Any event after that may still follow.
    fn pass_silence(&mut self, time: Nanos) -> Option<Nanos> {
        self.advance(time);
        Some(time)
    }

    fn problem(&mut self, problem: &Problem);

    /// Rows that have just been judged, in order of arrival. It may give them other line numbers, by which to know them.
    fn arrive(&mut self, _: &mut Batch, _: Range<usize>, _: Verdict) {}

    /// A row that arrived on time has turned out to be wild, and will not be handed on.
    fn withdraw(&mut self, _: &Row, _sender: &str, problem: &Problem) {
        self.problem(problem);
    }

    /// How many events in advance to call `prefetch`. `None` is never.
    fn prefetch_distance(&self) -> Option<usize> {
        None
    }

    /// An event that will probably come soon.
    fn prefetch(&mut self, _: &Event<'_>) {}
}

/// Whether the row is a heartbeat that no rule names, which only moves the clock.
#[inline]
pub fn is_tick(row: &Row) -> bool {
    row.role == Role::Heartbeat && row.kind == TypeId::OTHER
}

/// A tick advances the consumer's clock, and any other row is `copies` events. `field_count` is that of the batch's plan.
#[inline(always)]
pub fn deliver_row(batch: &Batch, index: usize, field_count: usize, consumer: &mut impl Consumer) {
    let row = &batch.rows[index];
    if is_tick(row) {
        // Events of the same instant may still come.
        consumer.advance(row.time.saturating_sub(1));
        return;
    }
    let event = batch.event(index, field_count);
    for _ in 0..row.copies {
        consumer.event(&event);
    }
}
