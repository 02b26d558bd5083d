//! Which rules are a sliding window: one long repetition of one atom, with at most a `within` and a `where` around it.
//!
//! Each of their attempts has taken all of its key's events from its first on, so the list of those says all about it.

use super::bounded::{BoundedComparison, BoundedCondition, Operand};
use super::shared_loops::{LoopCondition, LoopPlan, LoopValue};
use crate::compile::automaton::{Automaton, Clock, Node, PatternLayout, Register};
use crate::compile::expr::Aggregate;
use crate::compile::rule::{AtomId, ConditionId, Report, Rule, Select};
use crate::event::{Comparison, Nanos};

#[derive(Debug)]
pub struct SlidingWindowPlan {
    pub atom: AtomId,
    /// How many events a match has.
    pub least: u32,
    pub most: u32,
    pub condition: Option<ConditionId>,
    window: Option<Clock>,
    /// Where a run would wait, for saved state.
    pub position: u32,
}

impl SlidingWindowPlan {
    pub fn of(
        rule: &Rule,
        layout: &PatternLayout,
        automaton: &Automaton,
        loops: &[LoopPlan],
    ) -> Option<SlidingWindowPlan> {
        let (mut window, mut condition) = (None, None);
        let mut node = layout.node(layout.root());
        let repeat = loop {
            let body = match *node {
                Node::Within(body, clock) if window.replace(clock).is_none() => body,
                Node::Where(body, id) if condition.replace(id).is_none() => body,
                Node::Repeat(repeat) => break repeat,
                _ => return None,
            };
            node = layout.node(body);
        };
        let ([shared], &Node::Atom(atom)) = (loops, layout.node(repeat.body)) else { return None };
        // The search for matches would keep meeting events whose attempts had ended before older ones.
        let ends_oldest_first = match rule.report {
            Report::Disjoint | Report::Serial => true,
            Report::Each => condition.is_none_or(|id| holds_for_older_too(&shared.conditions[id], shared)),
            Report::All => false,
        };
        if !ends_oldest_first || rule.select != Select::Next || !rule.limits.is_empty() || !rule.look_behinds.is_empty()
        {
            return None;
        }
        let (least, most) = (repeat.least.max(1), repeat.most.unwrap_or(u32::MAX));
        Some(SlidingWindowPlan { atom, least, most, condition, window, position: only_position(automaton)? })
    }

    /// The last instant at which an attempt can take an event.
    #[inline]
    pub fn deadline(&self, first_time: Nanos) -> Nanos {
        self.window.map_or(Nanos::MAX, |window| first_time.saturating_add(window.span))
    }

    /// Whether an attempt is over once the timers through `time` have fired.
    #[inline]
    pub fn has_expired(&self, first_time: Nanos, time: Nanos) -> bool {
        self.deadline(first_time) <= time.min(Nanos::MAX - 1)
    }

    /// What a run would have in a register of its position.
    pub fn register_value(&self, register: Register, first_time: Nanos, length: u32) -> i64 {
        if self.window.is_some_and(|window| window.register == register) { first_time } else { length.into() }
    }
}

/// Whether the condition holds for every older attempt if it holds for one, as a least count does.
fn holds_for_older_too(condition: &LoopCondition, shared: &LoopPlan) -> bool {
    match condition {
        BoundedCondition::SameForAll(_) => true,
        BoundedCondition::And(parts) | BoundedCondition::Or(parts) => {
            parts.iter().all(|part| holds_for_older_too(part, shared))
        }
        BoundedCondition::Compare(comparison) => match **comparison {
            BoundedComparison {
                comparison: Comparison::Greater | Comparison::GreaterOrEqual,
                left: Operand::Varying(LoopValue::Aggregate(index)),
                right: Operand::SameForAll(_) | Operand::Number(_),
                ..
            } => shared.measure(index).is_some_and(|it| matches!(it.aggregate, Aggregate::Count | Aggregate::Distinct)),
            _ => false,
        },
        BoundedCondition::Not(_) | BoundedCondition::OfEnds(_) | BoundedCondition::Unknown => false,
    }
}

/// The position at which every run waits after every event, if there is such a one.
fn only_position(automaton: &Automaton) -> Option<u32> {
    let targets =
        automaton.positions.iter().flat_map(|position| &position.edges).flat_map(|edge| &edge.arrival.targets);
    let branches = targets.flat_map(|target| &automaton.state(target.state).branches);
    let mut positions = branches.filter_map(|branch| branch.position);
    positions.next().filter(|first| positions.all(|other| other == *first))
}
