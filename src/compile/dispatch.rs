//! Which rules an event concerns.

use super::index::{PredicateIndex, Routes};
use super::rule::{Rule, Select};
use crate::event::{Event, TypeId};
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
}

impl From<RuleId> for Concern {
    fn from(rule: RuleId) -> Concern {
        Concern { rule, proven: 0 }
    }
}

#[derive(Debug)]
pub struct Dispatch {
    by_type: Vec<PredicateIndex<Concern>>,
    /// The rules that see input events of every type, through `any` or `select strict`.
    every_input: PredicateIndex<Concern>,
}

impl Dispatch {
    pub fn new(rules: &[Rule], type_count: usize, optimisations: Optimisations) -> Dispatch {
        let mut by_type: Vec<_> = (0..type_count).map(|_| PredicateIndex::default()).collect();
        let mut every_input = PredicateIndex::default();
        let mut atoms_of = vec![0; type_count];
        for atom in rules.iter().flat_map(|rule| &rule.atoms) {
            atoms_of[atom.kind.unwrap_or(TypeId::OTHER).index()] += 1;
        }
        for (id, rule) in (0..).zip(rules) {
            let strict = rule.select == Select::Strict;
            if strict {
                every_input.insert(&Routes::open(), id.into());
            }
            let indexed = !strict && optimisations.has(Optimisation::RuleIndex);
            for (number, atom) in (0..).zip(&rule.atoms) {
                let index = atom.kind.map_or(&mut every_input, |kind| &mut by_type[kind.index()]);
                let is_crowded = atoms_of[atom.kind.unwrap_or(TypeId::OTHER).index()] > FEW_ATOMS;
                let routes = atom.condition.as_ref().map(|condition| Routes::of(condition, atom.label));
                let routes = routes.filter(|routes| indexed && (is_crowded || routes.require_equality()));
                let proven = routes.as_ref().filter(|routes| !routes.is_open()).and(1_u32.checked_shl(number));
                index.insert(&routes.unwrap_or_else(Routes::open), Concern { rule: id, proven: proven.unwrap_or(0) });
            }
        }
        Dispatch { by_type, every_input }
    }

    /// Whether any rule names the type.
    pub fn is_read(&self, kind: TypeId) -> bool {
        self.by_type[kind.index()].without_tests().is_none_or(|rules| !rules.is_empty())
    }

    /// In running order. `room` is used if they have to be gathered.
    #[inline]
    pub fn rules<'a>(&'a self, event: &Event<'_>, room: &'a mut Vec<Concern>) -> &'a [Concern] {
        let typed = &self.by_type[event.header.kind.index()];
        let untyped = if event.header.derived { Some(&[][..]) } else { self.every_input.without_tests() };
        if let (Some(rules), Some([])) | (Some([]), Some(rules)) = (typed.without_tests(), untyped) {
            return rules;
        }
        room.clear();
        let mut gather = |concern: Concern, holds| room.push(if holds { concern } else { concern.rule.into() });
        typed.candidates(event, &mut gather);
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
