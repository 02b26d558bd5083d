//! Finds the conditions that an event may satisfy without testing them all.
//!
//! A condition is broken into [`Routes`]. Each is a path of equalities and prefixes through a tree of hash tables,
//! and may end in a numeric range. So an event costs a lookup for each field that is tested on the paths that it can
//! follow, however many conditions there are.
//!
//! A condition that tests for text is filed by the literals that it requires instead, if fewer others share those.

mod grams;
mod intervals;
mod literal_index;
mod literal_scanner;
mod regex_literals;
mod required_literals;
mod routes;
#[cfg(test)]
mod tests;

use std::hash::BuildHasher;

use compact_str::CompactString;
use foldhash::fast::RandomState;
use smallvec::SmallVec;

use self::intervals::Intervals;
use self::literal_index::LiteralIndex;
pub use self::routes::Routes;
use self::routes::{KeyTest, Route};
#[cfg(feature = "server")]
pub use self::routes::{may_be_time, mirrored};
use crate::event::{Comparison, Event, FieldId, Value};
use crate::hash_table::HashTable;
use crate::prefetch::fetch;

#[derive(Debug)]
pub struct PredicateIndex<T> {
    unindexed: Vec<T>,
    root: Node<T>,
    by_literals: LiteralIndex<T>,
    seed: RandomState,
}

#[derive(Debug)]
struct Node<T> {
    /// What to look up, and how many children each lookup can find.
    lookups: SmallVec<[(Lookup, u32); 2]>,
    children: Vec<Child<T>>,
    by_hash: HashTable,
    ranges: SmallVec<[FieldRanges<T>; 1]>,
}

/// The ranges of one field. With each item is whether its route is exact.
type FieldRanges<T> = (FieldId, Intervals<(T, bool)>);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Lookup {
    Value(FieldId),
    /// The first so many bytes.
    Prefix(FieldId, u32),
}

#[derive(Debug)]
struct Child<T> {
    hash: u32,
    test: KeyTest,
    /// A copy of the text that must be equal. A short one is stored inline, which saves a cache miss.
    text: Option<CompactString>,
    /// Those whose routes end here, each with whether its route is exact.
    items: SmallVec<[(T, bool); 2]>,
    deeper: Option<Box<Node<T>>>,
}

impl<T> Default for PredicateIndex<T> {
    fn default() -> Self {
        let (root, by_literals, seed) = Default::default();
        PredicateIndex { unindexed: Vec::new(), root, by_literals, seed }
    }
}

impl<T> Default for Node<T> {
    fn default() -> Self {
        Node { lookups: SmallVec::new(), children: Vec::new(), by_hash: HashTable::default(), ranges: SmallVec::new() }
    }
}

impl<T: Copy + Ord> PredicateIndex<T> {
    pub fn insert(&mut self, routes: &Routes, item: T) {
        if self.by_literals.load(&routes.literals).is_some_and(|load| load < self.load_of(routes)) {
            return self.by_literals.insert(&routes.literals, item);
        }
        for route in routes.iter() {
            if !route.is_empty() {
                self.root.insert(&route.tests, route, item, &self.seed);
            } else if self.unindexed.last() != Some(&item) {
                self.unindexed.push(item);
            }
        }
    }

    /// As [`LiteralIndex::load`]. A range is likely to be found often.
    fn load_of(&self, routes: &Routes) -> (bool, usize) {
        let of_route = |route: &Route| match route.tests.is_empty() {
            true if route.range.is_none() => (true, usize::MAX),
            is_only_range => (false, self.root.load(&route.tests, &self.seed) + usize::from(is_only_range)),
        };
        routes.iter().map(of_route).max().unwrap_or_default()
    }

    /// Call it after insertions, before looking for the candidates of so many events.
    pub fn prepare(&mut self, events: usize) {
        self.by_literals.prepare(events);
    }

    /// Whether finding an event's candidates takes a scan of its text.
    #[inline]
    pub fn scans_text(&self) -> bool {
        !self.by_literals.is_empty()
    }

    /// Undoes the one `insert` of `item`, which had these routes.
    pub fn remove(&mut self, routes: &Routes, item: T) {
        if self.by_literals.remove(item) {
            return;
        }
        for route in routes.iter() {
            if !route.is_empty() {
                self.root.remove(&route.tests, route, item, &self.seed);
            } else {
                self.unindexed.retain(|other| *other != item);
            }
        }
    }

    /// The items that have no test, in order of insertion.
    #[inline]
    pub fn unindexed(&self) -> &[T] {
        &self.unindexed
    }

    /// Every item, in order of insertion, if none is indexed.
    #[inline]
    pub fn without_tests(&self) -> Option<&[T]> {
        if self.root.is_empty() && !self.scans_text() { Some(&self.unindexed) } else { None }
    }

    /// Visits at least the items whose conditions hold, some perhaps twice. With each comes whether its condition is
    /// certain to hold.
    #[inline]
    pub fn candidates(&self, event: &Event<'_>, visit: &mut impl FnMut(T, bool)) {
        for &item in &self.unindexed {
            visit(item, false);
        }
        if !self.root.is_empty() {
            self.root.search(event, &self.seed, visit);
        }
        if self.scans_text() {
            self.by_literals.search(event, &mut |item| visit(item, false));
        }
    }
}

/// An event's first lookup, in three stages. Each prefetches what the next one reads, to hide cache misses.
impl<T: Copy> PredicateIndex<T> {
    /// Gives the hash for the next stage. `None` if the index has fewer than `many` values, and so is likely cached.
    #[inline]
    pub fn fetch_slot(&self, event: &Event<'_>, many: usize) -> Option<u32> {
        if self.root.children.len() < many {
            return None;
        }
        let (Lookup::Value(field), _) = *self.root.lookups.first()? else { return None };
        let hash = hash_with_field(event.field(field).equality_hash(&self.seed)?, field);
        self.root.by_hash.fetch_slot(hash);
        Some(hash)
    }

    #[inline]
    pub fn fetch_child(&self, hash: u32) -> Option<u32> {
        let id = self.root.by_hash.find(hash, |_| true)?;
        fetch(&self.root.children[id as usize]);
        Some(id)
    }

    #[inline]
    pub fn first_item(&self, child: u32) -> Option<T> {
        let &(item, _) = self.root.children[child as usize].items.first()?;
        Some(item)
    }
}

impl KeyTest {
    fn lookup(&self) -> Lookup {
        match self {
            KeyTest::Equal(field, _) => Lookup::Value(*field),
            KeyTest::Prefix(field, prefix) => Lookup::Prefix(*field, prefix.len() as u32),
        }
    }

    fn hash(&self, seed: &RandomState) -> u32 {
        match self {
            KeyTest::Equal(field, value) => hash_with_field(value.equality_hash(seed).unwrap_or_default(), *field),
            KeyTest::Prefix(field, prefix) => hash_with_field(seed.hash_one(prefix.as_bytes()), *field),
        }
    }
}

#[inline]
fn hash_with_field(hash: u64, field: FieldId) -> u32 {
    (hash as u32).wrapping_add(field.0)
}

impl<T: Copy + Ord> Node<T> {
    #[inline]
    fn is_empty(&self) -> bool {
        self.lookups.is_empty() && self.ranges.is_empty()
    }

    fn child(&self, test: &KeyTest, hash: u32) -> Option<u32> {
        self.by_hash.find(hash, |id| self.children[id as usize].test == *test)
    }

    /// How many items are where these tests lead.
    fn load(&self, tests: &[KeyTest], seed: &RandomState) -> usize {
        let Some((test, rest)) = tests.split_first() else {
            return self.ranges.iter().map(|(_, intervals)| intervals.len()).sum();
        };
        let Some(child) = self.child(test, test.hash(seed)).map(|id| &self.children[id as usize]) else { return 0 };
        let own = if rest.is_empty() { child.items.len() } else { 0 };
        own + child.deeper.as_ref().map_or(0, |deeper| deeper.load(rest, seed))
    }

    fn add_child(&mut self, test: &KeyTest, hash: u32) -> u32 {
        match self.lookups.iter_mut().find(|(lookup, _)| *lookup == test.lookup()) {
            Some((_, count)) => *count += 1,
            None => self.lookups.push((test.lookup(), 1)),
        }
        let id = self.children.len() as u32;
        let text = if let KeyTest::Equal(_, Value::Text(text)) = test { Some(text[..].into()) } else { None };
        self.children.push(Child { hash, test: test.clone(), text, items: SmallVec::new(), deeper: None });
        self.by_hash.insert(hash, id);
        id
    }

    /// The last child takes its id.
    fn remove_child(&mut self, id: u32) {
        let removed = self.children.swap_remove(id as usize);
        self.by_hash.remove(removed.hash, id);
        if let Some(moved) = self.children.get(id as usize) {
            self.by_hash.remove(moved.hash, self.children.len() as u32);
            self.by_hash.insert(moved.hash, id);
        }
        self.lookups.retain(|(lookup, count)| {
            if *lookup == removed.test.lookup() {
                *count -= 1;
            }
            *count > 0
        });
    }

    /// `tests` are those of the route that the nodes above have not used.
    fn insert(&mut self, tests: &[KeyTest], route: &Route, item: T, seed: &RandomState) {
        let Some((test, rest)) = tests.split_first() else {
            let range = route.range.expect("a route that has no tests left ends in a range");
            let at = self.ranges.iter().position(|(field, _)| *field == range.field).unwrap_or_else(|| {
                self.ranges.push((range.field, Intervals::default()));
                self.ranges.len() - 1
            });
            let (_, intervals) = &mut self.ranges[at];
            intervals.insert(range.low, range.high, (item, route.is_exact));
            return;
        };
        let hash = test.hash(seed);
        let id = match self.child(test, hash) {
            Some(id) => id,
            None => self.add_child(test, hash),
        };
        let child = &mut self.children[id as usize];
        if rest.is_empty() && route.range.is_none() {
            child.items.push((item, route.is_exact));
        } else {
            child.deeper.get_or_insert_default().insert(rest, route, item, seed);
        }
    }

    fn remove(&mut self, tests: &[KeyTest], route: &Route, item: T, seed: &RandomState) {
        let Some((test, rest)) = tests.split_first() else {
            let range = route.range.expect("a route that has no tests left ends in a range");
            self.ranges.retain(|(field, intervals)| {
                if *field == range.field {
                    intervals.remove(range.low, range.high, (item, route.is_exact));
                }
                !intervals.is_empty()
            });
            return;
        };
        let Some(id) = self.child(test, test.hash(seed)) else { return };
        let child = &mut self.children[id as usize];
        if rest.is_empty() && route.range.is_none() {
            child.items.retain(|(other, _)| *other != item);
        } else if let Some(deeper) = &mut child.deeper {
            deeper.remove(rest, route, item, seed);
        }
        child.deeper.take_if(|deeper| deeper.is_empty());
        if child.items.is_empty() && child.deeper.is_none() {
            self.remove_child(id);
        }
    }

    fn search(&self, event: &Event<'_>, seed: &RandomState, visit: &mut impl FnMut(T, bool)) {
        for &(lookup, _) in &self.lookups {
            match lookup {
                Lookup::Value(field) => {
                    let value = event.field(field);
                    let Some(hash) = value.equality_hash(seed) else { continue };
                    // `1`, `1.0` and `"1"` are separate children, and a value may equal several of them. So the closure
                    // always says `false`, which makes `find` visit every child with the hash.
                    self.by_hash.find(hash_with_field(hash, field), |id| {
                        let child = &self.children[id as usize];
                        if child.has_value(field, &value) {
                            child.enter(event, seed, visit);
                        }
                        false
                    });
                }
                Lookup::Prefix(field, length) => {
                    let value = event.field(field);
                    let text = value.text();
                    let Some(start) = text.as_ref().and_then(|text| text.get(..length as usize)) else { continue };
                    let fits = |id: u32| self.children[id as usize].has_prefix(field, start);
                    if let Some(id) = self.by_hash.find(hash_with_field(seed.hash_one(start.as_bytes()), field), fits) {
                        self.children[id as usize].enter(event, seed, visit);
                    }
                }
            }
        }
        for (field, intervals) in &self.ranges {
            if let Some(number) = event.field(*field).number() {
                intervals.stab(number.to_f64(), |(item, is_exact), is_inside| visit(item, is_exact && is_inside));
            }
        }
    }
}

impl<T: Copy + Ord> Child<T> {
    #[inline(always)]
    fn has_value(&self, field: FieldId, value: &Value<'_>) -> bool {
        let KeyTest::Equal(own_field, constant) = &self.test else { return false };
        if *own_field != field {
            return false;
        }
        match (value, &self.text) {
            (Value::Text(text), Some(wanted)) => **text == **wanted,
            _ => value.compare(Comparison::Equal, constant),
        }
    }

    #[inline]
    fn has_prefix(&self, field: FieldId, start: &str) -> bool {
        matches!(&self.test, KeyTest::Prefix(own_field, prefix) if *own_field == field && **prefix == *start)
    }

    #[inline]
    fn enter(&self, event: &Event<'_>, seed: &RandomState, visit: &mut impl FnMut(T, bool)) {
        for &(item, is_exact) in &self.items {
            visit(item, is_exact);
        }
        if let Some(deeper) = &self.deeper {
            deeper.search(event, seed, visit);
        }
    }
}
