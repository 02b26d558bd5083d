//! Long repetitions of single events, such as `Login+` or `(Hit | Miss){5000}`.
//!
//! Every attempt inside one takes the same events, so they can share one record of them, and
//! running aggregates over it.

use super::atoms::AtomPlan;
use crate::compile::automaton::{Node, NodeId, PatternLayout, Register};
use crate::compile::expr::{Aggregate, Expr, ExprKind};
use crate::compile::ids::LoopId;
use crate::compile::rule::{AtomId, LabelId, Rule};
use crate::event::{Arithmetic, Comparison};

/// Up to this many repetitions, moving each attempt is cheaper than keeping a shared record.
const SHORT: u32 = 8;

#[derive(Debug)]
pub struct LoopPlan {
    pub atoms: Vec<AtomId>,
    pub counter: Option<Register>,
    pub labels: Vec<LabelId>,
    pub aggregates: Vec<AggregatePlan>,
    /// One for each of the rule's `where` conditions.
    pub conditions: Vec<LoopCondition>,
}

/// A running aggregate over the loop's events.
#[derive(Debug)]
pub struct AggregatePlan {
    pub kind: AggregateKind,
    pub label: LabelId,
    /// `None` counts the events themselves.
    pub operand: Option<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AggregateKind {
    Count,
    Distinct,
    Sum,
    Avg,
    Min,
    Max,
    CountTrue,
    ShareTrue,
}

/// A `where` condition in a form that can be judged for many attempts at once.
#[derive(Debug)]
pub enum LoopCondition {
    /// It reads only the loop's latest event.
    SameForAll(Expr),
    Compare(Comparison, LoopOperand, LoopOperand),
    Not(Box<LoopCondition>),
    And(Vec<LoopCondition>),
    Or(Vec<LoopCondition>),
    /// It has to be evaluated for each attempt.
    Unknown,
}

/// One side of a comparison in such a condition.
#[derive(Debug)]
pub enum LoopOperand {
    /// It reads only the loop's latest event.
    SameForAll(Expr),
    /// An index into the loop's running aggregates.
    Aggregate(usize),
    Arithmetic(Box<LoopOperand>, Vec<(Arithmetic, LoopOperand)>),
}

/// Finds the loops, and marks their atoms.
pub fn find(rule: &Rule, layout: &PatternLayout, plans: &mut [AtomPlan]) -> Vec<LoopPlan> {
    let mut loops = Vec::new();
    let mut unvisited = vec![layout.root()];
    while let Some(id) = unvisited.pop() {
        match layout.node(id) {
            Node::Chain(steps) => unvisited.extend(steps.iter().map(|&(step, _)| step)),
            Node::Either(parts) | Node::Both(parts) => unvisited.extend(parts),
            Node::Within(body, _) | Node::Unless(body, _) | Node::Where(body, _) => unvisited.push(*body),
            // The body is not searched: a loop inside another repetition restarts its count, so it cannot be shared.
            Node::Repeat(repeat) => {
                if repeat.most.is_none_or(|most| most > SHORT)
                    && let Some(atoms) = single_events(layout, repeat.body)
                    && atoms.iter().all(|&atom| plans[atom].split.is_none())
                    && loops.len() < LoopId::LIMIT
                {
                    let id = LoopId::from_index(loops.len());
                    for &atom in &atoms {
                        plans[atom].in_loop = Some(id);
                    }
                    loops.push(LoopPlanner::new(rule, &atoms).into_loop(repeat.counter));
                }
            }
            Node::Atom(_) | Node::Wait(_) | Node::Not(_) => {}
        }
    }
    loops
}

/// The atoms of a body that is one atom, or a choice of single atoms.
fn single_events(layout: &PatternLayout, body: NodeId) -> Option<Vec<AtomId>> {
    let atom = |id: &NodeId| if let Node::Atom(atom) = *layout.node(*id) { Some(atom) } else { None };
    match layout.node(body) {
        Node::Either(parts) => parts.iter().map(atom).collect(),
        _ => Some(vec![atom(&body)?]),
    }
}

struct LoopPlanner<'a> {
    rule: &'a Rule,
    atoms: &'a [AtomId],
    aggregates: Vec<AggregatePlan>,
}

impl<'a> LoopPlanner<'a> {
    fn new(rule: &'a Rule, atoms: &'a [AtomId]) -> Self {
        LoopPlanner { rule, atoms, aggregates: Vec::new() }
    }

    fn labels(&self) -> impl Iterator<Item = Option<LabelId>> {
        self.atoms.iter().map(|&atom| self.rule.atoms[atom].label)
    }

    fn into_loop(mut self, counter: Option<Register>) -> LoopPlan {
        let conditions = self.rule.conditions.iter().map(|condition| self.loop_condition(condition)).collect();
        LoopPlan {
            atoms: self.atoms.to_vec(),
            counter,
            labels: self.labels().flatten().collect(),
            aggregates: self.aggregates,
            conditions,
        }
    }

    fn is_same_for_all_attempts(&self, expr: &Expr) -> bool {
        let first = self.labels().next().flatten();
        let common_label = if self.labels().all(|label| label == first) { first } else { None };
        expr.reads().only_this_event(common_label)
    }

    fn loop_condition(&mut self, condition: &Expr) -> LoopCondition {
        match &condition.kind {
            _ if self.is_same_for_all_attempts(condition) => LoopCondition::SameForAll(condition.clone()),
            ExprKind::Not(inner) => LoopCondition::Not(Box::new(self.loop_condition(inner))),
            ExprKind::And(parts) => LoopCondition::And(parts.iter().map(|part| self.loop_condition(part)).collect()),
            ExprKind::Or(parts) => LoopCondition::Or(parts.iter().map(|part| self.loop_condition(part)).collect()),
            ExprKind::Compare(comparison, left, right, _) => {
                match (self.loop_operand(left), self.loop_operand(right)) {
                    (Some(left), Some(right)) => LoopCondition::Compare(*comparison, left, right),
                    _ => LoopCondition::Unknown,
                }
            }
            _ => LoopCondition::Unknown,
        }
    }

    fn loop_operand(&mut self, expr: &Expr) -> Option<LoopOperand> {
        match &expr.kind {
            _ if self.is_same_for_all_attempts(expr) => Some(LoopOperand::SameForAll(expr.clone())),
            ExprKind::Count(label) => self.aggregate_plan(AggregateKind::Count, *label, None),
            ExprKind::Aggregate(aggregate, label, operand) => {
                let kind = match aggregate {
                    Aggregate::Count => AggregateKind::Count,
                    Aggregate::Distinct => AggregateKind::Distinct,
                    Aggregate::Sum => AggregateKind::Sum,
                    Aggregate::Avg => AggregateKind::Avg,
                    Aggregate::Min => AggregateKind::Min,
                    Aggregate::Max => AggregateKind::Max,
                    Aggregate::CountTrue => AggregateKind::CountTrue,
                    Aggregate::ShareTrue => AggregateKind::ShareTrue,
                    Aggregate::First | Aggregate::Last | Aggregate::List | Aggregate::Set => return None,
                    Aggregate::Stddev | Aggregate::Percentile(_) => return None,
                };
                self.aggregate_plan(kind, *label, Some(operand))
            }
            ExprKind::Arithmetic(first, terms, _) => {
                let first = Box::new(self.loop_operand(first)?);
                let terms = terms.iter().map(|(operator, term)| Some((*operator, self.loop_operand(term)?)));
                Some(LoopOperand::Arithmetic(first, terms.collect::<Option<_>>()?))
            }
            _ => None,
        }
    }

    /// Adds a running aggregate, if only the loop's events carry the label, and each event alone gives its value.
    fn aggregate_plan(&mut self, kind: AggregateKind, label: LabelId, operand: Option<&Expr>) -> Option<LoopOperand> {
        let inside = self.labels().filter(|&own| own == Some(label)).count();
        let everywhere = self.rule.atoms.iter().filter(|atom| atom.label == Some(label)).count();
        if inside != everywhere || operand.is_some_and(|operand| !operand.reads().only_label(label)) {
            return None;
        }
        self.aggregates.push(AggregatePlan { kind, label, operand: operand.cloned() });
        Some(LoopOperand::Aggregate(self.aggregates.len() - 1))
    }
}
