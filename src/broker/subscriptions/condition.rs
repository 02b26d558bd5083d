//! Tests a subscriber's condition on an event, within a number of steps.

use std::net::IpAddr;
use std::sync::Arc;

use super::filter::Filter;
use crate::broker::tables::mirror::{Mirror, RowChange};
use crate::compile::expr::{Attribute, Expr, Rows, Scope, StepBudget, Subject, TableName};
use crate::engine::with_key_text;
use crate::event::{Event, FieldId, Path, Value, json};

/// A lookup parses its row, which costs a step for so many bytes.
const BYTES_PER_STEP: usize = 4;

/// Whether the filter's condition holds, and how many steps that took. `None` if `steps` were too few.
/// `cells` says where the event has each of the condition's fields, if not under the condition's own ids.
pub fn test(filter: &Filter, event: &Event<'_>, cells: Option<&[FieldId]>, steps: u64) -> Option<(bool, u64)> {
    filter.condition.as_ref().map_or(Some((true, 0)), |condition| test_part(condition, filter, event, cells, steps))
}

/// The same for a part of its condition.
#[inline]
pub fn test_part(
    part: &Expr,
    filter: &Filter,
    event: &Event<'_>,
    cells: Option<&[FieldId]>,
    steps: u64,
) -> Option<(bool, u64)> {
    let scope = Tested { event, cells, mirrors: &filter.mirrors, step_budget: StepBudget::new(steps) };
    let holds = part.holds(&scope);
    Some((holds, steps - scope.step_budget.left()?))
}

struct Tested<'a> {
    event: &'a Event<'a>,
    cells: Option<&'a [FieldId]>,
    mirrors: &'a [(String, Arc<Mirror>)],
    step_budget: StepBudget,
}

impl Scope for Tested<'_> {
    fn read(&self, subject: Subject, attribute: Attribute) -> Value<'_> {
        match (attribute, self.cells) {
            (Attribute::Field(field), Some(cells)) => self.event.read(subject, Attribute::Field(cells[field.index()])),
            _ => self.event.read(subject, attribute),
        }
    }

    fn rows(&self) -> Option<&dyn Rows> {
        Some(self)
    }

    fn step_budget(&self) -> Option<&StepBudget> {
        Some(&self.step_budget)
    }
}

impl Tested<'_> {
    fn mirror(&self, table: &TableName) -> Option<&Mirror> {
        self.mirrors.iter().find(|(name, _)| *name == table.name).map(|(_, mirror)| &**mirror)
    }

    fn row(&self, table: &TableName, key: &[Value<'_>]) -> Option<RowChange> {
        let mirror = self.mirror(table)?.lock();
        with_key_text(key, |text| mirror.row(text).filter(|_| mirror.key_length == Some(key.len())).cloned())
    }
}

impl Rows for Tested<'_> {
    fn read(&self, table: &TableName, key: &[Value<'_>], column: &Path) -> Value<'_> {
        let row = self.row(table, key).filter(|row| self.step_budget.spend(row.json.len() / BYTES_PER_STEP));
        match row {
            None => Value::Missing,
            Some(row) if *column == Path::name("time") => row.time.map_or(Value::Missing, Value::Time),
            Some(row) => json::find(&Value::Json((*row.json).into()), &column.0),
        }
    }

    fn has_row(&self, table: &TableName, key: &[Value<'_>]) -> bool {
        self.row(table, key).is_some()
    }

    fn has_address(&self, table: &TableName, address: IpAddr) -> bool {
        self.mirror(table).is_some_and(|mirror| mirror.lock().has_address(address))
    }
}
