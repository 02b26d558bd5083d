//! Splits each atom's condition into what can be tested once for all runs, and what must be tested for each.

use crate::compile::expr::{Attribute, Expr, ExprKind, Subject};
use crate::compile::ids::LoopId;
use crate::compile::rule::{Atom, LabelId};
use crate::event::{Comparison, TypeId};

/// What the engine needs of an atom at most events. It is small, so that a rule's atoms share a cache line or two.
#[derive(Debug)]
pub struct AtomPlan {
    pub kind: Option<TypeId>,
    pub label: Option<LabelId>,
    pub has_condition: bool,
    /// `None` if the condition reads only the event under test.
    pub split: Option<Box<SplitCondition>>,
    pub in_loop: Option<LoopId>,
}

/// The `and`ed parts of a condition that reads earlier events.
#[derive(Debug, Default)]
pub struct SplitCondition {
    /// Evaluated once for all runs.
    pub shared: Vec<Expr>,
    /// Evaluated for each run.
    pub per_run: Vec<Expr>,
    /// The two sides of each of those that has the form `label.field == something about this event`.
    pub equalities: Vec<(JoinKey, Expr)>,
}

/// A value of an earlier event, such as `order.id`, that a later event is tested to equal. Runs are indexed by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JoinKey {
    pub label: LabelId,
    pub attribute: Attribute,
}

impl AtomPlan {
    #[inline]
    pub fn reads_earlier_events(&self) -> bool {
        self.split.is_some()
    }

    /// The `x` of a test `join_key == x` in its condition.
    #[inline]
    pub fn value_compared_with(&self, join_key: JoinKey) -> Option<&Expr> {
        let (_, value) = self.split.as_ref()?.equalities.iter().find(|(tested, _)| *tested == join_key)?;
        Some(value)
    }

    pub(super) fn of(atom: &Atom) -> AtomPlan {
        let split = match &atom.condition {
            Some(condition) if !condition.reads().only_this_event(atom.label) => {
                Some(Box::new(SplitCondition::of(condition, atom.label)))
            }
            _ => None,
        };
        AtomPlan { kind: atom.kind, label: atom.label, has_condition: atom.condition.is_some(), split, in_loop: None }
    }

    pub(super) fn equalities(&self) -> &[(JoinKey, Expr)] {
        match &self.split {
            Some(split) => &split.equalities,
            None => &[],
        }
    }
}

impl SplitCondition {
    fn of(condition: &Expr, own_label: Option<LabelId>) -> SplitCondition {
        let mut split = SplitCondition::default();
        for part in condition.conjuncts() {
            if part.reads().only_this_event(own_label) {
                split.shared.push(part.clone());
                continue;
            }
            split.per_run.push(part.clone());
            let ExprKind::Compare(Comparison::Equal, left, right, _) = &part.kind else { continue };
            for (earlier, this) in [(left, right), (right, left)] {
                if let ExprKind::Read(Subject::Label(label), attribute) = earlier.kind
                    && Some(label) != own_label
                    && this.reads().only_this_event(own_label)
                {
                    split.equalities.push((JoinKey { label, attribute }, Expr::clone(this)));
                }
            }
        }
        split
    }
}
