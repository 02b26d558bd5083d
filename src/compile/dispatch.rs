//! Which rules an event concerns.

use std::sync::Arc;

use foldhash::HashMap;

use super::Machine;
use super::index::{PredicateIndex, Routes};
use super::meaning::meaning_of_results;
use super::rule::{Rule, Select};
use crate::event::{Event, Schema, TypeId};
use crate::optimisations::{Optimisation, Optimisations};

/// A rule's place in running order.
pub type RuleId = u32;

/// Up to this many atoms of one type test their own ranges and prefixes faster than an index would.
const FEW_ATOMS: usize = 4;

/// A rule that an event concerns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Concern {
    pub rule: RuleId,
    /// A bit for each of its first atoms whose condition the index has shown to hold.
    pub proven: u32,
    /// The rule whose compiled form is to be run. It is another only if the index settles every
    /// condition of this one's atoms, and nothing else tells the two apart. One rule for each user,
    /// host or symbol then costs little more than one rule with a key.
    pub acts_as: RuleId,
}

impl From<RuleId> for Concern {
    fn from(rule: RuleId) -> Concern {
        Concern { rule, proven: 0, acts_as: rule }
    }
}

#[derive(Debug)]
pub struct Dispatch {
    by_type: Vec<PredicateIndex<Concern>>,
    /// The rules that see input events of every type, through `any` or `select strict`.
    every_input: PredicateIndex<Concern>,
    /// For each type, whether its input events simply go to the rules of one of those two.
    shortcuts: Vec<Shortcut>,
    /// For each rule, [`Concern::acts_as`].
    pub acts_as: Vec<RuleId>,
}

#[derive(Clone, Copy, Debug)]
enum Shortcut {
    Typed,
    Untyped,
    None,
}

impl Dispatch {
    pub fn new(rules: &[Rule], machines: &[Machine], schema: &Schema, optimisations: Optimisations) -> Dispatch {
        let mut by_type: Vec<_> = (0..schema.type_count()).map(|_| PredicateIndex::default()).collect();
        let mut every_input = PredicateIndex::default();
        let mut atoms_of = vec![0; schema.type_count()];
        for atom in rules.iter().flat_map(|rule| &rule.atoms) {
            atoms_of[atom.kind.unwrap_or(TypeId::OTHER).index()] += 1;
        }
        let (mut first_alike, mut all_acts_as) = (HashMap::default(), Vec::with_capacity(rules.len()));
        for ((id, rule), machine) in (0..).zip(rules).zip(machines) {
            let strict = rule.select == Select::Strict;
            if strict {
                every_input.insert(&Routes::open(), id.into());
            }
            let indexed = !strict && optimisations.has(Optimisation::RuleIndex);
            let routes: Vec<Option<Routes>> = (rule.atoms.iter())
                .map(|atom| {
                    let is_crowded = atoms_of[atom.kind.unwrap_or(TypeId::OTHER).index()] > FEW_ATOMS;
                    let routes = atom.condition.as_ref().filter(|_| indexed).map(|test| Routes::of(test, atom.label));
                    routes.filter(|routes| !routes.is_open() && (is_crowded || routes.require_equality()))
                })
                .collect();

            let mut atoms = rule.atoms.iter().zip(&routes);
            let settled = atoms.all(|(atom, routes)| routes.as_ref().map_or(atom.condition.is_none(), Routes::is_sure));
            let acts_as = match settled && indexed && rule.atoms.len() <= u32::BITS as usize {
                true => *first_alike.entry(likeness(rule, machine, schema)).or_insert(id),
                false => id,
            };
            all_acts_as.push(acts_as);
            for ((number, atom), routes) in (0..).zip(&rule.atoms).zip(routes) {
                let index = atom.kind.map_or(&mut every_input, |kind| &mut by_type[kind.index()]);
                let proven = u32::from(routes.is_some()).unbounded_shl(number);
                index.insert(&routes.unwrap_or_else(Routes::open), Concern { rule: id, proven, acts_as });
            }
        }
        let shortcut = |typed: &PredicateIndex<_>| match (typed.without_tests(), every_input.without_tests()) {
            (Some(_), Some([])) => Shortcut::Typed,
            (Some([]), Some(_)) => Shortcut::Untyped,
            _ => Shortcut::None,
        };
        Dispatch { shortcuts: by_type.iter().map(shortcut).collect(), by_type, every_input, acts_as: all_acts_as }
    }

    #[inline]
    pub fn index(&self, kind: TypeId) -> &PredicateIndex<Concern> {
        &self.by_type[kind.index()]
    }

    /// Whether any rule names the type.
    pub fn is_read(&self, kind: TypeId) -> bool {
        self.by_type[kind.index()].without_tests().is_none_or(|rules| !rules.is_empty())
    }

    /// In running order. `room` is used if they have to be gathered.
    #[inline]
    pub fn rules<'a>(&'a self, event: &Event<'_>, room: &'a mut Vec<Concern>) -> &'a [Concern] {
        match self.shortcuts[event.header.kind.index()] {
            Shortcut::Typed => self.by_type[event.header.kind.index()].unindexed(),
            Shortcut::Untyped if !event.header.derived => self.every_input.unindexed(),
            _ => self.gather(event, room),
        }
    }

    fn gather<'a>(&self, event: &Event<'_>, room: &'a mut Vec<Concern>) -> &'a [Concern] {
        room.clear();
        let mut gather =
            |concern: Concern, holds| room.push(Concern { proven: concern.proven * u32::from(holds), ..concern });
        self.by_type[event.header.kind.index()].candidates(event, &mut gather);
        if !event.header.derived {
            self.every_input.candidates(event, &mut gather);
        }
        if room.len() > 1 {
            room.sort_unstable();
            room.dedup_by(|later, kept| {
                kept.proven |= if later.rule == kept.rule { later.proven } else { 0 };
                later.rule == kept.rule
            });
        }
        room
    }
}

/// Equal for rules that differ only in their names and in their atoms' conditions.
fn likeness<'a>(rule: &'a Rule, machine: &Machine, schema: &Schema) -> impl std::hash::Hash + Eq + use<'a> {
    let atoms: Vec<_> = rule.atoms.iter().map(|atom| (atom.kind, atom.label, atom.condition.is_some())).collect();
    let look_behinds: Vec<_> = rule.look_behinds.iter().map(|behind| (behind.atom, behind.reach)).collect();
    let clauses = (rule.select, rule.report, rule.suppress.map(|suppress| (suppress.nanos, suppress.until_quiet)));
    (Arc::as_ptr(&machine.automaton), &rule.key, atoms, look_behinds, clauses, meaning_of_results(rule, schema))
}
