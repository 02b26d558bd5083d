//! What an expression reads. The checker, the planner and the decoders all ask here.
//!
//! No match in this file has a wildcard arm. A new kind of expression does not compile until [`Expr::dependency`] says
//! what it reads, and a new [`Dependency`] does not compile until each question that [`Reads`] answers allows for it.

use smallvec::SmallVec;

use super::{Aggregate, Attribute, Expr, ExprKind, Subject};
use crate::compile::ids::LabelId;
use crate::event::{Comparison, FieldId, Value};
use crate::syntax::Span;

/// Something outside an expression that its value depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dependency {
    /// A field or a time of one event.
    Event(Subject, Attribute),
    /// All the events that carry a label, as `count` and the aggregates read them.
    AllEventsOf(LabelId),
}

/// Everything that an expression reads, in the order of the text.
#[derive(Debug, Default)]
pub struct Reads(SmallVec<[Read; 4]>);

#[derive(Clone, Copy, Debug)]
struct Read {
    dependency: Dependency,
    span: Span,
    as_number: bool,
}

/// One place where an expression reads a field.
#[derive(Clone, Copy, Debug)]
pub struct FieldRead {
    pub subject: Subject,
    pub field: FieldId,
    pub span: Span,
    /// It is an operand of arithmetic, `sum` or `avg`, or is ordered against a number.
    pub as_number: bool,
}

impl Expr {
    pub fn reads(&self) -> Reads {
        let mut reads = Reads::default();
        reads.add(self, false);
        reads
    }

    /// What this one operation reads, apart from what its operands do.
    pub fn dependency(&self) -> Option<Dependency> {
        use ExprKind::*;
        match self.kind {
            Read(subject, attribute) => Some(Dependency::Event(subject, attribute)),
            Count(label) | Aggregate(_, label, _) => Some(Dependency::AllEventsOf(label)),
            Constant(_) | List(_) | Default(_) | Arithmetic(..) | Call(..) => None,
            Not(_) | And(_) | Or(_) | Compare(..) | NegatedTest(_) => None,
            In(..) | InSet(..) | Matches(..) | Like(..) | InNetworks(..) => None,
        }
    }

    /// Whether this one operation takes its operands for numbers.
    fn takes_numbers(&self) -> bool {
        let is_number =
            |operand: &Expr| matches!(operand.constant(), Some(Value::Int(_) | Value::Float(_) | Value::Spelled(..)));
        match &self.kind {
            ExprKind::Arithmetic(..) => true,
            ExprKind::Aggregate(aggregate, ..) => matches!(aggregate, Aggregate::Sum | Aggregate::Avg),
            ExprKind::Compare(Comparison::Equal | Comparison::NotEqual, ..) => false,
            ExprKind::Compare(_, left, right) => is_number(left) || is_number(right),
            ExprKind::Constant(_)
            | ExprKind::Read(..)
            | ExprKind::List(_)
            | ExprKind::Not(_)
            | ExprKind::And(_)
            | ExprKind::Or(_)
            | ExprKind::In(..)
            | ExprKind::InSet(..)
            | ExprKind::Matches(..)
            | ExprKind::Like(..)
            | ExprKind::InNetworks(..)
            | ExprKind::NegatedTest(_)
            | ExprKind::Default(_)
            | ExprKind::Call(..)
            | ExprKind::Count(_) => false,
        }
    }
}

impl Reads {
    fn add(&mut self, expr: &Expr, as_number: bool) {
        if let Some(dependency) = expr.dependency() {
            self.0.push(Read { dependency, span: expr.span, as_number });
        }
        let takes_numbers = expr.takes_numbers();
        for child in expr.children() {
            self.add(child, takes_numbers);
        }
    }

    /// Whether the event under test alone decides the value, which is then the same for every run. `own_label` is
    /// another name for that event.
    pub fn only_this_event(&self, own_label: Option<LabelId>) -> bool {
        self.0.iter().all(|read| match read.dependency {
            Dependency::Event(Subject::This, _) => true,
            Dependency::Event(Subject::Label(label), _) => Some(label) == own_label,
            Dependency::Event(Subject::Prev, _) | Dependency::AllEventsOf(_) => false,
        })
    }

    /// Whether the one event that `label` names decides the value.
    pub fn only_label(&self, label: LabelId) -> bool {
        self.0.iter().all(|read| match read.dependency {
            Dependency::Event(subject, _) => subject == Subject::Label(label),
            Dependency::AllEventsOf(_) => false,
        })
    }

    /// Whether it has a `count` or an aggregate.
    pub fn has_aggregate(&self) -> bool {
        self.0.iter().any(|read| match read.dependency {
            Dependency::AllEventsOf(_) => true,
            Dependency::Event(..) => false,
        })
    }

    /// Whether it reads the `time` or `began` of any event.
    pub fn has_time(&self) -> bool {
        self.0.iter().any(|read| match read.dependency {
            Dependency::Event(_, Attribute::Time | Attribute::Began) => true,
            Dependency::Event(_, Attribute::Field(_)) | Dependency::AllEventsOf(_) => false,
        })
    }

    pub fn fields(&self) -> impl Iterator<Item = FieldRead> {
        self.0.iter().filter_map(|read| match read.dependency {
            Dependency::Event(subject, Attribute::Field(field)) => {
                Some(FieldRead { subject, field, span: read.span, as_number: read.as_number })
            }
            Dependency::Event(_, Attribute::Time | Attribute::Began) | Dependency::AllEventsOf(_) => None,
        })
    }

    /// Each label that is read, and where.
    pub fn labels(&self) -> impl Iterator<Item = (LabelId, Span)> {
        self.0.iter().filter_map(|read| match read.dependency {
            Dependency::Event(Subject::Label(label), _) | Dependency::AllEventsOf(label) => Some((label, read.span)),
            Dependency::Event(Subject::This | Subject::Prev, _) => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compile::{CompileOptions, Program};
    use crate::syntax::Sources;

    const A: LabelId = LabelId(0);
    const B: LabelId = LabelId(1);

    fn compile(expression: &str) -> Program {
        let text = format!("rule R {{ match a: A+ -> b: B emit x: {expression} }}");
        Program::new(Sources::one("r.cep", text), &CompileOptions::default()).unwrap()
    }

    fn reads(expression: &str) -> Reads {
        compile(expression).rules[0].emit[0].1.reads()
    }

    #[test]
    fn a_read_is_found_inside_every_kind_of_expression() {
        for around in [
            "[1, @]",
            "not @",
            "v and @",
            "v or @",
            "v == @",
            "v in @",
            "@ in [1]",
            "@ not in [1]",
            "@ matches 'x'",
            "v like @",
            "cidr(@, '10.0.0.0/8')",
            "v ?? @",
            "v + @",
            "abs(@)",
        ] {
            for earlier in ["a.v", "prev.v", "count(b)", "sum(b.v)"] {
                assert!(!reads(&around.replace('@', earlier)).only_this_event(Some(B)), "{earlier} in {around}");
            }
            for own in ["w", "b.w", "time"] {
                assert!(reads(&around.replace('@', own)).only_this_event(Some(B)), "{own} in {around}");
            }
        }
    }

    #[test]
    fn labels_times_and_aggregates_are_told_apart() {
        assert!(reads("a.v * a.w").only_label(A));
        assert!(!reads("a.v * w").only_label(A));
        assert!(!reads("count(a)").only_label(A));
        assert!(reads("1 + max(a.v)").has_aggregate());
        assert!(!reads("a.v").has_aggregate());
        assert!(reads("v > hour(a.began)").has_time());
        assert!(!reads("v > hour(created)").has_time());
        assert_eq!(reads("b.time - a.v + w").labels().map(|(label, _)| label).collect::<Vec<_>>(), [B, A]);
    }

    #[test]
    fn only_direct_operands_of_numeric_operations_are_numbers() {
        let program = compile("[p > 1, q == 1, r > s, t + abs(u), sum(a.v), max(a.w)]");
        let reads = program.rules[0].emit[0].1.reads();
        let numbers = reads.fields().filter(|read| read.as_number).map(|read| program.sources.snippet(read.span));
        assert_eq!(numbers.collect::<Vec<_>>(), ["p", "t", "a.v"]);
    }
}
