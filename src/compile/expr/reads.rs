//! What an expression reads. The checker, the planner and the decoders all ask here.
//!
//! A new kind of expression does not compile until [`Expr::dependency`] says
//! what it reads, and a new [`Dependency`] does not compile until each question that [`Reads`] answers allows for it.

use smallvec::SmallVec;

use super::{Aggregate, Attribute, Expr, ExprKind, Subject};
use crate::compile::ids::LabelId;
use crate::event::time::may_be_iso;
use crate::event::{Arithmetic, Comparison, FieldId, Value};
use crate::syntax::Span;

/// Something outside an expression that its value depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dependency {
    /// A field or a time of one event.
    Event(Subject, Attribute),
    /// All the events that carry a label, as `count` and the aggregates read them.
    AllEventsOf(LabelId),
    /// The rows of a table, which stand still during one event or instant.
    Table,
}

/// Everything that an expression reads, in the order of the text.
#[derive(Debug, Default)]
pub struct Reads(SmallVec<[Read; 4]>);

#[derive(Clone, Copy, Debug)]
struct Read {
    dependency: Dependency,
    span: Span,
    usage: Usage,
}

/// What a value has to be, for the operation that reads it to make any use of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usage {
    Anything,
    /// A text or a number, and so not a list.
    Single,
    Number,
    /// It is added to something, or subtracted.
    NumberOrTime,
    /// It is compared with a time, or a function needs one.
    Time,
}

/// One place where an expression reads a field.
#[derive(Clone, Copy, Debug)]
pub struct FieldRead {
    pub subject: Subject,
    pub field: FieldId,
    pub span: Span,
    pub usage: Usage,
}

impl Expr {
    pub fn reads(&self) -> Reads {
        let mut reads = Reads::default();
        reads.add(self, Usage::Anything);
        reads
    }

    /// What this one operation reads, apart from what its operands do.
    pub fn dependency(&self) -> Option<Dependency> {
        use ExprKind::*;
        match self.kind {
            Read(subject, attribute) => Some(Dependency::Event(subject, attribute)),
            Count(label) | Aggregate(_, label, _) => Some(Dependency::AllEventsOf(label)),
            Lookup(..) | InTable(..) | InTableNetworks(..) => Some(Dependency::Table),
            Constant(_) | List(_) | Default(_) | Arithmetic(..) | Call(..) => None,
            Not(_) | And(_) | Or(_) | Compare(..) | NegatedTest(_) | AnyValue(_) => None,
            In(..) | InSet(..) | Matches(..) | Like(..) | LikeAny(..) | InNetworks(..) => None,
            Each(..) | Item(..) | Texts(_) | Named(_) => None,
        }
    }

    /// What this one operation needs of its operand at `index`. `own` is what is needed of the operation.
    fn usage_of(&self, index: usize, own: Usage) -> Usage {
        use ExprKind::*;
        match &self.kind {
            Arithmetic(_, terms, _) => match terms[0] {
                (self::Arithmetic::Add | self::Arithmetic::Subtract, _) => Usage::NumberOrTime,
                _ => Usage::Number,
            },
            Aggregate(aggregate, ..) => match aggregate {
                self::Aggregate::Sum | self::Aggregate::Avg => Usage::Number,
                self::Aggregate::Stddev | self::Aggregate::Percentile(_) => Usage::Number,
                _ => Usage::Anything,
            },
            Compare(comparison, left, right, _) => usage_beside(if index == 0 { right } else { left }, *comparison),
            InSet(_, set) if set.items().iter().any(|item| item.items().is_some()) => Usage::Anything,
            InSet(..) | Matches(..) | Like(..) | LikeAny(..) | InNetworks(..) if index == 0 => Usage::Single,
            Call(function, _) if index == 0 && function.needs_text() => Usage::Single,
            Call(function, _) if index == 0 && function.needs_time() => Usage::Time,
            Named(_) => own,
            InTable(..) | InTableNetworks(..) => Usage::Single,
            Lookup(..) => Usage::Anything,
            InSet(..) | Matches(..) | Like(..) | LikeAny(..) | InNetworks(..) | Call(..) | In(..) => Usage::Anything,
            Constant(_) | Read(..) | List(_) | Not(_) | And(_) | Or(_) | NegatedTest(_) => Usage::Anything,
            Default(_) | Count(_) | AnyValue(_) | Each(..) | Item(..) | Texts(_) => Usage::Anything,
        }
    }

    pub fn is_time(&self) -> bool {
        match &self.unnamed().kind {
            ExprKind::Arithmetic(first, terms, _) => {
                first.is_time() && terms.iter().all(|(_, term)| term.constant().is_some_and(|it| it.number().is_some()))
            }
            kind => matches!(
                kind,
                ExprKind::Read(_, Attribute::Time | Attribute::Began) | ExprKind::Constant(Value::Time(_))
            ),
        }
    }
}

/// What is needed of a value that is compared with `other`.
fn usage_beside(other: &Expr, comparison: Comparison) -> Usage {
    let is_ordering = !matches!(comparison, Comparison::Equal | Comparison::NotEqual);
    match other.constant() {
        _ if other.is_time() => Usage::Time,
        Some(Value::Int(_) | Value::Float(_) | Value::Spelled(..)) if is_ordering => Usage::Number,
        Some(Value::Text(text)) if is_ordering && may_be_iso(text) => Usage::Time,
        Some(constant) if constant.text().is_some() => Usage::Single,
        Some(_) | None => Usage::Anything,
    }
}

impl Reads {
    fn add(&mut self, expr: &Expr, usage: Usage) {
        if let Some(dependency) = expr.dependency() {
            self.0.push(Read { dependency, span: expr.span, usage });
        }
        for (index, child) in expr.children().enumerate() {
            self.add(child, expr.usage_of(index, usage));
        }
    }

    /// Whether it reads no event but the one under test, and so has the same value for every run. `own_label` is
    /// another name for that event.
    pub fn only_this_event(&self, own_label: Option<LabelId>) -> bool {
        self.0.iter().all(|read| match read.dependency {
            Dependency::Event(Subject::This, _) | Dependency::Table => true,
            Dependency::Event(Subject::Label(label), _) => Some(label) == own_label,
            Dependency::Event(Subject::Prev, _) | Dependency::AllEventsOf(_) => false,
        })
    }

    /// Whether the one event that `label` names decides the value.
    pub fn only_label(&self, label: LabelId) -> bool {
        self.0.iter().all(|read| match read.dependency {
            Dependency::Event(subject, _) => subject == Subject::Label(label),
            Dependency::AllEventsOf(_) | Dependency::Table => false,
        })
    }

    /// Whether it has a `count` or an aggregate.
    pub fn has_aggregate(&self) -> bool {
        self.0.iter().any(|read| match read.dependency {
            Dependency::AllEventsOf(_) => true,
            Dependency::Event(..) | Dependency::Table => false,
        })
    }

    /// Whether it reads the `time` or `began` of any event.
    pub fn has_time(&self) -> bool {
        self.0.iter().any(|read| match read.dependency {
            Dependency::Event(_, Attribute::Time | Attribute::Began) => true,
            Dependency::Event(_, Attribute::Field(_)) | Dependency::AllEventsOf(_) | Dependency::Table => false,
        })
    }

    pub fn fields(&self) -> impl Iterator<Item = FieldRead> {
        self.0.iter().filter_map(|read| match read.dependency {
            Dependency::Event(subject, Attribute::Field(field)) => {
                Some(FieldRead { subject, field, span: read.span, usage: read.usage })
            }
            Dependency::Event(_, Attribute::Time | Attribute::Began)
            | Dependency::AllEventsOf(_)
            | Dependency::Table => None,
        })
    }

    /// Each label that is read, and where.
    pub fn labels(&self) -> impl Iterator<Item = (LabelId, Span)> {
        self.0.iter().filter_map(|read| match read.dependency {
            Dependency::Event(Subject::Label(label), _) | Dependency::AllEventsOf(label) => Some((label, read.span)),
            Dependency::Event(Subject::This | Subject::Prev, _) | Dependency::Table => None,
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
            "@ ilike ['a', 'b']",
            "split(@, ',')[0]",
            "split(@, ',')[*] == 1",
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
    fn only_the_direct_operands_of_an_operation_have_to_suit_it() {
        let program =
            compile("[p > 1, q == 1, r > s, t + abs(u), sum(a.v), max(a.w), time + 5m > x, y[*] == 1, lower(z)]");
        let reads = program.rules[0].emit[0].1.reads();
        let needs = reads.fields().filter(|read| read.usage != Usage::Anything);
        let needs: Vec<_> =
            needs.map(|read| format!("{} {:?}", program.sources.snippet(read.span), read.usage)).collect();
        assert_eq!(needs, ["p Number", "q Single", "t NumberOrTime", "a.v Number", "x Time", "z Single"]);
    }
}
