//! Finds the rules that an event could move, by its type and through the predicate index.

use std::sync::Arc;

use foldhash::HashMap;

use super::automaton::Automaton;
use super::fingerprint::{key_fingerprint, results_fingerprint};
use super::ids::{AtomId, LabelId, RuleId};
use super::index::{PredicateIndex, Routes};
use super::rule::{Atom, Report, Rule, Select, Suppress};
use super::rule_program::RuleProgram;
use crate::event::{Event, Nanos, Schema, TypeId};
use crate::optimisations::{Optimisation, Optimisations};

/// Up to this many atoms of one type test their own ranges and texts faster than an index would.
const FEW_ATOMS: usize = 4;

/// A rule that an event could move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Candidate {
    pub rule: RuleId,
    /// A bit for each of its first 32 atoms, set if the index has shown that the atom's condition holds.
    pub proven_atoms: u32,
    /// The rule whose compiled form is to be run. Rules share one if they differ only in conditions that the index
    /// decides. One rule for each user, host or symbol then costs little more than one rule with a key.
    pub representative: RuleId,
}

impl From<RuleId> for Candidate {
    fn from(rule: RuleId) -> Candidate {
        Candidate { rule, proven_atoms: 0, representative: rule }
    }
}

#[derive(Debug)]
pub struct Dispatch {
    by_type: Vec<PredicateIndex<Candidate>>,
    /// The rules that see input events of every type, through `any` or `select strict`.
    every_input: PredicateIndex<Candidate>,
    /// One for each type.
    shortcuts: Vec<Shortcut>,
    /// For each rule, [`Candidate::representative`].
    pub representative: Vec<RuleId>,
}

/// The fixed list of rules, if there is one, that all the input events of a type go to.
#[derive(Clone, Copy, Debug)]
enum Shortcut {
    ByType,
    EveryInput,
    None,
}

impl Dispatch {
    /// It finds only the rules that `is_reached` chooses.
    pub fn new(
        rules: &[Rule],
        rule_programs: &[RuleProgram],
        schema: &Schema,
        optimisations: Optimisations,
        is_reached: impl Fn(RuleId) -> bool,
    ) -> Dispatch {
        let mut atoms_per_type = vec![0; schema.type_count()];
        for atom in rules.iter().flat_map(|rule| &rule.atoms) {
            atoms_per_type[atom.kind.unwrap_or(TypeId::OTHER).index()] += 1;
        }
        let mut dispatch = Dispatch {
            by_type: (0..schema.type_count()).map(|_| PredicateIndex::default()).collect(),
            every_input: PredicateIndex::default(),
            shortcuts: Vec::new(),
            representative: Vec::with_capacity(rules.len()),
        };
        let mut representatives = HashMap::default();
        for ((id, rule), rule_program) in RuleId::all().zip(rules).zip(rule_programs) {
            if !is_reached(id) {
                dispatch.representative.push(id);
                continue;
            }
            let is_strict = rule.select == Select::Strict;
            if is_strict {
                dispatch.every_input.insert(&Routes::open(), id.into());
            }
            let is_indexed = !is_strict && optimisations.has(Optimisation::RuleIndex);
            let routes_of = |atom| if is_indexed { useful_routes(atom, &atoms_per_type) } else { None };
            let routes: Vec<Option<Routes>> = rule.atoms.iter().map(routes_of).collect();
            let has_one_version = rule.is_current() && rule.other_versions.is_empty();
            let representative =
                if has_one_version && !rule.is_table() && is_indexed && index_decides_all_conditions(rule, &routes) {
                    *representatives.entry(SharingKey::of(rule, rule_program, schema)).or_insert(id)
                } else {
                    id
                };
            dispatch.representative.push(representative);
            for ((number, atom), routes) in (0..).zip(&rule.atoms).zip(routes) {
                let index = match atom.kind {
                    Some(kind) => &mut dispatch.by_type[kind.index()],
                    None => &mut dispatch.every_input,
                };
                let proven_atoms = u32::from(routes.is_some()).unbounded_shl(number);
                index
                    .insert(&routes.unwrap_or_else(Routes::open), Candidate { rule: id, proven_atoms, representative });
            }
        }
        dispatch.every_input.prepare(usize::MAX);
        for index in &mut dispatch.by_type {
            index.prepare(usize::MAX);
            dispatch.shortcuts.push(match (index.without_tests(), dispatch.every_input.without_tests()) {
                (Some(_), Some([])) => Shortcut::ByType,
                (Some([]), Some(_)) => Shortcut::EveryInput,
                _ => Shortcut::None,
            });
        }
        dispatch
    }

    #[inline]
    pub fn index(&self, kind: TypeId) -> &PredicateIndex<Candidate> {
        &self.by_type[kind.index()]
    }

    /// Whether finding the rules for an input event of the type takes a scan of its text.
    #[inline]
    pub fn scans_text(&self, kind: TypeId) -> bool {
        self.index(kind).scans_text() || self.every_input.scans_text()
    }

    /// Whether any rule names the type.
    pub fn is_read(&self, kind: TypeId) -> bool {
        self.by_type[kind.index()].without_tests().is_none_or(|rules| !rules.is_empty())
    }

    /// The rules that the event could move, in running order. `buffer` holds them if they have to be searched for.
    #[inline]
    pub fn rules<'a>(&'a self, event: &Event<'_>, buffer: &'a mut Vec<Candidate>) -> &'a [Candidate] {
        match self.shortcuts[event.header.kind.index()] {
            Shortcut::ByType => self.by_type[event.header.kind.index()].unindexed(),
            Shortcut::EveryInput if !event.header.derived => self.every_input.unindexed(),
            _ => self.search(event, buffer),
        }
    }

    fn search<'a>(&self, event: &Event<'_>, found: &'a mut Vec<Candidate>) -> &'a [Candidate] {
        found.clear();
        let mut add = |candidate: Candidate, is_certain: bool| {
            let proven_atoms = if is_certain { candidate.proven_atoms } else { 0 };
            found.push(Candidate { proven_atoms, ..candidate });
        };
        self.by_type[event.header.kind.index()].candidates(event, &mut add);
        if !event.header.derived {
            self.every_input.candidates(event, &mut add);
        }
        if found.len() > 1 {
            found.sort_unstable();
            found.dedup_by(|later, kept| {
                let is_same_rule = later.rule == kept.rule;
                if is_same_rule {
                    kept.proven_atoms |= later.proven_atoms;
                }
                is_same_rule
            });
        }
        found
    }
}

/// The routes of the atom's condition, if indexing them is faster than testing it.
fn useful_routes(atom: &Atom, atoms_per_type: &[usize]) -> Option<Routes> {
    let routes = Routes::of(atom.condition.as_ref()?, atom.label);
    let has_many_atoms = atoms_per_type[atom.kind.unwrap_or(TypeId::OTHER).index()] > FEW_ATOMS;
    if has_many_atoms {
        Some(routes).filter(Routes::are_of_use)
    } else {
        Some(routes.without_literals()).filter(Routes::require_equality)
    }
}

/// Whether [`Candidate::proven_atoms`] always says which of the rule's atoms fit. `routes` has an entry for each atom.
fn index_decides_all_conditions(rule: &Rule, routes: &[Option<Routes>]) -> bool {
    let is_decided = |(atom, routes): (&Atom, &Option<Routes>)| match routes {
        Some(routes) => routes.are_conclusive(),
        None => atom.condition.is_none(),
    };
    rule.atoms.len() <= u32::BITS as usize && rule.atoms.iter().zip(routes).all(is_decided)
}

/// Equal for rules that differ only in their names and in their atoms' conditions.
#[derive(PartialEq, Eq, Hash)]
struct SharingKey {
    automaton: *const Automaton,
    key: String,
    atoms: Vec<AtomKey>,
    look_behinds: Vec<(AtomId, Option<Nanos>)>,
    select: Select,
    report: Report,
    suppress: Option<Suppress>,
    results: String,
}

#[derive(PartialEq, Eq, Hash)]
struct AtomKey {
    kind: Option<TypeId>,
    label: Option<LabelId>,
    has_condition: bool,
}

impl SharingKey {
    fn of(rule: &Rule, rule_program: &RuleProgram, schema: &Schema) -> SharingKey {
        let atom_key =
            |atom: &Atom| AtomKey { kind: atom.kind, label: atom.label, has_condition: atom.condition.is_some() };
        SharingKey {
            automaton: Arc::as_ptr(&rule_program.automaton),
            key: key_fingerprint(rule, schema),
            atoms: rule.atoms.iter().map(atom_key).collect(),
            look_behinds: rule.look_behinds.iter().map(|behind| (behind.atom, behind.reach)).collect(),
            select: rule.select,
            report: rule.report,
            suppress: rule.suppress,
            results: results_fingerprint(rule, schema),
        }
    }
}
