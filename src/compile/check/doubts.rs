//! Warnings about rules that are legal, but probably not what was meant.

use foldhash::{HashMap, HashSet};

use super::emitted::Emitted;
use super::shape::{shortest, walk};
use crate::compile::expr::{Expr, ExprKind, Subject};
use crate::compile::rule::{Atom, Duration, Link, Pattern, Rule, RuleSet, Select};
use crate::compile::settings::Format;
use crate::event::time::format_span;
use crate::event::{Comparison, TypeId};
use crate::syntax::{Diagnostic, Diagnostics, Sources, Span, did_you_mean, quote};

const SYSTEM_TYPES: [&str; 8] = [
    "sys.Late",
    "sys.Rejected",
    "sys.Overflow",
    "sys.Gap",
    "sys.RulesChanged",
    "sys.Subscribed",
    "sys.Unsubscribed",
    "sys.Heartbeat",
];

/// Looks at the rules whose spans are not among the `faulty`.
pub fn warn(set: &RuleSet, faulty: &HashSet<Span>, sources: &Sources, diagnostics: &mut Diagnostics) {
    let sound_rules = || set.rules.iter().filter(|rule| !faulty.contains(&rule.span));
    let emitted = Emitted::new(set, sound_rules());
    // With an error, the declaration of a type may be what failed to parse.
    let all_types_are_known =
        set.input.format == Some(Format::Syslog) && set.input.type_field.is_none() && diagnostics.error_count() == 0;
    let known_types = all_types_are_known.then(|| {
        let declared = set.declarations.iter().map(|declaration| declaration.kind);
        declared.chain(set.rules.iter().map(|rule| rule.kind)).collect::<HashSet<TypeId>>()
    });
    for rule in sound_rules() {
        let mut doubts = Doubts { rule, set, sources, diagnostics, narrowed: None, repeated_labels: None };
        doubts.unknown_types(known_types.as_ref());
        walk(&rule.pattern, &mut |pattern| doubts.pattern(pattern));
        emitted.warn_of_absent_fields(rule, diagnostics);
    }
}

struct Doubts<'a> {
    rule: &'a Rule,
    set: &'a RuleSet,
    sources: &'a Sources,
    diagnostics: &'a mut Diagnostics,
    /// Whether the rule has an `unless`, a `where` or an aggregate, once that has been worked out.
    narrowed: Option<bool>,
    /// For each label, whether it can go on taking events, once that has been worked out.
    repeated_labels: Option<Vec<bool>>,
}

impl<'a> Doubts<'a> {
    fn atom(&self, pattern: &Pattern) -> Option<&'a Atom> {
        if let Pattern::Atom(id) = pattern { Some(&self.rule.atoms[*id as usize]) } else { None }
    }

    fn type_name(&self, atom: &Atom) -> &'a str {
        atom.kind.and_then(|kind| self.set.schema.type_name(kind)).unwrap_or("any")
    }

    fn push(&mut self, doubt: Option<Diagnostic>) {
        if let Some(doubt) = doubt {
            self.diagnostics.push(doubt);
        }
    }

    fn pattern(&mut self, pattern: &Pattern) {
        match pattern {
            _ if !self.diagnostics.wants_warnings() => {}
            Pattern::Where(_, condition) if self.rule.select == Select::Next => {
                self.joins_in_where(&self.rule.conditions[*condition as usize]);
            }
            Pattern::Chain(links) => links.windows(2).for_each(|pair| self.push(self.restarted_absence(pair))),
            Pattern::Within(body, limit) => self.push(too_short(body, *limit)),
            Pattern::Both(sides) => match &sides[..] {
                [Pattern::Within(body, limit), Pattern::Wait(timer)] if limit.span == timer.span => {
                    let doubt = self.skipped_readings(body, *timer);
                    self.push(doubt);
                }
                _ => self.twin_sides(sides),
            },
            _ => {}
        }
    }

    fn unknown_types(&mut self, known: Option<&HashSet<TypeId>>) {
        for atom in &self.rule.atoms {
            let (name, Some(kind)) = (self.type_name(atom), atom.kind) else { continue };
            let help = if !self.diagnostics.wants_warnings() || SYSTEM_TYPES.contains(&name) {
                continue;
            } else if name.starts_with("sys.") {
                did_you_mean(name, SYSTEM_TYPES).unwrap_or(format!("the engine's are {}", SYSTEM_TYPES.join(", ")))
            } else if known.is_some_and(|known| !known.contains(&kind)) {
                let declared = self.set.declarations.iter().map(|declaration| declaration.name.as_str());
                did_you_mean(name, declared.chain(self.set.rules.iter().map(|rule| rule.name.as_str())))
                    .unwrap_or_else(|| format!("declare it: {}", quote(&format!("event {name} where …"))))
            } else {
                continue;
            };
            let message = format!("no event will have the type {}", quote(name));
            self.diagnostics.push(Diagnostic::warning(message, atom.span).help(help));
        }
    }

    /// `o: Order -> p: Paid where p.id == o.id`
    fn joins_in_where(&mut self, condition: &Expr) {
        let (left, right) = match &condition.kind {
            ExprKind::And(terms) => return terms.iter().for_each(|term| self.joins_in_where(term)),
            ExprKind::Compare(Comparison::Equal, left, right) => (left, right),
            _ => return,
        };
        let (ExprKind::Read(a, _), ExprKind::Read(b, _)) = (&left.kind, &right.kind) else { return };
        let later = match (*a, *b) {
            (Subject::Label(a), Subject::Label(b)) if a != b => Some(a.max(b)),
            (Subject::Label(_), Subject::This) | (Subject::This, Subject::Label(_)) => None,
            _ => return,
        };
        let rule = self.rule;
        let repeated = self.repeated_labels.get_or_insert_with(|| repeated_labels(rule));
        if later.map_or(repeated.last() == Some(&true), |label| repeated[label as usize]) {
            return;
        }
        let doubt = Diagnostic::warning(
            "`where` tests only the first event that fits, and does not look for another",
            condition.span,
        );
        self.diagnostics
            .push(doubt.help("pair the events with `by`, or test in the later step, as in `Paid(id == o.id)`"));
    }

    /// `Down+ -> not Up for 5m`
    fn restarted_absence(&self, pair: &[Link]) -> Option<Diagnostic> {
        let (Pattern::Repeat { body, most: None, .. }, Pattern::Unless(wait, absent)) = (&pair[0].step, &pair[1].step)
        else {
            return None;
        };
        let (Pattern::Wait(timer), absent) = (&**wait, &self.rule.atoms[*absent as usize]) else { return None };
        let repeated = self.atom(body)?;
        // `Beat+ -> not Beat for 5m` means the silence to start again.
        let (taken, barred) = (self.sources.snippet(repeated.span), self.sources.snippet(absent.span));
        if absent.kind.is_none() || absent.kind == repeated.kind && (absent.condition.is_none() || taken == barred) {
            return None;
        }
        let length = format_span(timer.nanos);
        let doubt = Diagnostic::warning(format!("each {} starts the {length} again", quote(taken)), timer.span);
        let meant = quote(&format!("{taken}+ for {length} unless {barred}"));
        Some(doubt.also(repeated.span, "repeated").help(format!("to count from the first, write {meant}")))
    }

    /// `Temp(v > 80)+ for 5m`
    fn skipped_readings(&mut self, repetition: &Pattern, timer: Duration) -> Option<Diagnostic> {
        let Pattern::Repeat { body, least: 1, most: None } = repetition else { return None };
        let (rule, atom) = (self.rule, self.atom(body)?);
        let condition = self.sources.snippet(atom.condition.as_ref()?.span);
        if rule.select == Select::Strict || *self.narrowed.get_or_insert_with(|| is_narrowed(rule)) {
            return None;
        }
        let opposite = quote(&format!("unless {}(not ({condition}))", self.type_name(atom)));
        let doubt = Diagnostic::warning(
            "events that fail the condition are skipped, so one that passes is enough",
            atom.span.to(timer.span),
        );
        Some(doubt.help(format!("to require it all the time, add {opposite}")))
    }

    /// `Login & Login`
    fn twin_sides(&mut self, sides: &[Pattern]) {
        let mut seen = HashMap::default();
        let twins = sides
            .iter()
            .filter_map(|side| self.atom(side))
            .find_map(|atom| seen.insert(self.sources.snippet(atom.span), atom.span).map(|first| (first, atom.span)));
        self.push(twins.map(|(first, second)| {
            let meant = quote(&format!("{}{{2}}", self.sources.snippet(first)));
            let doubt = Diagnostic::warning("one event serves both sides of `&`", second).also(first, "the same");
            doubt.help(format!("for two events, write {meant}"))
        }));
    }
}

fn too_short(body: &Pattern, limit: Duration) -> Option<Diagnostic> {
    let needed = Some(shortest(body)).filter(|&needed| needed > limit.nanos).map(format_span)?;
    let doubt = Diagnostic::warning(format!("this can never match: the timers inside take {needed}"), limit.span);
    Some(
        doubt.help(format!(
            "allow at least {needed}, or put only the steps that it should limit in parentheses with it"
        )),
    )
}

fn is_narrowed(rule: &Rule) -> bool {
    let mut has_unless = false;
    walk(&rule.pattern, &mut |pattern| {
        has_unless |= matches!(pattern, Pattern::Unless(body, _) if !matches!(**body, Pattern::Wait(_)));
    });
    let tests = rule.atoms.iter().filter_map(|atom| atom.condition.as_ref());
    let mut expressions = tests.chain(rule.emit.iter().map(|(_, value)| value)).flat_map(Expr::descendants);
    has_unless
        || !rule.conditions.is_empty()
        || expressions.any(|expr| matches!(expr.kind, ExprKind::Count(_) | ExprKind::Aggregate(..)))
}

/// For each label, whether a repetition holds it; then, last, whether one holds the last atom.
fn repeated_labels(rule: &Rule) -> Vec<bool> {
    fn mark(pattern: &Pattern, inside: bool, rule: &Rule, repeated: &mut [bool]) {
        if let Pattern::Atom(id) = pattern {
            repeated[rule.labels.len()] = inside;
            if let Some(label) = rule.atoms[*id as usize].label {
                repeated[label as usize] |= inside;
            }
        }
        let inside = inside || matches!(pattern, Pattern::Repeat { .. });
        pattern.parts().for_each(|part| mark(part, inside, rule, repeated));
    }
    let mut repeated = vec![false; rule.labels.len() + 1];
    mark(&rule.pattern, false, rule, &mut repeated);
    repeated
}
