//! The events that a rule has taken. Each is stored once, with just the fields that it will read.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::keys::Spelling;
use super::slab::{NONE, Slab, beside};
use crate::compile::RuleId;
use crate::compile::expr::Attribute;
use crate::event::{FieldId, Nanos, Value};

pub type EventId = u32;
/// An event starts at most one attempt, so an attempt is known by its first event.
pub type AttemptId = EventId;
/// An event's position among those that a rule has seen.
pub type Place = u64;

#[derive(Debug, Default)]
pub struct HeldEvent {
    pub place: Place,
    pub began: Nanos,
    pub time: Nanos,
    references: u32,
    pub rule: RuleId,
    /// The first run of the attempt that this event began, or `NONE`.
    pub runs: u32,
    pub spelling: Spelling,
    /// A `disjoint` detection has used it.
    pub spent: bool,
    /// It is on a loop's tape, so attempts may hold it without being among its holders.
    pub taped: bool,
    /// The attempt that it began has a match that awaits reporting.
    pub matched: bool,
    has_holders: bool,
}

#[derive(Debug, Default)]
pub struct Held {
    pub events: Slab<HeldEvent>,
    /// The kept fields of each event, side by side.
    values: Vec<Value<'static>>,
    width: usize,
    /// The attempts that took each event as other than their first. Some may have ended.
    holders: Vec<SmallVec<[AttemptId; 4]>>,
    unusual_keys: HashMap<EventId, Vec<Value<'static>>>,
}

impl Held {
    /// Stores an event, with one reference. There are as many `values` at every call.
    #[inline]
    pub fn hold<'v>(
        &mut self,
        rule: RuleId,
        place: Place,
        began: Nanos,
        time: Nanos,
        values: impl ExactSizeIterator<Item = Value<'v>>,
    ) -> EventId {
        let id = self.events.insert(HeldEvent {
            rule,
            place,
            began,
            time,
            references: 1,
            runs: NONE,
            ..HeldEvent::default()
        });
        self.width = values.len();
        let values = values.map(Value::into_owned);
        match self.values.get_mut(id as usize * self.width..(id as usize + 1) * self.width) {
            Some(slots) => slots.iter_mut().zip(values).for_each(|(slot, value)| *slot = value),
            None => self.values.extend(values),
        }
        id
    }

    /// Notes how the event had its key, whose `values` are read only if they have to be kept.
    #[inline]
    pub fn spell_key<'v>(&mut self, id: EventId, spelling: Spelling, values: impl Iterator<Item = Value<'v>>) {
        self.events[id].spelling = spelling;
        if spelling == Spelling::OTHER {
            self.unusual_keys.insert(id, values.map(Value::into_owned).collect());
        }
    }

    /// Freed records count too, since they keep their values until they are used again.
    pub fn memory(&self) -> usize {
        let values = self.values.iter().chain(self.unusual_keys.values().flatten());
        let of_values: usize = values.map(|value| size_of_val(value) + value.heap_size()).sum();
        let of_holders: usize = self.holders.iter().map(|list| size_of_val(list) + size_of_val(&list[..])).sum();
        self.events.memory() + of_values + of_holders
    }

    pub fn in_use(&self) -> impl Iterator<Item = (EventId, &HeldEvent)> {
        self.events.all().filter(|(_, event)| event.references > 0)
    }

    #[inline]
    pub fn retain(&mut self, id: EventId) {
        self.events[id].references += 1;
    }

    #[inline]
    pub fn release(&mut self, id: EventId) {
        let event = &mut self.events[id];
        event.references -= 1;
        if event.references > 0 {
            return;
        }
        if event.has_holders {
            self.holders[id as usize] = SmallVec::new();
        }
        if event.spelling == Spelling::OTHER {
            self.unusual_keys.remove(&id);
        }
        self.events.free(id);
    }

    #[inline]
    pub fn read(&self, id: EventId, attribute: Attribute, kept: &[FieldId]) -> Value<'_> {
        match attribute {
            Attribute::Time => Value::Time(self.events[id].time),
            Attribute::Began => Value::Time(self.events[id].began),
            Attribute::Field(field) => match kept.binary_search(&field) {
                Ok(position) => self.values_of(id)[position].borrowed(),
                Err(_) => Value::Missing,
            },
        }
    }

    #[inline]
    pub fn values_of(&self, id: EventId) -> &[Value<'static>] {
        &self.values[id as usize * self.width..][..self.width]
    }

    /// The key's values, as this event had them.
    pub fn key_values<'a>(&'a self, id: EventId, key_text: &'a str, parts: usize) -> SmallVec<[Value<'a>; 2]> {
        match self.events[id].spelling {
            Spelling::OTHER => self.unusual_keys[&id].iter().map(Value::borrowed).collect(),
            spelling => spelling.values(key_text, parts).collect(),
        }
    }

    #[inline]
    pub fn add_holder(&mut self, id: EventId, attempt: AttemptId) {
        self.events[id].has_holders = true;
        let holders = beside(&mut self.holders, id);
        if holders.last() != Some(&attempt) {
            holders.push(attempt);
        }
    }

    pub fn holders(&self, id: EventId) -> &[AttemptId] {
        if self.events[id].has_holders { &self.holders[id as usize] } else { &[] }
    }
}
