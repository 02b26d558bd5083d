//! Which `per` rules can keep running totals of a period's events, instead of the events.

use super::atoms::AtomPlan;
use crate::compile::expr::{Aggregate, Expr, ExprKind, Subject};
use crate::compile::rule::{LabelId, Pattern, Rule, Select};
use crate::syntax::Span;

/// An attempt then keeps its first and its latest event, and a total for each of these.
#[derive(Debug)]
pub struct TotalsPlan {
    /// In the order of the text.
    pub totals: Vec<TotalPlan>,
    /// Whether new attempts keep totals. One that was restored with them goes on so in any case.
    pub is_on: bool,
}

#[derive(Debug)]
pub struct TotalPlan {
    pub aggregate: Aggregate,
    pub label: LabelId,
    pub operand: Expr,
    /// Where the aggregate is written.
    pub span: Span,
}

impl TotalsPlan {
    /// `None` unless the pattern is one repetition of single events with `per`, and totals answer all that it reads.
    pub fn of(rule: &Rule, atoms: &[AtomPlan], is_on: bool) -> Option<TotalsPlan> {
        rule.period?;
        let (Pattern::Repeat { body, .. }, _) = rule.pattern.without_suffixes().as_collection()? else { return None };
        let is_atom = |pattern: &Pattern| matches!(pattern, Pattern::Atom(_));
        let takes_single_events =
            is_atom(body) || matches!(&**body, Pattern::Either(parts) if parts.iter().all(is_atom));
        if !takes_single_events || rule.select == Select::Any || atoms.iter().any(AtomPlan::reads_earlier_events) {
            return None;
        }
        let mut labels = Vec::new();
        body.walk(&mut |part| {
            labels.extend(if let Pattern::Atom(atom) = part { Some(atoms[*atom].label) } else { None })
        });
        let common_label = labels[0].filter(|_| labels.iter().all(|label| *label == labels[0]));
        let mut plan = TotalsPlan { totals: Vec::new(), is_on };
        rule.result_expressions().try_for_each(|expr| plan.add(expr, common_label))?;
        Some(plan)
    }

    /// Every event has `common_label`, so that names the latest.
    fn add(&mut self, expr: &Expr, common_label: Option<LabelId>) -> Option<()> {
        match &expr.kind {
            // These would keep a value of each event anyway.
            ExprKind::Aggregate(Aggregate::List | Aggregate::Percentile(_), ..) => None,
            ExprKind::Aggregate(aggregate, label, operand) => {
                let total =
                    TotalPlan { aggregate: *aggregate, label: *label, operand: Expr::clone(operand), span: expr.span };
                self.totals.push(total);
                operand.reads().only_label(*label).then_some(())
            }
            ExprKind::Read(Subject::Prev, _) => None,
            ExprKind::Read(Subject::Label(label), _) => (Some(*label) == common_label).then_some(()),
            _ => expr.children().try_for_each(|child| self.add(child, common_label)),
        }
    }
}
