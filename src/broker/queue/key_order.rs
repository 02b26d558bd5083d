//! `order_by`: of the events with one key, only the oldest may be lent.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::num::NonZero;

use foldhash::fast::RandomState;

use crate::broker::Place;
use crate::codec::{JsonEvent, Projector};
use crate::engine::with_key_text;
use crate::event::{FieldId, Path, TypeId};

/// A hash of the field's value. If two values share one, their events only wait for each other.
pub type Key = NonZero<u64>;

pub struct KeyOrder {
    projector: Projector,
    seed: RandomState,
    /// Every event that has been read, has a key, and is not done with.
    places: BTreeSet<(Key, Place)>,
}

impl KeyOrder {
    pub fn new(path: Path) -> KeyOrder {
        KeyOrder { projector: Projector::new(&[path], None), seed: RandomState::default(), places: BTreeSet::new() }
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }

    /// `None` if the event lacks the field.
    pub fn key_of(&mut self, record: &JsonEvent<'_>) -> Option<Key> {
        let event = self.projector.event(record, TypeId::OTHER, false);
        with_key_text(&[event.field(FieldId(0))], |text| Key::new(self.seed.hash_one(text) | 1))
    }

    pub fn add(&mut self, key: Key, place: Place) {
        self.places.insert((key, place));
    }

    /// Whether no event of the key is before this place.
    pub fn is_first(&self, key: Key, place: Place) -> bool {
        self.first(key).is_none_or(|first| first >= place)
    }

    /// Gives the place that is then the key's first.
    pub fn remove(&mut self, key: Key, place: Place) -> Option<Place> {
        self.places.remove(&(key, place));
        self.first(key)
    }

    fn first(&self, key: Key) -> Option<Place> {
        let (found, place) = self.places.range((key, Place::before(0))..).next()?;
        (*found == key).then_some(*place)
    }
}
