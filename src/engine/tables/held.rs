//! The events that a table with `within` or `keep` holds, with just the values that its aggregates read.

use super::linked_order::LinkedOrder;
use super::rows::Row;
use super::stored::{PerRecord, Stored};
use crate::engine::state::ids::{HeldId, RowId};
use crate::engine::state::slab::Slab;
use crate::event::Nanos;

#[derive(Debug, Default)]
pub struct HeldEvent {
    pub time: Nanos,
    /// Its number among the table's events.
    pub number: u64,
    pub row: RowId,
    next_in_row: HeldId,
}

#[derive(Debug)]
pub struct HeldEvents {
    pub records: Slab<HeldId, HeldEvent>,
    pub operands: PerRecord<HeldId, Stored>,
    /// Those of all rows, the oldest first.
    pub order: LinkedOrder<HeldId>,
}

impl HeldEvent {
    #[inline]
    pub fn new(time: Nanos, number: u64, row: RowId) -> HeldEvent {
        HeldEvent { time, number, row, next_in_row: HeldId::NONE }
    }
}

impl HeldEvents {
    pub fn new(operand_count: usize) -> HeldEvents {
        HeldEvents { records: Slab::default(), operands: PerRecord::new(operand_count), order: LinkedOrder::default() }
    }

    #[inline]
    pub fn oldest(&self) -> Option<&HeldEvent> {
        self.order.first().map(|id| &self.records[id])
    }

    #[inline]
    pub fn push(&mut self, row: &mut Row, event: HeldEvent, operands: impl Iterator<Item = Stored>) {
        let id = self.records.insert(event);
        self.operands.set(id, operands);
        self.order.push(id);
        if row.oldest == HeldId::NONE {
            row.oldest = id;
        } else {
            self.records[row.newest].next_in_row = id;
        }
        row.newest = id;
    }

    /// Lets the row's oldest event go, and gives its operands.
    #[inline]
    pub fn pop(&mut self, row: &mut Row) -> &[Stored] {
        let id = row.oldest;
        row.oldest = self.records[id].next_in_row;
        self.order.remove(id);
        self.records.free(id);
        self.operands.of(id)
    }
}
