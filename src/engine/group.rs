//! Rules of one shape share a store and a matcher. Thousands of rules that each hold a little then reuse the same few
//! records, which stay in the processor's cache.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use foldhash::HashMap;

use super::matchers::{self, AnyMatcher, Matcher, MatcherKind};
use super::state::ids::{GroupId, Id};
use super::state::rule::Size;
use super::state::store::Store;
use crate::compile::automaton::Automaton;
use crate::compile::{Program, RuleId};
use crate::optimisations::Optimisation;

#[derive(Debug)]
pub struct Group {
    pub store: Store,
    pub matcher: AnyMatcher,
}

impl Group {
    /// About how many bytes it takes.
    pub fn memory(&self) -> usize {
        // The alarms and the index of runs take about as much again as the runs' records.
        let of_runs = self.matcher.runs().map_or(0, |runs| 2 * runs.records.memory() + runs.merges.memory());
        self.store.memory() + of_runs
    }
}

/// The live state of all the rules that share this store and matcher.
#[inline]
pub fn live_size(store: &Store, matcher: &AnyMatcher) -> Size {
    let of_matcher = matcher.size();
    Size { events: of_matcher.events + store.history.events.live(), ..of_matcher }
}

/// What rules must have in common to be in one group.
#[derive(PartialEq, Eq, Hash)]
struct Shape {
    automaton: *const Automaton,
    kept_fields: usize,
    matcher: MatcherKind,
    can_merge: bool,
    /// The rule itself, if sharing is turned off.
    only_rule: Option<RuleId>,
}

#[derive(Debug)]
pub struct Groups(Vec<Group>);

impl Groups {
    /// Empty groups for the program, and the group of each rule.
    pub fn new(program: &Program) -> (Groups, Vec<GroupId>) {
        let may_share = program.optimisations.has(Optimisation::SharedStores);
        let mut groups = Vec::new();
        let mut by_shape = HashMap::default();
        let mut of_rules = Vec::with_capacity(program.rule_programs.len());
        for (rule, rule_program) in RuleId::all().zip(&program.rule_programs) {
            let matcher = matchers::choose(&rule_program.plan);
            let shape = Shape {
                automaton: Arc::as_ptr(&rule_program.automaton),
                kept_fields: rule_program.plan.kept_fields.len(),
                matcher,
                can_merge: rule_program.plan.merging.is_some(),
                only_rule: if may_share { None } else { Some(rule) },
            };
            let id = *by_shape.entry(shape).or_insert_with(|| {
                groups.push(Group { store: Store::default(), matcher: AnyMatcher::new(matcher, &rule_program.plan) });
                GroupId::from_position(groups.len() as u32 - 1)
            });
            of_rules.push(id);
        }
        // Every subscriber's pattern has an engine, and most of those have one group.
        groups.shrink_to_fit();
        (Groups(groups), of_rules)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Group> {
        self.0.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Group> {
        self.0.iter_mut()
    }
}

impl Index<GroupId> for Groups {
    type Output = Group;

    #[inline]
    fn index(&self, id: GroupId) -> &Group {
        &self.0[id.position()]
    }
}

impl IndexMut<GroupId> for Groups {
    #[inline]
    fn index_mut(&mut self, id: GroupId) -> &mut Group {
        &mut self.0[id.position()]
    }
}
