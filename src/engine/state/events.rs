//! The events that a rule has taken. Each is stored once, with just the fields that the rule will read.

use std::ops::{Index, IndexMut};

use foldhash::HashMap;
use smallvec::SmallVec;

use super::ids::{EventId, EventNumber, Handle, Id};
use super::key_text::KeyTypes;
use super::slab::{SideTable, Slab};
use super::totals::RunningTotals;
use crate::compile::RuleId;
use crate::compile::expr::{Attribute, Scope, StepBudget, Subject};
use crate::compile::rule::AtomId;
use crate::event::{FieldId, Nanos, Value};

/// One event, and the atom that took it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Take {
    pub event: EventId,
    pub atom: AtomId,
}

#[derive(Debug, Default)]
pub struct StoredEvent {
    pub event_number: EventNumber,
    pub began: Nanos,
    pub time: Nanos,
    references: u32,
    pub rule: RuleId,
    /// Where the matcher keeps the attempt that this event began. `NONE` if no such attempt is waiting.
    pub attempt: Handle,
    key_types: KeyTypes,
    /// A `disjoint` detection has used it.
    pub is_consumed: bool,
    /// A shared loop or a sequence has it, so attempts may hold it without being listed among its holders.
    pub is_shared: bool,
    /// The attempt that it began has a match that is still to be reported.
    pub has_match: bool,
    has_holders: bool,
    has_totals: bool,
}

/// Events are counted references: each is freed by its last [`EventStore::release`].
#[derive(Debug, Default)]
pub struct EventStore {
    records: Slab<EventId, StoredEvent>,
    /// The kept fields of all events, `width` for each.
    values: Vec<Value<'static>>,
    width: usize,
    /// For each event, the attempts that took it as other than their first. Some may have ended.
    holders: SideTable<EventId, SmallVec<[EventId; 4]>>,
    /// For the first event of an attempt that keeps totals.
    totals: SideTable<EventId, Option<Box<RunningTotals>>>,
    /// The values of keys that cannot be rebuilt from their text.
    unusual_keys: HashMap<EventId, Vec<Value<'static>>>,
}

impl EventStore {
    /// Stores an event, with one reference. Every call must give the same number of `values`.
    #[inline]
    pub fn insert<'v>(
        &mut self,
        rule: RuleId,
        event_number: EventNumber,
        began: Nanos,
        time: Nanos,
        values: impl ExactSizeIterator<Item = Value<'v>>,
    ) -> EventId {
        let id = self.records.insert(StoredEvent {
            rule,
            event_number,
            began,
            time,
            references: 1,
            ..StoredEvent::default()
        });
        self.width = values.len();
        let values = values.map(Value::into_owned);
        let start = id.position() * self.width;
        match self.values.get_mut(start..start + self.width) {
            Some(slots) => {
                for (slot, value) in slots.iter_mut().zip(values) {
                    *slot = value;
                }
            }
            None => self.values.extend(values),
        }
        id
    }

    /// Records the types of the event's key. Its `values` are read only if the key's text cannot give them back.
    #[inline]
    pub fn set_key<'v>(&mut self, id: EventId, types: KeyTypes, values: impl Iterator<Item = Value<'v>>) {
        self[id].key_types = types;
        if types == KeyTypes::OTHER {
            self.unusual_keys.insert(id, values.map(Value::into_owned).collect());
        }
    }

    /// The key's values, as this event had them.
    pub fn key_values<'a>(&'a self, id: EventId, key_text: &'a str, parts: usize) -> SmallVec<[Value<'a>; 2]> {
        match self[id].key_types {
            KeyTypes::OTHER => self.unusual_keys[&id].iter().map(Value::borrowed).collect(),
            types => types.values(key_text, parts).collect(),
        }
    }

    /// How many events are in use.
    #[inline]
    pub fn live(&self) -> usize {
        self.records.live()
    }

    /// Its size in bytes. Freed records count too, since they keep their values until they are used again.
    pub fn memory(&self) -> usize {
        let values = self.values.iter().chain(self.unusual_keys.values().flatten());
        let of_values: usize = values.map(|value| size_of_val(value) + value.heap_size()).sum();
        let of_holders: usize = self.holders.iter().map(|list| size_of_val(list) + size_of_val(&list[..])).sum();
        let of_totals: usize = self.totals.iter().flatten().map(|totals| totals.memory()).sum();
        self.records.memory() + of_values + of_holders + of_totals
    }

    pub fn in_use(&self) -> impl Iterator<Item = (EventId, &StoredEvent)> {
        self.records.all().filter(|(_, event)| event.references > 0)
    }

    /// The first events of the attempts that are waiting.
    pub fn first_events(&self) -> impl Iterator<Item = (EventId, &StoredEvent)> {
        self.records.all().filter(|(_, event)| event.attempt != Handle::NONE)
    }

    /// The first events of one rule's waiting attempts, the oldest last.
    pub fn first_events_of(&self, rule: RuleId) -> Vec<(EventNumber, EventId)> {
        let own = self.first_events().filter(|(_, first)| first.rule == rule);
        let mut attempts: Vec<_> = own.map(|(id, first)| (first.event_number, id)).collect();
        attempts.sort_unstable_by(|a, b| b.cmp(a));
        attempts
    }

    #[inline]
    pub fn retain(&mut self, id: EventId) {
        self[id].references += 1;
    }

    #[inline]
    pub fn release(&mut self, id: EventId) {
        let event = &mut self.records[id];
        event.references -= 1;
        if event.references > 0 {
            return;
        }
        if event.has_holders {
            self.holders[id] = SmallVec::new();
        }
        if event.has_totals || event.key_types == KeyTypes::OTHER {
            self.forget_totals_and_key(id);
        }
        self.records.free(id);
    }

    #[cold]
    fn forget_totals_and_key(&mut self, id: EventId) {
        self.totals.get_mut(id).and_then(Option::take);
        self.unusual_keys.remove(&id);
    }

    /// `kept` lists the fields that the event's rule keeps, in order.
    #[inline]
    pub fn read(&self, id: EventId, attribute: Attribute, kept: &[FieldId]) -> Value<'_> {
        match attribute {
            Attribute::Time => Value::Time(self[id].time),
            Attribute::Began => Value::Time(self[id].began),
            Attribute::Field(field) => match kept.binary_search(&field) {
                Ok(position) => self.values_of(id)[position].borrowed(),
                Err(_) => Value::Missing,
            },
        }
    }

    #[inline]
    pub fn values_of(&self, id: EventId) -> &[Value<'static>] {
        &self.values[id.position() * self.width..][..self.width]
    }

    /// Notes that the attempt which began with `first_event` has taken the event.
    #[inline]
    pub fn add_holder(&mut self, id: EventId, first_event: EventId) {
        self[id].has_holders = true;
        let holders = self.holders.entry(id);
        if holders.last() != Some(&first_event) {
            holders.push(first_event);
        }
    }

    pub fn set_totals(&mut self, first_event: EventId, totals: RunningTotals) {
        self[first_event].has_totals = true;
        *self.totals.entry(first_event) = Some(Box::new(totals));
    }

    pub fn totals(&self, first_event: EventId) -> Option<&RunningTotals> {
        self.totals.get(first_event)?.as_deref()
    }

    pub fn totals_mut(&mut self, first_event: EventId) -> Option<&mut RunningTotals> {
        self.totals.get_mut(first_event)?.as_deref_mut()
    }

    pub fn holders(&self, id: EventId) -> &[EventId] {
        if self[id].has_holders { &self.holders[id] } else { &[] }
    }
}

impl Index<EventId> for EventStore {
    type Output = StoredEvent;

    #[inline]
    fn index(&self, id: EventId) -> &StoredEvent {
        &self.records[id]
    }
}

impl IndexMut<EventId> for EventStore {
    #[inline]
    fn index_mut(&mut self, id: EventId) -> &mut StoredEvent {
        &mut self.records[id]
    }
}

/// The scope of an expression that reads only one stored event, whichever label it calls it by.
pub struct StoredEventScope<'a> {
    pub events: &'a EventStore,
    pub event: EventId,
    pub kept: &'a [FieldId],
    pub step_budget: Option<&'a StepBudget>,
}

impl Scope for StoredEventScope<'_> {
    #[inline]
    fn read(&self, _: Subject, attribute: Attribute) -> Value<'_> {
        self.events.read(self.event, attribute, self.kept)
    }

    #[inline]
    fn step_budget(&self) -> Option<&StepBudget> {
        self.step_budget
    }
}
