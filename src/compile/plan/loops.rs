//! Long repetitions of single events, such as `Login+` or `(Hit | Miss){5000}`.
//!
//! Every attempt inside one takes the same events, so they can share one record of them, and
//! running aggregates over it.

use super::{AtomPlan, reads_only_this};
use crate::compile::automaton::{Layout, Node, NodeId, Register};
use crate::compile::expr::{Aggregate, Expr, ExprKind, Subject};
use crate::compile::rule::{AtomId, LabelId, Rule};
use crate::event::{Arithmetic, Comparison};

pub type LoopId = u8;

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
    Unknown,
}

#[derive(Debug)]
pub enum Amount {
    Same(Expr),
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
            // A loop inside another repetition starts its count again, so it is not looked for.
            Node::Repeat(repeat) if repeat.most.is_none_or(|most| most > SHORT) => {
                let atoms = single_events(layout, repeat.body);
                let shared = |atoms: &Vec<AtomId>| atoms.iter().all(|&atom| plans[atom as usize].split.is_none());
                if let (Some(atoms), Ok(id)) = (atoms.filter(shared), LoopId::try_from(loops.len())) {
                    atoms.iter().for_each(|&atom| plans[atom as usize].in_loop = Some(id));
                    loops.push(Screening::new(rule, &atoms).into_loop(repeat.counter));
                }
            }
            _ => {}
        }
    }
    loops
}

fn single_events(layout: &Layout, body: NodeId) -> Option<Vec<AtomId>> {
    let atom = |id: &NodeId| if let Node::Atom(atom) = *layout.node(*id) { Some(atom) } else { None };
    match layout.node(body) {
        Node::Either(parts) => parts.iter().map(atom).collect(),
        _ => Some(vec![atom(&body)?]),
    }
}

struct Screening<'a> {
    rule: &'a Rule,
    atoms: &'a [AtomId],
    gauges: Vec<Gauge>,
}

impl<'a> Screening<'a> {
    fn new(rule: &'a Rule, atoms: &'a [AtomId]) -> Self {
        Screening { rule, atoms, gauges: Vec::new() }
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

    fn is_same_for_all(&self, expr: &Expr) -> bool {
        let first = self.labels().next().flatten();
        reads_only_this(expr, first.filter(|_| self.labels().all(|label| label == first)))
    }

    fn screen(&mut self, condition: &Expr) -> Screen {
        match &condition.kind {
            _ if self.is_same_for_all(condition) => Screen::Same(condition.clone()),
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
            _ if self.is_same_for_all(expr) => Some(Amount::Same(expr.clone())),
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
                    _ => return None,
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

    /// A gauge serves only if the loop alone gives the label, and each event alone gives its value.
    fn gauge(&mut self, kind: GaugeKind, label: LabelId, operand: Option<&Expr>) -> Option<Amount> {
        let inside = self.labels().filter(|&own| own == Some(label)).count();
        let everywhere = self.rule.atoms.iter().filter(|atom| atom.label == Some(label)).count();
        let reads_this = |part: &Expr| matches!(part.kind, ExprKind::Read(Subject::This, _));
        let fixed = |operand: &Expr| reads_only_this(operand, Some(label)) && !operand.descendants().any(reads_this);
        (inside == everywhere && operand.is_none_or(fixed)).then(|| {
            self.gauges.push(Gauge { kind, label, operand: operand.cloned() });
            Amount::Gauge(self.gauges.len() - 1)
        })
    }
}
