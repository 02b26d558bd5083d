//! Finds the conditions that an event may satisfy without testing them all.
//!
//! A condition is broken into [`Routes`]. Each is a path of equalities and prefixes through a tree of hash tables,
//! and may end in a numeric range. So an event costs a lookup for each field that is tested on the paths that it can
//! follow, however many conditions there are.

mod intervals;
mod routes;
#[cfg(test)]
mod tests;

use std::hash::BuildHasher;

use compact_str::CompactString;
use foldhash::fast::RandomState;
use smallvec::SmallVec;

use self::intervals::Intervals;
pub use self::routes::Routes;
use self::routes::{Route, Step};
use crate::event::{Comparison, Event, FieldId, Value};
use crate::hash_table::Table;
use crate::prefetch::fetch;

#[derive(Debug)]
pub struct PredicateIndex<T> {
    unindexed: Vec<T>,
    root: Branches<T>,
    seed: RandomState,
}

#[derive(Debug)]
struct Branches<T> {
    /// What to look up, and how many children each lookup can find.
    probes: SmallVec<[(Probe, u32); 2]>,
    children: Vec<Child<T>>,
    by_hash: Table,
    ranges: SmallVec<[FieldRanges<T>; 1]>,
}

type FieldRanges<T> = (FieldId, Intervals<(T, bool)>);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Probe {
    Value(FieldId),
    /// The first so many bytes.
    Prefix(FieldId, u32),
}

#[derive(Debug)]
struct Child<T> {
    hash: u32,
    step: Step,
    /// A copy of the text that the step tests for equality, where reading it costs no further trip to memory.
    text: Option<CompactString>,
    /// Those whose routes end here, each with whether its route is exact.
    items: SmallVec<[(T, bool); 2]>,
    deeper: Option<Box<Branches<T>>>,
}

impl<T> Default for PredicateIndex<T> {
    fn default() -> Self {
        PredicateIndex { unindexed: Vec::new(), root: Branches::default(), seed: RandomState::default() }
    }
}

impl<T> Default for Branches<T> {
    fn default() -> Self {
        Branches { probes: SmallVec::new(), children: Vec::new(), by_hash: Table::default(), ranges: SmallVec::new() }
    }
}

impl<T: Copy + Ord> PredicateIndex<T> {
    pub fn insert(&mut self, routes: &Routes, item: T) {
        for route in routes.iter() {
            if !route.is_empty() {
                self.root.insert(&route.steps, route, item, &self.seed);
            } else if self.unindexed.last() != Some(&item) {
                self.unindexed.push(item);
            }
        }
    }

    /// Undoes the one `insert` of `item`, which had these routes.
    pub fn remove(&mut self, routes: &Routes, item: T) {
        for route in routes.iter() {
            if !route.is_empty() {
                self.root.remove(&route.steps, route, item, &self.seed);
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
        self.root.is_empty().then_some(&self.unindexed)
    }

    /// Visits at least the items whose conditions hold, some perhaps twice. With each comes whether its condition is
    /// certain to hold.
    #[inline]
    pub fn candidates(&self, event: &Event<'_>, visit: &mut impl FnMut(T, bool)) {
        self.unindexed.iter().for_each(|item| visit(*item, false));
        if !self.root.is_empty() {
            self.root.search(event, &self.seed, visit);
        }
    }
}

/// The first lookup for an event in three parts, so that a large index can be fetched ahead of its use.
impl<T: Copy> PredicateIndex<T> {
    /// Gives the hash to pass on, unless the index has fewer than `many` values to look among.
    #[inline]
    pub fn fetch_slot(&self, event: &Event<'_>, many: usize) -> Option<u32> {
        let (Probe::Value(field), _) = *self.root.probes.first().filter(|_| self.root.children.len() >= many)? else {
            return None;
        };
        Some(salted(event.field(field).equality_hash(&self.seed)?, field))
            .inspect(|&hash| self.root.by_hash.fetch_slot(hash))
    }

    #[inline]
    pub fn fetch_child(&self, hash: u32) -> Option<u32> {
        self.root.by_hash.find(hash, |_| true).inspect(|&id| fetch(&self.root.children[id as usize]))
    }

    #[inline]
    pub fn first_item(&self, child: u32) -> Option<T> {
        Some(self.root.children[child as usize].items.first()?.0)
    }
}

impl Step {
    fn probe(&self) -> Probe {
        match self {
            Step::Equal(field, _) => Probe::Value(*field),
            Step::Prefix(field, prefix) => Probe::Prefix(*field, prefix.len() as u32),
        }
    }

    fn hash(&self, seed: &RandomState) -> u32 {
        match self {
            Step::Equal(field, value) => salted(value.equality_hash(seed).unwrap_or_default(), *field),
            Step::Prefix(field, prefix) => salted(seed.hash_one(prefix.as_bytes()), *field),
        }
    }
}

#[inline]
fn salted(hash: u64, field: FieldId) -> u32 {
    (hash as u32).wrapping_add(field.0)
}

impl<T: Copy + Ord> Branches<T> {
    #[inline]
    fn is_empty(&self) -> bool {
        self.probes.is_empty() && self.ranges.is_empty()
    }

    fn child(&self, step: &Step, hash: u32) -> Option<u32> {
        self.by_hash.find(hash, |id| self.children[id as usize].step == *step)
    }

    /// `steps` is what is left of the route's.
    fn insert(&mut self, steps: &[Step], route: &Route, item: T, seed: &RandomState) {
        let Some((step, rest)) = steps.split_first() else {
            let range = route.range.expect("a route that has no steps left ends in a range");
            let at = self.ranges.iter().position(|(field, _)| *field == range.field).unwrap_or_else(|| {
                self.ranges.push((range.field, Intervals::default()));
                self.ranges.len() - 1
            });
            return self.ranges[at].1.insert(range.low, range.high, (item, route.is_exact));
        };
        let hash = step.hash(seed);
        let id = self.child(step, hash).unwrap_or_else(|| {
            match self.probes.iter_mut().find(|(probe, _)| *probe == step.probe()) {
                Some((_, count)) => *count += 1,
                None => self.probes.push((step.probe(), 1)),
            }
            let text = if let Step::Equal(_, Value::Text(text)) = step { Some(text[..].into()) } else { None };
            self.children.push(Child { hash, step: step.clone(), text, items: SmallVec::new(), deeper: None });
            self.by_hash.insert(hash, self.children.len() as u32 - 1);
            self.children.len() as u32 - 1
        });
        let child = &mut self.children[id as usize];
        if rest.is_empty() && route.range.is_none() {
            child.items.push((item, route.is_exact));
        } else {
            child.deeper.get_or_insert_default().insert(rest, route, item, seed);
        }
    }

    fn remove(&mut self, steps: &[Step], route: &Route, item: T, seed: &RandomState) {
        let Some((step, rest)) = steps.split_first() else {
            let range = route.range.expect("a route that has no steps left ends in a range");
            return self.ranges.retain(|(field, intervals)| {
                if *field == range.field {
                    intervals.remove(range.low, range.high, (item, route.is_exact));
                }
                !intervals.is_empty()
            });
        };
        let Some(id) = self.child(step, step.hash(seed)) else { return };
        let child = &mut self.children[id as usize];
        if rest.is_empty() && route.range.is_none() {
            child.items.retain(|(other, _)| *other != item);
        } else if let Some(deeper) = &mut child.deeper {
            deeper.remove(rest, route, item, seed);
        }
        child.deeper.take_if(|deeper| deeper.is_empty());
        if child.items.is_empty() && child.deeper.is_none() {
            self.by_hash.remove(self.children.swap_remove(id as usize).hash, id);
            if let Some(moved) = self.children.get(id as usize) {
                self.by_hash.remove(moved.hash, self.children.len() as u32);
                self.by_hash.insert(moved.hash, id);
            }
            self.probes.retain(|(probe, count)| {
                *count -= u32::from(*probe == step.probe());
                *count > 0
            });
        }
    }

    fn search(&self, event: &Event<'_>, seed: &RandomState, visit: &mut impl FnMut(T, bool)) {
        for &(probe, _) in &self.probes {
            match probe {
                Probe::Value(field) => {
                    let value = event.field(field);
                    let Some(hash) = value.equality_hash(seed) else { continue };
                    // `1`, `1.0` and `"1"` are apart in the table, and a value may equal several of them.
                    self.by_hash.find(salted(hash, field), |id| {
                        let child = &self.children[id as usize];
                        if let Step::Equal(own, constant) = &child.step
                            && *own == field
                            && match (&value, &child.text) {
                                (Value::Text(text), Some(wanted)) => **text == **wanted,
                                _ => value.compare(Comparison::Equal, constant),
                            }
                        {
                            child.enter(event, seed, visit);
                        }
                        false
                    });
                }
                Probe::Prefix(field, length) => {
                    let value = event.field(field);
                    let text = value.text();
                    let Some(start) = text.as_ref().and_then(|text| text.get(..length as usize)) else { continue };
                    let fits = |id: u32| matches!(&self.children[id as usize].step, Step::Prefix(own, prefix) if *own == field && **prefix == *start);
                    if let Some(id) = self.by_hash.find(salted(seed.hash_one(start.as_bytes()), field), fits) {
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
    #[inline]
    fn enter(&self, event: &Event<'_>, seed: &RandomState, visit: &mut impl FnMut(T, bool)) {
        self.items.iter().for_each(|&(item, is_exact)| visit(item, is_exact));
        if let Some(deeper) = &self.deeper {
            deeper.search(event, seed, visit);
        }
    }
}
