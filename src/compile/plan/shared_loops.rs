//! Long repetitions of single events, such as `Login+` or `(Hit | Miss){5000}`.
//!
//! Every attempt inside one takes the same events, so they can share one record of them, and
//! running aggregates over it.

use super::atoms::{AtomPlan, LoopId};
use crate::compile::automaton::{Layout, Node, NodeId, Register};
use crate::compile::expr::{Aggregate, Expr, ExprKind};
use crate::compile::rule::{AtomId, LabelId, Rule};
use crate::event::{Arithmetic, Comparison};

/// Up to this many repetitions, moving each attempt is cheaper than keeping a shared record.
const SHORT: u32 = 8;

#[derive(Debug)]
pub struct Loop {
    pub atoms: Vec<AtomId>,
    pub counter: Option<Register>,
    pub labels: Vec<LabelId>,
    pub gauges: Vec<Gauge>,
    /// One for each of the rule's `where` conditions.
    pub screens: Vec<Screen>,
}

/// A running aggregate over the loop's events.
#[derive(Debug)]
pub struct Gauge {
    pub kind: GaugeKind,
    pub label: LabelId,
    /// `None` counts the events themselves.
    pub operand: Option<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GaugeKind {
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
pub enum Screen {
    /// It reads only the loop's latest event.
    Same(Expr),
    Compare(Comparison, Amount, Amount),
    Not(Box<Screen>),
    And(Vec<Screen>),
    Or(Vec<Screen>),
    /// It has to be evaluated for each attempt.
    Unknown,
}

/// One side of a comparison in such a condition.
#[derive(Debug)]
pub enum Amount {
    /// It reads only the loop's latest event.
    Same(Expr),
    /// An index into the loop's running aggregates.
    Gauge(usize),
    Arithmetic(Box<Amount>, Vec<(Arithmetic, Amount)>),
}

/// Finds the loops, and marks their atoms.
pub fn find(rule: &Rule, layout: &Layout, plans: &mut [AtomPlan]) -> Vec<Loop> {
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
                    && atoms.iter().all(|&atom| plans[atom as usize].split.is_none())
                    && let Ok(id) = LoopId::try_from(loops.len())
                {
                    for &atom in &atoms {
                        plans[atom as usize].in_loop = Some(id);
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
fn single_events(layout: &Layout, body: NodeId) -> Option<Vec<AtomId>> {
    let atom = |id: &NodeId| if let Node::Atom(atom) = *layout.node(*id) { Some(atom) } else { None };
    match layout.node(body) {
        Node::Either(parts) => parts.iter().map(atom).collect(),
        _ => Some(vec![atom(&body)?]),
    }
}

struct LoopPlanner<'a> {
    rule: &'a Rule,
    atoms: &'a [AtomId],
    gauges: Vec<Gauge>,
}

impl<'a> LoopPlanner<'a> {
    fn new(rule: &'a Rule, atoms: &'a [AtomId]) -> Self {
        LoopPlanner { rule, atoms, gauges: Vec::new() }
    }

    fn labels(&self) -> impl Iterator<Item = Option<LabelId>> {
        self.atoms.iter().map(|&atom| self.rule.atoms[atom as usize].label)
    }

    fn into_loop(mut self, counter: Option<Register>) -> Loop {
        let screens = self.rule.conditions.iter().map(|condition| self.screen(condition)).collect();
        Loop {
            atoms: self.atoms.to_vec(),
            counter,
            labels: self.labels().flatten().collect(),
            gauges: self.gauges,
            screens,
        }
    }

    fn is_same_for_all_attempts(&self, expr: &Expr) -> bool {
        let first = self.labels().next().flatten();
        let common_label = if self.labels().all(|label| label == first) { first } else { None };
        expr.reads().only_this_event(common_label)
    }

    fn screen(&mut self, condition: &Expr) -> Screen {
        match &condition.kind {
            _ if self.is_same_for_all_attempts(condition) => Screen::Same(condition.clone()),
            ExprKind::Not(inner) => Screen::Not(Box::new(self.screen(inner))),
            ExprKind::And(parts) => Screen::And(parts.iter().map(|part| self.screen(part)).collect()),
            ExprKind::Or(parts) => Screen::Or(parts.iter().map(|part| self.screen(part)).collect()),
            ExprKind::Compare(comparison, left, right) => match (self.amount(left), self.amount(right)) {
                (Some(left), Some(right)) => Screen::Compare(*comparison, left, right),
                _ => Screen::Unknown,
            },
            _ => Screen::Unknown,
        }
    }

    fn amount(&mut self, expr: &Expr) -> Option<Amount> {
        match &expr.kind {
            _ if self.is_same_for_all_attempts(expr) => Some(Amount::Same(expr.clone())),
            ExprKind::Count(label) => self.gauge(GaugeKind::Count, *label, None),
            ExprKind::Aggregate(aggregate, label, operand) => {
                let kind = match aggregate {
                    Aggregate::Count => GaugeKind::Count,
                    Aggregate::Distinct => GaugeKind::Distinct,
                    Aggregate::Sum => GaugeKind::Sum,
                    Aggregate::Avg => GaugeKind::Avg,
                    Aggregate::Min => GaugeKind::Min,
                    Aggregate::Max => GaugeKind::Max,
                    Aggregate::CountTrue => GaugeKind::CountTrue,
                    Aggregate::ShareTrue => GaugeKind::ShareTrue,
                    Aggregate::First | Aggregate::Last | Aggregate::List | Aggregate::Set => return None,
                };
                self.gauge(kind, *label, Some(operand))
            }
            ExprKind::Arithmetic(first, terms) => {
                let first = Box::new(self.amount(first)?);
                let terms = terms.iter().map(|(operator, term)| Some((*operator, self.amount(term)?)));
                Some(Amount::Arithmetic(first, terms.collect::<Option<_>>()?))
            }
            _ => None,
        }
    }

    /// Adds a running aggregate, if only the loop's events carry the label, and each event alone gives its value.
    fn gauge(&mut self, kind: GaugeKind, label: LabelId, operand: Option<&Expr>) -> Option<Amount> {
        let inside = self.labels().filter(|&own| own == Some(label)).count();
        let everywhere = self.rule.atoms.iter().filter(|atom| atom.label == Some(label)).count();
        if inside != everywhere || operand.is_some_and(|operand| !operand.reads().only_label(label)) {
            return None;
        }
        self.gauges.push(Gauge { kind, label, operand: operand.cloned() });
        Some(Amount::Gauge(self.gauges.len() - 1))
    }
}
