//! A changing set of conditions that are found by their required literals.
//!
//! A scanner cannot be added to. So new conditions are candidates for every event, until testing them has cost about as
//! much as making a new scanner does.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::literal_scanner::{self, LiteralScanner};
use super::required_literals::{Literal, RequiredLiterals};
use crate::event::Event;

/// Adding a literal to a scanner costs about as much as testing this many conditions.
const TESTS_PER_LITERAL: usize = 16;

#[derive(Debug)]
pub struct LiteralIndex<T> {
    /// `None` once it has been removed. The scanner knows the first `scanned`.
    entries: Vec<Option<(T, RequiredLiterals)>>,
    scanned: usize,
    scanner: LiteralScanner,
    /// Where each item is among the entries.
    places: BTreeMap<T, usize>,
    /// How many of them have each literal.
    uses: HashMap<Literal, usize>,
    /// The tests of new conditions since the scanner was made.
    tests: usize,
}

impl<T> Default for LiteralIndex<T> {
    fn default() -> Self {
        let (scanner, places, uses) = Default::default();
        LiteralIndex { entries: Vec::new(), scanned: 0, scanner, places, uses, tests: 0 }
    }
}

impl<T: Copy + Ord> LiteralIndex<T> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    /// How many conditions would be looked at together with this one. `None` if it requires nothing.
    pub fn load(&self, required: &RequiredLiterals) -> Option<(bool, usize)> {
        required.clauses.iter().map(|clause| literal_scanner::load(clause, &self.uses)).min()
    }

    pub fn insert(&mut self, required: &RequiredLiterals, item: T) {
        for literal in required.literals() {
            *self.uses.entry(literal.clone()).or_default() += 1;
        }
        self.places.insert(item, self.entries.len());
        self.entries.push(Some((item, required.clone())));
    }

    /// Says whether it had the item.
    pub fn remove(&mut self, item: T) -> bool {
        let Some((_, required)) = self.places.remove(&item).and_then(|place| self.entries[place].take()) else {
            return false;
        };
        for literal in required.literals() {
            match self.uses.get_mut(literal) {
                Some(count @ 2..) => *count -= 1,
                _ => _ = self.uses.remove(literal),
            }
        }
        if self.entries.len() > 2 * self.places.len() {
            self.make_scanner();
        }
        true
    }

    /// Call it before searching for so many events.
    pub fn prepare(&mut self, events: usize) {
        self.tests = self.tests.saturating_add(events.saturating_mul(self.entries.len() - self.scanned));
        if self.tests > TESTS_PER_LITERAL * self.uses.len() {
            self.make_scanner();
        }
    }

    fn make_scanner(&mut self) {
        self.entries.retain(Option::is_some);
        self.places = self.entries.iter().flatten().map(|(item, _)| *item).zip(0..).collect();
        self.scanner = LiteralScanner::new(self.entries.iter().flatten().map(|(_, required)| required), &self.uses);
        self.scanned = self.entries.len();
        self.tests = 0;
    }

    /// Visits at least the items whose conditions hold.
    #[inline(never)]
    pub fn search(&self, event: &Event<'_>, visit: &mut impl FnMut(T)) {
        self.scanner.search(event, |place| self.entries[place].iter().for_each(|(item, _)| visit(*item)));
        self.entries[self.scanned..].iter().flatten().for_each(|(item, _)| visit(*item));
    }
}
