//! Keeps the rows of a table up to date as its events come and go.

use super::aggregates::Running;
use super::held::{HeldEvent, HeldEvents};
use super::rows::{Changed, RowStore};
use super::stored::{PerRecord, Stored};
use crate::compile::expr::{Attribute, Scope, Subject};
use crate::compile::rule::{LabelId, Rule};
use crate::compile::table::TablePlan;
use crate::engine::state::ids::{HeldId, RowId};
use crate::engine::state::key_text::EventKey;
use crate::engine::timers::NEVER;
use crate::event::{Event, Nanos, Value};
use crate::syntax::Span;

/// Added to the number of an event that leaves, since timers ring after every event of their instant.
const AFTER_EVENTS: u64 = 1 << 63;

/// A table at one event or one instant.
pub struct TableTurn<'a> {
    pub rule: &'a Rule,
    pub plan: &'a TablePlan,
    pub now: Nanos,
    pub event_number: u64,
}

#[derive(Debug)]
pub struct EventTable {
    pub rows: RowStore,
    pub aggregates: PerRecord<RowId, Running>,
    /// What the columns read of each row's newest event.
    pub of_newest: PerRecord<RowId, Stored>,
    pub held: HeldEvents,
    /// How many values the totals keep one by one, in a table that holds no events.
    pub kept_values: usize,
    /// The rows that the last turn changed, in order.
    pub changed: Vec<RowId>,
    /// When the timer that it has in the queue is due.
    pub alarm: Nanos,
    /// Working space.
    values: Vec<Stored>,
}

impl EventTable {
    pub fn new(rule: &Rule, plan: &TablePlan) -> EventTable {
        EventTable {
            rows: RowStore::new(rule.key.len(), rule.emit.len()),
            aggregates: PerRecord::new(plan.aggregates.len()),
            of_newest: PerRecord::new(plan.of_newest.len()),
            held: HeldEvents::new(plan.operands.len()),
            kept_values: 0,
            changed: Vec::new(),
            alarm: NEVER,
            values: Vec::new(),
        }
    }

    /// How much it counts towards the limit on rows.
    #[inline]
    pub fn size(&self) -> usize {
        self.rows.len().max(self.held.records.live()).max(self.kept_values)
    }

    /// When its oldest event leaves.
    #[inline]
    pub fn first_due(&self, plan: &TablePlan) -> Nanos {
        plan.within.zip(self.held.oldest()).map_or(NEVER, |(within, oldest)| oldest.time.saturating_add(within))
    }

    /// Gives how many rows or events it has dropped to stay within `max_rows`.
    #[inline]
    pub fn take(&mut self, turn: &TableTurn<'_>, key: EventKey<'_>, event: &Event<'_>, max_rows: usize) -> u64 {
        let plan = turn.plan;
        let id = self.rows.find(key.text).unwrap_or_else(|| self.rows.insert(key.text));
        if self.rows[id].count == 0 {
            self.rows.set_key(id, key.types, turn.rule.key.iter().map(|part| part.value(event)));
            self.reset_aggregates(plan, id);
        }
        let newest = plan.of_newest.iter().map(|attribute| Stored::new(&event.read(Subject::This, *attribute)));
        self.of_newest.set(id, newest);
        let mut operands = std::mem::take(&mut self.values);
        for operand in &plan.operands {
            operands.push(Stored::new(&operand.value(&OwnEvent(event))));
        }
        self.add(plan, HeldEvent::new(turn.now, turn.event_number, id), &mut operands);
        self.values = operands;
        if plan.keep.is_some_and(|keep| self.rows[id].count > keep.into()) {
            self.let_oldest_go(plan, id);
        }
        let is_new = !self.rows[id].is_present;
        let is_full = self.size().max(self.rows.len() + usize::from(is_new)) > max_rows;
        let dropped = if is_full { self.make_room(turn, id, max_rows) } else { 0 };
        self.update_columns(turn, id, turn.event_number);
        dropped
    }

    pub fn reset_aggregates(&mut self, plan: &TablePlan, id: RowId) {
        self.aggregates.set(id, plan.aggregates.iter().map(|it| Running::new(it.aggregate, plan.holds_events())));
    }

    /// It leaves `operands` empty.
    #[inline]
    pub fn add(&mut self, plan: &TablePlan, event: HeldEvent, operands: &mut Vec<Stored>) {
        let row = &mut self.rows[event.row];
        row.count += 1;
        let aggregates = plan.aggregates.iter().zip(self.aggregates.of_mut(event.row));
        if plan.holds_events() {
            aggregates.for_each(|(column, running)| running.add(column.aggregate, &operands[column.operand], true));
            self.held.push(row, event, operands.drain(..));
            return;
        }
        for (column, running) in aggregates {
            self.kept_values -= running.kept_count();
            running.add(column.aggregate, &operands[column.operand], false);
            self.kept_values += running.kept_count();
        }
        operands.clear();
    }

    #[inline]
    fn let_oldest_go(&mut self, plan: &TablePlan, id: RowId) {
        self.rows[id].count -= 1;
        let operands = self.held.pop(&mut self.rows[id]);
        for (column, running) in plan.aggregates.iter().zip(self.aggregates.of_mut(id)) {
            running.remove(column.aggregate, &operands[column.operand]);
        }
    }

    fn let_all_go(&mut self, plan: &TablePlan, id: RowId) {
        while self.rows[id].oldest != HeldId::NONE {
            self.held.pop(&mut self.rows[id]);
        }
        if !plan.holds_events() {
            self.kept_values -= self.aggregates.of(id).iter().map(Running::kept_count).sum::<usize>();
        }
        self.rows[id].count = 0;
    }

    /// For an `unless` event.
    pub fn remove(&mut self, turn: &TableTurn<'_>, key: &str) {
        if let Some(id) = self.rows.find(key).filter(|id| self.rows[*id].is_present) {
            self.let_all_go(turn.plan, id);
            self.update_columns(turn, id, turn.event_number);
        }
    }

    /// Lets the events go whose `within` is over.
    #[inline]
    pub fn expire(&mut self, turn: &TableTurn<'_>) {
        let Some(within) = turn.plan.within else { return };
        let is_over = |event: &HeldEvent| event.time.saturating_add(within) <= turn.now;
        while let Some(&HeldEvent { row: id, number, .. }) = self.held.oldest().filter(|event| is_over(event)) {
            while self.held.records.get(self.rows[id].oldest).is_some_and(is_over) {
                self.let_oldest_go(turn.plan, id);
            }
            self.update_columns(turn, id, AFTER_EVENTS | number);
        }
    }

    /// Other rows go before anything of `own`, which has just taken an event.
    #[cold]
    fn make_room(&mut self, turn: &TableTurn<'_>, own: RowId, max_rows: usize) -> u64 {
        let mut dropped = 0;
        let is_new = !self.rows[own].is_present;
        while self.rows[own].count > 0 && self.size().max(self.rows.len() + usize::from(is_new)) > max_rows {
            dropped += 1;
            let other = self.rows.order.iter().find(|id| *id != own);
            match other {
                Some(other) => {
                    self.let_all_go(turn.plan, other);
                    self.update_columns(turn, other, turn.event_number);
                }
                None if turn.plan.holds_events() => self.let_oldest_go(turn.plan, own),
                None => self.let_all_go(turn.plan, own),
            }
        }
        dropped
    }

    #[inline]
    pub fn update_columns(&mut self, turn: &TableTurn<'_>, id: RowId, cause: u64) {
        let (count, was_present) = (self.rows[id].count, self.rows[id].is_present);
        if count == 0 {
            self.reset_aggregates(turn.plan, id);
            self.of_newest.of_mut(id).fill(Stored::Missing);
        }
        let scope =
            RowScope { plan: turn.plan, count, aggregates: self.aggregates.of(id), of_newest: self.of_newest.of(id) };
        for ((_, column), bare) in turn.rule.emit.iter().zip(&turn.plan.bare_aggregates) {
            self.values.push(match *bare {
                Some(index) => Stored::new(&scope.aggregate(index)),
                None => Stored::new(&column.value(&scope)),
            });
        }
        if was_present && count > 0 && self.values.iter().zip(self.rows.columns(id)).all(|(new, old)| new.is_same(old))
        {
            self.values.clear();
            return;
        }
        self.rows.change(id, &mut self.values, Changed { time: turn.now, cause });
        if was_present || count > 0 {
            self.changed.push(id);
        }
    }
}

/// The scope inside an aggregate, where the label means one event.
struct OwnEvent<'a>(&'a Event<'a>);

impl Scope for OwnEvent<'_> {
    #[inline]
    fn read(&self, _: Subject, attribute: Attribute) -> Value<'_> {
        self.0.read(Subject::This, attribute)
    }
}

/// What a row's columns are worked out from.
struct RowScope<'a> {
    plan: &'a TablePlan,
    count: u64,
    aggregates: &'a [Running],
    of_newest: &'a [Stored],
}

impl RowScope<'_> {
    #[inline(always)]
    fn aggregate(&self, index: usize) -> Value<'_> {
        self.aggregates[index].value(self.plan.aggregates[index].aggregate)
    }
}

impl Scope for RowScope<'_> {
    #[inline]
    fn read(&self, _: Subject, attribute: Attribute) -> Value<'_> {
        let index = self.plan.of_newest.iter().position(|kept| *kept == attribute);
        index.map_or(Value::Missing, |index| self.of_newest[index].value())
    }

    fn count(&self, _: LabelId) -> usize {
        self.count as usize
    }

    #[inline]
    fn running_total(&self, span: Span) -> Option<Value<'_>> {
        Some(self.aggregate(self.plan.aggregates.iter().position(|column| column.span == span)?))
    }
}
