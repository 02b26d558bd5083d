//! Checks how long steps last and how often they repeat: durations, limits that events set, periods and counts.

use foldhash::HashSet;

use super::checker::Checker;
use super::expression::Place;
use super::pattern::PatternChecker;
use super::pattern_properties::opening_atoms;
use crate::compile::expr::{Expr, ExprKind};
use crate::compile::rule::{Duration, Length, Limit, LimitId, LimitKind, Pattern};
use crate::event::time::{DAY, Period};
use crate::event::{Nanos, Value};
use crate::syntax::tree::{self, Lasting, Timed, Word};
use crate::syntax::{Diagnostic, Span, quote};

const MAX_COUNT: u32 = 1_000_000;

impl<'s> Checker<'s> {
    /// A duration, or a constant that is one. After an error it is a placeholder, so that checking can go on.
    pub(super) fn fixed_duration(&mut self, length: &tree::Expr<'s>) -> Nanos {
        let nanos = match length.kind {
            tree::ExprKind::Duration => self.nanos(length.span),
            _ => self.checked_expression(length, Place::Event).and_then(|checked| self.constant_nanos(&checked)),
        };
        if nanos.is_some_and(|nanos| nanos <= 0) {
            self.error(length.span, "a duration must be above zero", "the shortest is `1ns`");
        }
        nanos.unwrap_or(1).max(1)
    }

    fn constant_nanos(&mut self, length: &Expr) -> Option<Nanos> {
        let written = quote(self.sources.snippet(length.span));
        let (message, help) = match length.constant().map(Value::nanos) {
            Some(Some(nanos)) if let Ok(nanos) = nanos.try_into() => return Some(nanos),
            Some(Some(_)) => ("this duration is too long".into(), "the longest is 292 years"),
            Some(None) => (format!("{written} is not a duration"), "write one without quotes, as in `5m`"),
            None => (format!("{written} reads a field, and this duration has to be constant"), "write one, as in `5m`"),
        };
        self.error(length.span, message, help);
        None
    }

    pub(super) fn count(&mut self, count: Word<'s>) -> Option<u32> {
        let number = match count.text.starts_with('$').then(|| self.constant(count.span, Place::Event)) {
            None => count.text.parse().ok(),
            Some(None) => return None,
            Some(Some(ExprKind::Constant(value))) => value.number().and_then(|_| value.identity().parse().ok()),
            Some(Some(_)) => None,
        };
        let checked = number.filter(|&count| count <= MAX_COUNT);
        if checked.is_none() {
            let message = format!("{} is not a count", quote(count.text));
            self.error(count.span, message, "a count is a whole number, up to the limit of 1,000,000");
        }
        checked
    }
}

impl<'s> PatternChecker<'_, 's> {
    /// `limited` is the part of the pattern that it is the limit of.
    pub(super) fn duration(&mut self, word: Lasting, timed: &Timed<'s>, limited: Span) -> Duration {
        let value = &*timed.value;
        let kind = match (word, &value.kind) {
            (Lasting::Every, _) | (Lasting::For, tree::ExprKind::Duration) => {
                return Duration { length: Length::Fixed(self.checker.fixed_duration(value)), span: timed.span };
            }
            (Lasting::For, _) => {
                let seconds = self.checker.expression(value, Place::Rule(&self.labels));
                return self.seconds(seconds, timed.span, limited);
            }
            (Lasting::Until, _) => LimitKind::Instant(self.instant(value)),
            (Lasting::Per, _) => LimitKind::Period(self.period_named(value)),
        };
        self.add_limit(kind, timed.span, limited)
    }

    /// A limit that is an expression. `span` has its word too.
    pub(super) fn seconds(&mut self, seconds: Expr, span: Span, limited: Span) -> Duration {
        if seconds.is_time() {
            let help = "write `until` before an instant, as in `not Shipped until (time + 1h)`";
            self.checker.error(seconds.span, "this is an instant, not a duration", help);
        }
        if seconds.constant().is_none() {
            return self.add_limit(LimitKind::Seconds(seconds), span, limited);
        }
        let nanos = self.checker.constant_nanos(&seconds).unwrap_or(1);
        if nanos <= 0 {
            self.checker.error(seconds.span, "a duration must be above zero", "the shortest is `1ns`");
        }
        Duration { length: Length::Fixed(nanos.max(1)), span }
    }

    fn instant(&mut self, value: &tree::Expr<'s>) -> Expr {
        let instant = self.checker.expression(value, Place::Rule(&self.labels));
        if instant.constant().is_some_and(|constant| constant.instant(&self.checker.times.zone).is_none()) {
            let help = "write a field or a date, as in `until (o.due)`; a duration goes after `for`";
            self.checker.error(instant.span, "this is not an instant", help);
        }
        instant
    }

    fn period_named(&mut self, value: &tree::Expr<'s>) -> Period {
        const HELP: &str = "a period is `week`, `month`, or a duration that divides a day, as in `15m`";
        let written = self.checker.sources.snippet(value.span);
        let span = match (&value.kind, written) {
            (tree::ExprKind::Path(_), "week") => return Period::Week,
            (tree::ExprKind::Path(_), "month") => return Period::Month,
            (tree::ExprKind::Path(_), _) => None,
            _ => Some(self.checker.fixed_duration(value)).filter(|span| DAY % span == 0),
        };
        if span.is_none() {
            let error = Diagnostic::error(format!("{} is not a period", quote(written)), value.span);
            self.checker.diagnostics.push(match written {
                "minute" | "hour" | "day" => error.write(&format!("1{}", &written[..1])),
                _ => error.help(HELP),
            });
        }
        Period::Span(span.unwrap_or(DAY))
    }

    fn add_limit(&mut self, kind: LimitKind, span: Span, limited: Span) -> Duration {
        let text = self.checker.sources.snippet(span).split_whitespace().collect::<Vec<_>>().join(" ");
        self.limits.push((Limit { kind, text }, Span { end: span.end, ..limited }));
        Duration { length: Length::Limit(LimitId::from_index(self.limits.len() - 1)), span }
    }

    pub fn period(&self) -> Option<Period> {
        self.limits
            .iter()
            .find_map(|(limit, _)| if let LimitKind::Period(period) = limit.kind { Some(period) } else { None })
    }

    /// Reports a `per` or an `every` that is out of its place, and a limit that reads an event which comes after it.
    pub(super) fn check_limits(&mut self, pattern: &Pattern) {
        let of_first_step = pattern.first_step().as_collection().map(|(_, duration)| duration.length);
        let opening = if self.limits.is_empty() { Vec::new() } else { opening_atoms(pattern) };
        let of_first_event: HashSet<_> = opening.into_iter().filter_map(|atom| self.atoms[atom].label).collect();
        for (id, (limit, limited)) in (0..).map(LimitId).zip(&self.limits) {
            let Some(expr) = limit.expression() else {
                if of_first_step != Some(Length::Limit(id)) {
                    let help = "count in a `private rule`, and name that rule here; or collect with `for`";
                    self.checker.error(*limited, "`per` goes only on a rule's first step", help);
                }
                continue;
            };
            for (label, read) in expr.reads().labels() {
                let bound = self.labels.first_binding(label);
                if bound.start >= limited.start && !of_first_event.contains(&label) {
                    let message = format!("the label {} is read before it is bound", quote(self.labels.names[label]));
                    let help = "a limit is worked out as its steps begin, so put it around later steps only";
                    self.checker
                        .diagnostics
                        .push(Diagnostic::error(message, read).also(bound, "bound here").help(help));
                }
            }
        }
        let of_last_step = match pattern.last_step() {
            Pattern::Repeat { body, .. } if let Pattern::Wait(timer) = body.without_suffixes() => Some(timer.span),
            _ => None,
        };
        for &reminder in self.reminders.iter().filter(|&&reminder| Some(reminder) != of_last_step) {
            self.checker.error(reminder, "`every` goes only on a rule's last step", "for one wait, write `for`");
        }
    }
}
