//! Scans each field of an event once for the literals of all conditions, and finds those that have all that they require.

use std::ops::Range;

use aho_corasick::Anchored;
use aho_corasick::automaton::{Automaton, StateID};
use aho_corasick::dfa::DFA;
use aho_corasick::nfa::contiguous::NFA;
use foldhash::HashMap;
use smallvec::SmallVec;

use super::required_literals::{LONG_ENOUGH, Literal, RequiredLiterals};
use crate::compile::expr::escaped_texts;
use crate::compile::expr::wildcard::Case;
use crate::event::{Event, FieldId, Value};

/// A DFA is faster than an NFA, and takes up to a kilobyte for each byte of literal.
const MAX_BYTES_FOR_DFA: usize = if cfg!(test) { 200 } else { 100_000 };
/// Each step of a large automaton waits for memory, so this many stretches of a text are scanned side by side.
const LANES: usize = 4;

/// Literals are numbered across all fields.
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
enum AnyAutomaton {
    Small(DFA),
    Large(NFA),
}

#[derive(Debug)]
struct FieldScanner {
    field: FieldId,
    automaton: AnyAutomaton,
    /// That of the automaton's first pattern.
    first_literal: LiteralId,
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
        let ids: HashMap<&Literal, LiteralId> = literals.iter().copied().zip(0..).collect();
        let mut scanner = LiteralScanner { listings: vec![SmallVec::new(); literals.len()], ..Default::default() };
        for of_field in literals.chunk_by(|one, other| one.field == other.field) {
            scanner.fields.push(FieldScanner::new(of_field, ids[of_field[0]]));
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

    /// Visits each condition once.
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
        let listed = found.list.iter().flat_map(|&literal| &self.listings[literal as usize]);
        let complete = listed.filter(|listing| self.has_other_clauses(listing, &found));
        let mut conditions: SmallVec<[usize; 8]> = complete.map(|listing| listing.condition as usize).collect();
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
    fn new(literals: &[&Literal], first_literal: LiteralId) -> FieldScanner {
        let texts = || literals.iter().map(|literal| literal.text.as_str());
        let automaton = if texts().map(str::len).sum::<usize>() <= MAX_BYTES_FOR_DFA {
            DFA::builder().prefilter(false).build(texts()).map(AnyAutomaton::Small)
        } else {
            NFA::builder().prefilter(false).build(texts()).map(AnyAutomaton::Large)
        };
        let automaton = automaton.expect("rule text is far below its limits");
        FieldScanner { field: literals[0].field, automaton, first_literal }
    }

    #[inline]
    fn scan(&self, text: &str, found: &mut Found) {
        let mut add = |pattern| found.add(self.first_literal + pattern);
        let mut folded = SmallVec::<[u8; 512]>::new();
        if text.is_ascii() {
            folded.extend_from_slice(text.as_bytes());
            folded.make_ascii_lowercase();
        } else {
            folded.extend_from_slice(Case::Ignored.fold(text).as_bytes());
        }
        match &self.automaton {
            AnyAutomaton::Small(automaton) => find_all(automaton, &folded, &mut add),
            AnyAutomaton::Large(automaton) => find_all(automaton, &folded, &mut add),
        }
    }
}

/// Visits the number of each pattern that is in the text, at least once.
#[inline]
fn find_all(automaton: &impl Automaton, text: &[u8], visit: &mut impl FnMut(u32)) {
    let start = automaton.start_state(Anchored::No).expect("it was built for such searches");
    let mut step = |state: &mut StateID, byte: u8| {
        *state = automaton.next_state(Anchored::No, *state, byte);
        if automaton.is_match(*state) {
            (0..automaton.match_len(*state)).for_each(|index| visit(automaton.match_pattern(*state, index).as_u32()));
        }
    };
    // The lanes overlap, so that a pattern is whole in one of them.
    let overlap = automaton.max_pattern_len() - 1;
    if text.len() < 3 * overlap + LANES {
        let mut state = start;
        return text.iter().for_each(|&byte| step(&mut state, byte));
    }
    let stride = (text.len() - overlap).div_ceil(LANES);
    let length = stride + overlap;
    let lanes: [&[u8]; LANES] = std::array::from_fn(|lane| &text[(lane * stride).min(text.len() - length)..][..length]);
    let mut states = [start; LANES];
    for at in 0..length {
        states.iter_mut().zip(lanes).for_each(|(state, lane)| step(state, lane[at]));
    }
}

/// How much listing a condition under the clause is likely to cost: more if it is often found, or shared by many.
pub fn load(clause: &[Literal], uses: &HashMap<Literal, usize>) -> (bool, usize) {
    let is_often_found = clause.iter().any(|literal| literal.text.len() < LONG_ENOUGH);
    (is_often_found, clause.iter().map(|literal| uses.get(literal).copied().unwrap_or(0)).max().unwrap_or(0))
}
