//! Finds the waiting events that may fit a pull's `where`, without going through them all each time.
//!
//! An index for each field that templates test for equality leads to the events with that value. And each template
//! goes on from where it last stopped, so it is tested on an event once.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::fast::FixedState;

use super::waiting::{HASHED_PLACE_BYTES, PLACE_BYTES, Waiting};
use crate::broker::{Filter, Overrun, Place, Reader};
use crate::codec::{JsonEvent, Projector};
use crate::event::{FieldId, Path, TypeId, Value};
use crate::optimisations::{Optimisation, Optimisations};

const MAX_INDEXES: usize = 4;
const MAX_SEARCHES: usize = 64;
/// A template with more alternatives than this uses no index.
const MAX_ALTERNATIVES: usize = 64;
/// A search that is left with more candidates than this is forgotten.
const MAX_CANDIDATES: usize = 4096;
/// So many events are looked at in one call, since the queue is locked meanwhile.
const STEPS_AT_ONCE: usize = 4096;

/// A pull's own condition.
pub struct Template {
    text: Arc<str>,
    reader: Reader,
    /// An event that fits has all the values of one of these, which are hashed. It is `None` if no index can help.
    alternatives: Option<Vec<Vec<(Path, u64)>>>,
    goes_on: bool,
}

impl Template {
    /// The filter's condition is `text`, and looks up no table.
    pub fn new(text: &str, filter: Arc<Filter>, optimisations: Optimisations) -> Template {
        let is_on = optimisations.has(Optimisation::PullSearch);
        let hashed = |tests: Vec<(Path, Value<'_>)>| {
            tests.into_iter().map(|(path, value)| (path, hash_of(&value).unwrap_or_default())).collect()
        };
        let alternatives = filter.equalities().filter(|all| is_on && all.len() <= MAX_ALTERNATIVES);
        let alternatives = alternatives.map(|all| all.into_iter().map(hashed).collect());
        Template { text: text.into(), reader: Reader::new(filter, 0), alternatives, goes_on: is_on }
    }

    pub(super) fn fits(&mut self, record: &JsonEvent<'_>) -> Result<bool, Overrun> {
        self.reader.satisfies(record, &mut 0)
    }
}

/// Values that share a hash cost only a test.
fn hash_of(value: &Value<'_>) -> Option<u64> {
    value.equality_hash(&FixedState::default())
}

struct FieldIndex {
    path: Path,
    projector: Projector,
    places: BTreeSet<(u64, Place)>,
    /// The waiting events from here on are not in it yet.
    missing_from: Option<Place>,
}

impl FieldIndex {
    fn hash_in(&mut self, record: &JsonEvent<'_>) -> Option<u64> {
        hash_of(&self.projector.event(record, TypeId::OTHER, false).field(FieldId(0)))
    }

    fn add(&mut self, place: Place, record: &JsonEvent<'_>) {
        let hash = self.hash_in(record);
        self.places.extend(hash.map(|hash| (hash, place)));
    }

    fn first_from(&self, hash: u64, place: Place) -> Option<Place> {
        self.places.range((hash, place)..).next().filter(|(found, _)| *found == hash).map(|(_, place)| *place)
    }
}

/// How far one template has got. No ready event before `next` fits it, unless it is a candidate.
struct Search {
    text: Arc<str>,
    next: Place,
    candidates: BTreeSet<Place>,
}

#[derive(Default)]
pub struct Searches {
    indexes: Vec<FieldIndex>,
    /// The latest to be used is first.
    searches: VecDeque<Search>,
    /// How many events of the indexes have left the log, and so could not be taken out of them.
    stale: usize,
}

impl Searches {
    /// With every index complete for so many waiting events.
    pub fn bytes(&self, waiting: usize) -> usize {
        let of_search = |search: &Search| search.text.len() + search.candidates.len() * PLACE_BYTES;
        let of_indexes = self.indexes.len() * (waiting + self.stale) * HASHED_PLACE_BYTES;
        of_indexes + self.searches.iter().map(of_search).sum::<usize>()
    }

    pub fn drop_indexes(&mut self) {
        (self.indexes, self.stale) = (Vec::new(), 0);
    }

    /// Adds the indexes that the template could use, for as long as `has_room` allows their bytes.
    pub fn begin(&mut self, template: &Template, waiting: &Waiting, mut has_room: impl FnMut(usize) -> bool) {
        self.searches.retain(|search| template.goes_on || search.text != template.text);
        if waiting.len() == 0 && self.indexes.len() == MAX_INDEXES {
            self.drop_indexes();
        }
        for (path, _) in template.alternatives.iter().flatten().flatten() {
            if self.indexes.len() < MAX_INDEXES && self.index_of(path).is_none() {
                let (projector, missing_from) =
                    (Projector::new(std::slice::from_ref(path), None), Some(Place::before(0)));
                self.indexes.push(FieldIndex { path: path.clone(), projector, places: BTreeSet::new(), missing_from });
                if !has_room(self.bytes(waiting.len())) {
                    self.indexes.pop();
                }
            }
        }
    }

    fn index_of(&self, path: &Path) -> Option<&FieldIndex> {
        self.indexes.iter().find(|index| index.path == *path)
    }

    /// The first waiting event that an index lacks.
    pub fn first_unindexed(&mut self, waiting: &Waiting) -> Option<Place> {
        for index in &mut self.indexes {
            index.missing_from = index.missing_from.and_then(|from| Some(waiting.read_from(from).next()?.0));
        }
        self.indexes.iter().filter_map(|index| index.missing_from).min()
    }

    /// Takes the waiting events in order, from [`Searches::first_unindexed`] on.
    pub fn fill_indexes(&mut self, place: Place, record: &JsonEvent<'_>) {
        for index in self.indexes.iter_mut().filter(|index| index.missing_from.is_some_and(|from| from <= place)) {
            index.add(place, record);
            index.missing_from = Some(place.next());
        }
    }

    /// Up to `count` of the oldest ready events that may fit, or `None` if there are none. If it gives none at all, it
    /// is to be asked again. The indexes are complete.
    pub fn candidates(&mut self, template: &Template, waiting: &Waiting, count: usize) -> Option<Vec<Place>> {
        let known = self.searches.iter().position(|search| search.text == template.text);
        let mut search = known.and_then(|position| self.searches.remove(position)).unwrap_or_else(|| Search {
            text: Arc::clone(&template.text),
            next: waiting.places().next().unwrap_or(Place::before(0)),
            candidates: BTreeSet::new(),
        });
        let lookups = self.lookups_for(template);
        let mut has_more = true;
        for _ in 0..STEPS_AT_ONCE {
            if search.candidates.len() >= count {
                break;
            }
            let found = match &lookups {
                Some(alternatives) => alternatives.iter().filter_map(|all| first_in_all(all, search.next)).min(),
                None => waiting.first_ready_from(search.next),
            };
            let Some(place) = found else {
                has_more = false;
                break;
            };
            search.next = place.next();
            search.candidates.extend(waiting.is_ready(place).then_some(place));
        }
        let places: Vec<Place> = search.candidates.iter().take(count).copied().collect();
        self.searches.truncate(MAX_SEARCHES - 1);
        self.searches.push_front(search);
        (has_more || !places.is_empty()).then_some(places)
    }

    /// `None` unless each alternative has an indexed field.
    fn lookups_for(&self, template: &Template) -> Option<Vec<Vec<(&FieldIndex, u64)>>> {
        let indexed = |tests: &Vec<(Path, u64)>| {
            let lookups: Vec<_> = tests.iter().filter_map(|(path, hash)| Some((self.index_of(path)?, *hash))).collect();
            (!lookups.is_empty()).then_some(lookups)
        };
        template.alternatives.as_ref()?.iter().map(indexed).collect()
    }

    /// The event does not fit the template, and no ready one before it does but a candidate.
    pub fn rule_out(&mut self, template: &Template, place: Place) {
        if let Some(search) = self.searches.front_mut().filter(|search| search.text == template.text) {
            search.candidates.remove(&place);
            search.next = search.next.max(place.next());
        }
    }

    pub fn note_added(&mut self, place: Place, record: &JsonEvent<'_>) {
        for index in self.indexes.iter_mut().filter(|index| index.missing_from.is_none()) {
            index.add(place, record);
        }
    }

    pub fn note_ready(&mut self, place: Place) {
        for search in self.searches.iter_mut().filter(|search| place < search.next) {
            search.candidates.insert(place);
        }
        self.searches.retain(|search| search.candidates.len() <= MAX_CANDIDATES);
    }

    /// `record` is `None` if the event has left the log. So many are still `waiting`.
    pub fn note_removed(&mut self, place: Place, record: Option<&JsonEvent<'_>>, waiting: usize) {
        for search in &mut self.searches {
            search.candidates.remove(&place);
        }
        let Some(record) = record else {
            self.stale += 1;
            if self.stale > waiting {
                self.drop_indexes();
            }
            return;
        };
        for index in &mut self.indexes {
            if let Some(hash) = index.hash_in(record) {
                index.places.remove(&(hash, place));
            }
        }
    }
}

/// The first place from `place` on that every lookup has. Each skips ahead to the others' furthest.
fn first_in_all(lookups: &[(&FieldIndex, u64)], mut place: Place) -> Option<Place> {
    loop {
        let start = place;
        for (index, hash) in lookups {
            place = index.first_from(*hash, place)?;
        }
        if place == start || lookups.len() == 1 {
            return Some(place);
        }
    }
}
