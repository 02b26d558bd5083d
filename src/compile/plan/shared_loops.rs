//! Long repetitions of single events, such as `Login+` or `(Hit | Miss){5000}`.
//!
//! Every attempt inside one takes the same events, so they can share one record of them, and
//! running aggregates over it.

use super::atoms::AtomPlan;
use super::bounded::{BoundedCondition, Bounder, Operand};
use super::linear::Linear;
use crate::compile::automaton::{Node, NodeId, PatternLayout, Register, Repeat};
use crate::compile::expr::{Aggregate, Dependency, Expr, ExprKind};
use crate::compile::ids::LoopId;
use crate::compile::rule::{AtomId, LabelId, Rule};
use crate::event::Arithmetic;
use crate::syntax::Span;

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

impl LoopPlan {
    /// That of a running aggregate, unless it is a sum of several.
    #[inline]
    pub fn measure(&self, index: usize) -> Option<&Measure> {
        if let AggregatePlan::Single(measure) = &self.aggregates[index] { Some(measure) } else { None }
    }
}

/// A running aggregate over the loop's events.
#[derive(Debug)]
pub enum AggregatePlan {
    Single(Measure),
    /// A sum of multiples of counts and sums. The other two are those of [`Linear`].
    Linear {
        terms: Vec<(f64, Measure)>,
        roundings: u32,
        constants_size: f64,
    },
}

#[derive(Debug)]
pub struct Measure {
    pub aggregate: Aggregate,
    pub label: LabelId,
    /// `None` counts the events themselves.
    pub operand: Option<Expr>,
}

pub type LoopCondition = BoundedCondition<LoopValue>;

/// Each number is an index into the loop's running aggregates.
#[derive(Clone, Copy, Debug)]
pub enum LoopValue {
    Aggregate(usize),
    /// A `count` less the `distinct` of the same values.
    Repeats {
        count: usize,
        distinct: usize,
    },
}

pub fn is_long(repeat: &Repeat) -> bool {
    repeat.most.is_none_or(|most| most > SHORT)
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
                if is_long(repeat)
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
    /// Where each is written that a condition names, with its index.
    written: Vec<(Span, usize)>,
}

impl<'a> LoopPlanner<'a> {
    fn new(rule: &'a Rule, atoms: &'a [AtomId]) -> Self {
        LoopPlanner { rule, atoms, aggregates: Vec::new(), written: Vec::new() }
    }

    fn labels(&self) -> impl Iterator<Item = Option<LabelId>> {
        self.atoms.iter().map(|&atom| self.rule.atoms[atom].label)
    }

    fn into_loop(mut self, counter: Option<Register>) -> LoopPlan {
        let conditions = self.rule.conditions.iter().map(|condition| self.condition(condition)).collect();
        LoopPlan {
            atoms: self.atoms.to_vec(),
            counter,
            labels: self.labels().flatten().collect(),
            aggregates: self.aggregates,
            conditions,
        }
    }

    /// `None` unless only the loop's events carry the label, and each event alone gives its value.
    fn measure(&self, expr: &Expr) -> Option<Measure> {
        let (aggregate, label, operand) = match &expr.kind {
            ExprKind::Count(label) => (Aggregate::Count, *label, None),
            ExprKind::Aggregate(Aggregate::List | Aggregate::Set, ..) => return None,
            ExprKind::Aggregate(Aggregate::Stddev | Aggregate::Percentile(_), ..) => return None,
            ExprKind::Aggregate(aggregate, label, operand) => (*aggregate, *label, Some(&**operand)),
            _ => return None,
        };
        let inside = self.labels().filter(|&own| own == Some(label)).count();
        let everywhere = self.rule.atoms.iter().filter(|atom| atom.label == Some(label)).count();
        let is_of_loop = inside == everywhere && operand.is_none_or(|operand| operand.reads().only_label(label));
        is_of_loop.then(|| Measure { aggregate, label, operand: operand.cloned() })
    }

    fn add(&mut self, aggregate: AggregatePlan) -> usize {
        self.aggregates.push(aggregate);
        self.aggregates.len() - 1
    }
}

impl Bounder for LoopPlanner<'_> {
    type Varying = LoopValue;

    /// That is, it reads only the loop's latest event.
    fn is_same_for_all(&self, expr: &Expr) -> bool {
        let first = self.labels().next().flatten();
        let common_label = if self.labels().all(|label| label == first) { first } else { None };
        expr.reads().only_this_event(common_label)
    }

    fn varying(&mut self, expr: &Expr) -> Option<LoopValue> {
        let index = self.add(AggregatePlan::Single(self.measure(expr)?));
        self.written.push((expr.span, index));
        Some(LoopValue::Aggregate(index))
    }

    fn ends(&mut self, expr: &Expr) -> Option<Vec<LoopValue>> {
        match (&expr.kind, expr.dependency()) {
            _ if self.is_same_for_all(expr) => Some(Vec::new()),
            (ExprKind::Aggregate(Aggregate::First | Aggregate::Last, ..), _) => {
                let known = self.written.iter().rfind(|(span, _)| *span == expr.span);
                Some(vec![known.map(|&(_, index)| LoopValue::Aggregate(index)).or_else(|| self.varying(expr))?])
            }
            (_, Some(Dependency::Event(..) | Dependency::AllEventsOf(_))) => None,
            (_, Some(Dependency::Table) | None) => {
                Some(expr.children().map(|child| self.ends(child)).collect::<Option<Vec<_>>>()?.concat())
            }
        }
    }

    /// Counts and sums add up to one running sum. A `distinct` goes into that as a `count`, less its repeats.
    fn difference(&mut self, left: &Expr, right: &Expr) -> Option<Operand<LoopValue>> {
        let Linear { terms, constant, roundings, constants_size } =
            Linear::of(left)?.calculate(Arithmetic::Subtract, Linear::of(right)?)?;
        if terms.len() < 2 {
            return None;
        }
        let mut rest = vec![(Arithmetic::Add, Operand::Number(constant))];
        let mut measures = Vec::new();
        for (factor, term) in terms {
            let mut measure = self.measure(term)?;
            if measure.aggregate == Aggregate::Distinct {
                measure.aggregate = Aggregate::Count;
                let &(_, distinct) = self.written.iter().rfind(|(span, _)| *span == term.span)?;
                let count = self.add(AggregatePlan::Single(Measure { operand: measure.operand.clone(), ..measure }));
                let repeats = Box::new(Operand::Varying(LoopValue::Repeats { count, distinct }));
                let multiple = Operand::Arithmetic(repeats, vec![(Arithmetic::Multiply, Operand::Number(factor))]);
                rest.push((Arithmetic::Subtract, multiple));
            }
            measures.push((factor, measure));
        }
        let sum = self.add(AggregatePlan::Linear { terms: measures, roundings, constants_size });
        Some(Operand::Arithmetic(Box::new(Operand::Varying(LoopValue::Aggregate(sum))), rest))
    }
}
