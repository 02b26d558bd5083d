//! Warns of a test on an aggregate over a first step such as `X+`. Each event begins an attempt, so the test is also
//! made of every suffix of the events, down to the last alone.

use foldhash::HashSet;

use crate::compile::expr::{Aggregate, Expr, ExprKind};
use crate::compile::rule::{LabelId, Pattern, Rule};
use crate::event::{Arithmetic, Comparison, Value};
use crate::syntax::{Diagnostic, Diagnostics, Sources, Span, quote};

/// An average over at least this many events means something, whichever event it starts at.
const ENOUGH_EVENTS: u32 = 10;

/// Which values of an expression make the whole condition hold.
#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    High,
    Low,
    Unknown,
}

impl Wanted {
    fn opposite(self) -> Wanted {
        match self {
            Wanted::High => Wanted::Low,
            Wanted::Low => Wanted::High,
            Wanted::Unknown => Wanted::Unknown,
        }
    }
}

pub fn warn(rule: &Rule, sources: &Sources, diagnostics: &mut Diagnostics) {
    // Under `per`, or after a look-behind, only some events begin an attempt.
    if rule.period.is_some() || !rule.look_behinds.is_empty() {
        return;
    }
    let first_step = rule.pattern.first_step();
    let repetition = first_step.as_collection().map_or(first_step, |(repetition, _)| repetition);
    let Pattern::Repeat { body, least, most } = repetition else { return };
    if *most == Some(*least) {
        return;
    }
    let mut labels = HashSet::default();
    let mut repeated = None;
    body.walk(&mut |part| {
        if let Pattern::Atom(atom) = part {
            labels.extend(rule.atoms[*atom].label);
            repeated = Some(rule.atoms[*atom].span);
        }
    });
    let Some(repeated) = repeated else { return };
    let later_atoms = rule.atoms.iter().filter(|atom| atom.span.start > repeated.start);
    let conditions = || rule.conditions.iter().chain(later_atoms.clone().filter_map(|atom| atom.condition.as_ref()));
    let has_enough =
        *least >= ENOUGH_EVENTS || conditions().flat_map(Expr::conjuncts).any(|part| is_floor(part, &labels));
    let search = Search { labels: &labels, has_enough };
    if let Some(span) = conditions().find_map(|condition| search.misleading(condition, Wanted::High)) {
        let message =
            format!("{} is also tested over fewer and fewer of the latest events", quote(sources.snippet(span)));
        let help = "take fixed periods with `per`, require enough events as in `{20,}`, or keep a baseline in a table";
        let warning = Diagnostic::warning(message, span).also(repeated, "each of these begins an attempt of its own");
        diagnostics.push(warning.help(help));
    }
}

/// `count(r) >= 20`
fn is_floor(condition: &Expr, labels: &HashSet<LabelId>) -> bool {
    let ExprKind::Compare(Comparison::Greater | Comparison::GreaterOrEqual, left, right, _) = &condition.kind else {
        return false;
    };
    let is_several = right.constant().and_then(Value::number).is_some_and(|least| least.to_f64() > 1.0);
    is_several && matches!(left.kind, ExprKind::Count(label) if labels.contains(&label))
}

struct Search<'a> {
    labels: &'a HashSet<LabelId>,
    /// The rule requires several events.
    has_enough: bool,
}

impl Search<'_> {
    /// An aggregate in `expr` that a suffix could pass when all the events do not. True counts as high.
    fn misleading(&self, expr: &Expr, wanted: Wanted) -> Option<Span> {
        match &expr.kind {
            ExprKind::Count(label) => (wanted == Wanted::Low && self.labels.contains(label)).then_some(expr.span),
            ExprKind::Aggregate(aggregate, label, _) => {
                (self.labels.contains(label) && self.favours_suffixes(*aggregate, wanted)).then_some(expr.span)
            }
            ExprKind::Not(inner) => self.misleading(inner, wanted.opposite()),
            ExprKind::And(parts) | ExprKind::Or(parts) => parts.iter().find_map(|part| self.misleading(part, wanted)),
            ExprKind::Compare(comparison, left, right, _) => {
                let of_left = match comparison {
                    Comparison::Greater | Comparison::GreaterOrEqual => wanted,
                    Comparison::Less | Comparison::LessOrEqual => wanted.opposite(),
                    Comparison::Equal | Comparison::NotEqual => Wanted::Unknown,
                };
                self.misleading(left, of_left).or_else(|| self.misleading(right, of_left.opposite()))
            }
            // A ratio of counts is an average.
            ExprKind::Arithmetic(..) if self.has_enough => None,
            ExprKind::Arithmetic(first, terms, _) => {
                let of_term = |(operator, term): &(Arithmetic, Expr)| match operator {
                    Arithmetic::Add | Arithmetic::Multiply => self.misleading(term, wanted),
                    Arithmetic::Subtract | Arithmetic::Divide => self.misleading(term, wanted.opposite()),
                    _ => None,
                };
                self.misleading(first, wanted).or_else(|| terms.iter().find_map(of_term))
            }
            _ => expr.children().find_map(|child| self.misleading(child, Wanted::Unknown)),
        }
    }

    fn favours_suffixes(&self, aggregate: Aggregate, wanted: Wanted) -> bool {
        use Aggregate::*;
        match aggregate {
            Count | CountTrue | Distinct => wanted == Wanted::Low,
            _ if self.has_enough => false,
            Avg | ShareTrue | Stddev | Percentile(_) => true,
            Min => wanted == Wanted::High,
            Max | Sum => wanted == Wanted::Low,
            First | Last | List | Set => false,
        }
    }
}
