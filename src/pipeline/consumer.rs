//! What takes events once they are in order.

use crate::codec::{Batch, Problem, Role, Row};
use crate::event::{Event, Nanos, TypeId};

pub trait Consumer {
    /// Times never go back.
    fn event(&mut self, event: &Event<'_>);

    /// No event at or before `time` will follow.
    fn advance(&mut self, time: Nanos);

    fn problem(&mut self, problem: &Problem);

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
