//! Scans each field of an event once for the literals of all conditions, and finds those that have all that they require.

use std::ops::Range;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::grams::{Gram, GramSet, PADDING};
use super::required_literals::{LONG_ENOUGH, Literal, RequiredLiterals};
use crate::compile::expr::escaped_texts;
use crate::compile::expr::wildcard::Case;
use crate::event::{Event, FieldId, Value};

/// A literal is known by its gram, which others may share. Grams are numbered across all fields.
type LiteralId = u32;

/// The literals that one event has.
struct Found {
    bits: SmallVec<[u64; 256]>,
    list: SmallVec<[LiteralId; 32]>,
}

impl Found {
    #[inline]
    fn has(&self, literal: LiteralId) -> bool {
        self.bits[literal as usize / 64] >> (literal % 64) & 1 == 1
    }

    #[inline]
    fn add(&mut self, literal: LiteralId) {
        if !self.has(literal) {
            self.bits[literal as usize / 64] |= 1 << (literal % 64);
            self.list.push(literal);
        }
    }
}

#[derive(Debug)]
struct FieldScanner {
    field: FieldId,
    grams: GramSet,
}

/// A condition, as it is listed under each literal of its most telling clause.
#[derive(Clone, Debug)]
struct Listing {
    /// Its place in the list that the scanner was made from.
    condition: u32,
    /// Where its other clauses are.
    other_clauses: Range<u32>,
}

#[derive(Debug, Default)]
pub struct LiteralScanner {
    fields: Vec<FieldScanner>,
    /// By literal.
    listings: Vec<SmallVec<[Listing; 2]>>,
    /// Each is its length, and then its literals.
    clauses: Vec<u32>,
}

impl LiteralScanner {
    /// `uses` says how many conditions have each literal, and lists them all.
    pub fn new<'r>(
        required: impl Iterator<Item = &'r RequiredLiterals>,
        uses: &HashMap<Literal, usize>,
    ) -> LiteralScanner {
        let mut literals: Vec<&Literal> = uses.keys().collect();
        literals.sort_unstable();
        let mut scanner = LiteralScanner::default();
        let mut ids: HashMap<&Literal, LiteralId> = HashMap::default();
        for of_field in literals.chunk_by(|one, other| one.field == other.field) {
            let texts: Vec<&str> = of_field.iter().map(|literal| literal.text.as_str()).collect();
            let mut grams = HashMap::default();
            for (&literal, gram) in of_field.iter().zip(Gram::rarest_of_each(&texts)) {
                let next_id = (scanner.listings.len() + grams.len()) as LiteralId;
                ids.insert(literal, *grams.entry(gram).or_insert(next_id));
            }
            scanner.listings.resize(scanner.listings.len() + grams.len(), SmallVec::new());
            scanner.fields.push(FieldScanner { field: of_field[0].field, grams: GramSet::new(&grams) });
        }
        for (condition, required) in (0..).zip(required) {
            let mut clauses: Vec<&Vec<Literal>> = required.clauses.iter().collect();
            clauses.sort_by_key(|clause| (load(clause, uses), clause.len()));
            let start = scanner.clauses.len() as u32;
            for clause in &clauses[1..] {
                scanner.clauses.push(clause.len() as u32);
                scanner.clauses.extend(clause.iter().map(|literal| ids[literal]));
            }
            let listing = Listing { condition, other_clauses: start..scanner.clauses.len() as u32 };
            clauses[0].iter().for_each(|literal| scanner.listings[ids[literal] as usize].push(listing.clone()));
        }
        scanner
    }

    /// Visits each condition once. One whose gram is there without the rest of its literal is visited too.
    pub fn search(&self, event: &Event<'_>, visit: impl FnMut(usize)) {
        let mut found = Found { bits: SmallVec::from_elem(0, self.listings.len().div_ceil(64)), list: SmallVec::new() };
        for scanner in &self.fields {
            match event.field(scanner.field) {
                // A test may look at any value inside it.
                Value::Json(json) => {
                    scanner.scan(&json, &mut found);
                    escaped_texts(&json).for_each(|text| scanner.scan(&text.text().unwrap_or_default(), &mut found));
                }
                value => scanner.scan(&value.text().unwrap_or_default(), &mut found),
            }
        }
        let mut conditions = SmallVec::<[usize; 8]>::new();
        for &literal in &found.list {
            for listing in &self.listings[literal as usize] {
                if self.has_other_clauses(listing, &found) {
                    conditions.push(listing.condition as usize);
                }
            }
        }
        conditions.sort_unstable();
        conditions.dedup();
        conditions.into_iter().for_each(visit);
    }

    #[inline]
    fn has_other_clauses(&self, listing: &Listing, found: &Found) -> bool {
        let mut rest = &self.clauses[listing.other_clauses.start as usize..listing.other_clauses.end as usize];
        while let [length, after @ ..] = rest {
            let clause;
            (clause, rest) = after.split_at(*length as usize);
            if !clause.iter().any(|&literal| found.has(literal)) {
                return false;
            }
        }
        true
    }
}

impl FieldScanner {
    #[inline]
    fn scan(&self, text: &str, found: &mut Found) {
        let mut folded = SmallVec::<[u8; 512]>::new();
        if text.is_ascii() {
            folded.extend_from_slice(text.as_bytes());
            folded.make_ascii_lowercase();
        } else {
            folded.extend_from_slice(Case::Ignored.fold(text).as_bytes());
        }
        folded.extend_from_slice(&PADDING);
        self.grams.find_all(&folded, |literal| found.add(literal));
    }
}

/// How much listing a condition under the clause is likely to cost: more if it is often found, or shared by many.
pub fn load(clause: &[Literal], uses: &HashMap<Literal, usize>) -> (bool, usize) {
    let is_often_found = clause.iter().any(|literal| literal.text.len() < LONG_ENOUGH);
    (is_often_found, clause.iter().map(|literal| uses.get(literal).copied().unwrap_or(0)).max().unwrap_or(0))
}
