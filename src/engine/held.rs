//! The events that a rule has taken. Each is stored once, with just the fields that it will read.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::keys::Spelling;
use super::slab::{NONE, Slab, beside};
use crate::compile::expr::Attribute;
use crate::event::{Event, FieldId, Nanos, Value};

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
    /// Stores an event, with one reference. `kept` and `key` are the same at every call.
    #[inline]
    pub fn hold(
        &mut self,
        event: &Event<'_>,
        place: Place,
        spelling: Spelling,
        kept: &[FieldId],
        key: &[FieldId],
    ) -> EventId {
        let (began, time) = (event.header.began, event.header.time);
        let record = HeldEvent { place, began, time, references: 1, runs: NONE, spelling, ..HeldEvent::default() };
        let id = self.events.insert(record);
        let owned = |&field| event.field(field).into_owned();
        self.width = kept.len();
        match self.values.get_mut(id as usize * kept.len()..(id as usize + 1) * kept.len()) {
            Some(values) => values.iter_mut().zip(kept).for_each(|(value, field)| *value = owned(field)),
            None => self.values.extend(kept.iter().map(owned)),
        }
        if spelling == Spelling::OTHER {
            self.unusual_keys.insert(id, key.iter().map(owned).collect());
        }
        id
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
                Ok(position) => self.values[id as usize * self.width + position].borrowed(),
                Err(_) => Value::Missing,
            },
        }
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
