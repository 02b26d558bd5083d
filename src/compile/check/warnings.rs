//! Warnings about rules that are legal, but probably not what was meant.

use foldhash::{HashMap, HashSet};

use super::pattern_properties::shortest_duration;
use super::suffix_aggregates;
use super::unemitted_fields::EmittedFields;
use crate::compile::expr::{Expr, ExprKind, Subject};
use crate::compile::rule::{Atom, Duration, KeyPart, Length, Pattern, Rule, RuleSet, Select};
use crate::compile::settings::{Format, InputSettings};
use crate::event::time::format_span;
use crate::event::{Comparison, Path, TypeId};
use crate::syntax::{Diagnostic, Diagnostics, Sources, Span, quote};

pub const SYSTEM_TYPES: [&str; 12] = [
    "sys.Late",
    "sys.Rejected",
    "sys.Overflow",
    "sys.Gap",
    "sys.RulesChanged",
    "sys.InputDown",
    "sys.InputUp",
    "sys.LinkDown",
    "sys.LinkUp",
    "sys.Subscribed",
    "sys.Unsubscribed",
    "sys.Heartbeat",
];

/// Skips the rules whose spans are in `with_errors`.
pub fn warn(set: &RuleSet, with_errors: &HashSet<Span>, sources: &Sources, diagnostics: &mut Diagnostics) {
    let sound_rules = || set.rules.iter().filter(|rule| !with_errors.contains(&rule.span));
    let emitted = EmittedFields::new(set, sound_rules());
    // With an error, the declaration of a type may be what failed to parse.
    let has_no_types = |input: &InputSettings| {
        input.format == Some(Format::Syslog) && input.type_field.is_none() && input.unpack.is_none()
    };
    let all_types_are_known = has_no_types(&set.input)
        && set.named_inputs.iter().all(|named| has_no_types(&named.settings))
        && diagnostics.error_count() == 0;
    let mut known_types: Option<HashSet<TypeId>> = None;
    if all_types_are_known {
        let declared = set.declarations.iter().map(|declaration| declaration.kind);
        known_types = Some(declared.chain(set.rules.iter().map(|rule| rule.kind)).collect());
    }
    for rule in sound_rules() {
        let mut warnings = RuleWarnings { rule, set, sources, diagnostics, has_other_tests: None, repeated: None };
        warnings.unknown_types(known_types.as_ref());
        warnings.reads_of_computed_key();
        rule.pattern.walk(&mut |pattern| warnings.pattern(pattern));
        suffix_aggregates::warn(rule, sources, diagnostics);
        emitted.warn_of_absent_fields(rule, diagnostics);
    }
}

struct RuleWarnings<'a> {
    rule: &'a Rule,
    set: &'a RuleSet,
    sources: &'a Sources,
    diagnostics: &'a mut Diagnostics,
    /// These two are worked out when first needed.
    has_other_tests: Option<bool>,
    repeated: Option<Repeated>,
}

impl<'a> RuleWarnings<'a> {
    fn atom(&self, pattern: &Pattern) -> Option<&'a Atom> {
        if let Pattern::Atom(id) = pattern { Some(&self.rule.atoms[*id]) } else { None }
    }

    fn type_name(&self, atom: &Atom) -> &'a str {
        atom.kind.and_then(|kind| self.set.schema.type_name(kind)).unwrap_or("any")
    }

    fn pattern(&mut self, pattern: &Pattern) {
        if !self.diagnostics.wants_warnings() {
            return;
        }
        match pattern {
            Pattern::Where(_, condition) if self.rule.select == Select::Next => {
                for part in self.rule.conditions[*condition].conjuncts() {
                    self.join_in_where(part);
                }
            }
            Pattern::Chain(links) => {
                for pair in links.windows(2) {
                    self.restarted_absence(&pair[0].step, &pair[1].step);
                    self.hold_after_a_step(&pair[1].step);
                }
            }
            Pattern::Within(body, limit) => self.window_too_short(body, *limit),
            Pattern::Both(sides) => match pattern.as_collection() {
                Some((repetition, timer)) => {
                    self.skipped_failures(repetition, timer);
                    self.most_that_limits_nothing(repetition, timer);
                }
                None => self.identical_sides(sides),
            },
            _ => {}
        }
    }

    fn unknown_types(&mut self, known: Option<&HashSet<TypeId>>) {
        for atom in &self.rule.atoms {
            let Some(kind) = atom.kind else { continue };
            let name = self.type_name(atom);
            if !self.diagnostics.wants_warnings() || SYSTEM_TYPES.contains(&name) {
                continue;
            }
            let warning = || Diagnostic::warning(format!("no event will have the type {}", quote(name)), atom.span);
            if name.starts_with("sys.") {
                let help = format!("the engine's are {}", SYSTEM_TYPES.join(", "));
                self.diagnostics.push(warning().help(help).or_respell(name, SYSTEM_TYPES));
            } else if known.is_some_and(|known| !known.contains(&kind)) {
                let declared = self.set.declarations.iter().map(|declaration| declaration.name.as_str());
                let defined = declared.chain(self.set.rules.iter().map(|rule| rule.name.as_str()));
                let help = format!("declare it: {}", quote(&format!("event {name} where …")));
                self.diagnostics.push(warning().help(help).or_respell(name, defined));
            }
        }
    }

    /// `by net: subnet(ip, 24) { match A(net != "10.0.0.0/24") }`
    fn reads_of_computed_key(&mut self) {
        let rule = self.rule;
        for part in &rule.key {
            let KeyPart::Computed(computed) = part else { continue };
            let (name, value) = &**computed;
            let Some(field) = self.set.schema.field_id(&Path::name(name)) else { continue };
            // A key that is made from a field of its own name shows that the events have one.
            if rule.key.iter().any(|part| part.fields().contains(&field)) {
                continue;
            }
            let expressions = rule.atom_conditions().chain(rule.result_expressions());
            let mut reads = expressions.flat_map(|expr| expr.reads().fields().collect::<Vec<_>>());
            let is_bare = |span: Span| !self.sources.snippet(span).starts_with("this.");
            let Some(read) = reads.find(|it| it.field == field && it.subject == Subject::This && is_bare(it.span))
            else {
                continue;
            };
            let message = format!("this reads the event's field {}, and not the key of that name", quote(name));
            let for_key = quote(self.sources.snippet(value.span));
            let for_field = quote(&format!("this.{}", self.sources.snippet(read.span)));
            let help = format!("for the key, write {for_key} again; for the field, write {for_field}");
            self.diagnostics.push(Diagnostic::warning(message, read.span).also(value.span, "the key").help(help));
        }
    }

    /// `o: Order -> p: Paid where p.id == o.id`
    fn join_in_where(&mut self, condition: &Expr) {
        let ExprKind::Compare(Comparison::Equal, left, right, _) = &condition.kind else { return };
        let (ExprKind::Read(a, _), ExprKind::Read(b, _)) = (&left.kind, &right.kind) else { return };
        let rule = self.rule;
        let repeated = self.repeated.get_or_insert_with(|| Repeated::of(rule));
        let later_event_is_repeated = match (*a, *b) {
            (Subject::Label(a), Subject::Label(b)) if a != b => repeated.labels[a.max(b)],
            (Subject::Label(_), Subject::This) | (Subject::This, Subject::Label(_)) => repeated.last_atom,
            _ => return,
        };
        if later_event_is_repeated {
            return;
        }
        let message = "`where` tests only the first event that fits, and does not look for another";
        let help = "pair the events with `by`, or test in the later step, as in `Paid(id == o.id)`";
        self.diagnostics.push(Diagnostic::warning(message, condition.span).help(help));
    }

    /// `Down+ -> not Up for 5m`
    fn restarted_absence(&mut self, step: &Pattern, next_step: &Pattern) {
        let Pattern::Repeat { body, most: None, .. } = step else { return };
        let Some(repeated) = self.atom(body) else { return };
        let Pattern::Unless(wait, absent) = next_step else { return };
        let Pattern::Wait(timer) = &**wait else { return };
        let Length::Fixed(nanos) = timer.length else { return };
        let repeated_text = self.sources.snippet(repeated.span);
        // In `Beat+ -> not Beat for 5m`, restarting the timer is what the writer wants.
        let covers_repeated = |absent: &Atom| {
            let is_same_test = absent.condition.is_none() || repeated_text == self.sources.snippet(absent.span);
            absent.kind.is_none() || (absent.kind == repeated.kind && is_same_test)
        };
        let absent = || absent.iter().map(|atom| &self.rule.atoms[atom]);
        if absent().any(covers_repeated) {
            return;
        }
        let texts: Vec<&str> = absent().map(|atom| self.sources.snippet(atom.span)).collect();
        let absent_text = if let [only] = texts[..] { only.to_owned() } else { format!("({})", texts.join(" | ")) };
        let length = format_span(nanos);
        let message = format!("each {} starts the {length} again", quote(repeated_text));
        let meant = quote(&format!("{repeated_text}+ for {length} unless {absent_text}"));
        let warning = Diagnostic::warning(message, timer.span).also(repeated.span, "repeated");
        self.diagnostics.push(warning.help(format!("to count from the first, write {meant}")));
    }

    /// `Temp(v > 80)+ for 5m`
    fn skipped_failures(&mut self, repetition: &Pattern, timer: Duration) {
        let Pattern::Repeat { body, least: 1, most: None } = repetition else { return };
        let Some(atom) = self.atom(body) else { return };
        let Some(condition) = &atom.condition else { return };
        let rule = self.rule;
        if rule.select == Select::Strict || *self.has_other_tests.get_or_insert_with(|| has_other_tests(rule)) {
            return;
        }
        let opposite =
            quote(&format!("unless {}(not ({}))", self.type_name(atom), self.sources.snippet(condition.span)));
        let message = "events that fail the condition are skipped, so one that passes is enough";
        let help = format!("to require it all the time, add {opposite}");
        self.diagnostics.push(Diagnostic::warning(message, atom.span.to(timer.span)).help(help));
    }

    /// `Made -> Stored{0,2} for 5m`
    fn most_that_limits_nothing(&mut self, repetition: &Pattern, timer: Duration) {
        let Pattern::Repeat { body, least: 0, most: Some(most) } = repetition else { return };
        let Some(atom) = self.atom(body) else { return };
        // With a label, the rule may only want the first few.
        if self.rule.select == Select::Strict || atom.label.is_some() {
            return;
        }
        let (text, lasting) = (self.sources.snippet(atom.span), self.sources.snippet(timer.span));
        let meant = quote(&format!("x: {text}* {lasting} where count(x) < {}", most + 1));
        let message = format!("this always completes: any {} beyond {most} is passed over", quote(text));
        self.diagnostics.push(Diagnostic::warning(message, atom.span.to(timer.span)).help(format!("write {meant}")));
    }

    /// `Busy -> (Idle+ for 2m unless Busy)`
    fn hold_after_a_step(&mut self, step: &Pattern) {
        let mut inside = step;
        while let Pattern::Within(body, _) | Pattern::Where(body, _) = inside {
            inside = body;
        }
        let Pattern::Unless(held, ending) = inside else { return };
        let Some((Pattern::Repeat { least: 1.., .. }, timer)) = held.as_collection() else { return };
        let ending = self.rule.atoms[ending.first].span;
        let warning = Diagnostic::warning("this counts from the step before, not from its own first event", timer.span)
            .also(ending, "and the first of these ends the attempt for good")
            .help("detect the hold in a `private rule`, where each event starts it afresh, and name that rule here");
        self.diagnostics.push(warning);
    }

    /// `Login & Login`
    fn identical_sides(&mut self, sides: &[Pattern]) {
        let mut seen = HashMap::default();
        for side in sides {
            let Some(atom) = self.atom(side) else { continue };
            let text = self.sources.snippet(atom.span);
            if let Some(first) = seen.insert(text, atom.span) {
                let meant = quote(&format!("{text}{{2}}"));
                let warning =
                    Diagnostic::warning("one event serves both sides of `&`", atom.span).also(first, "the same");
                self.diagnostics.push(warning.help(format!("for two events, write {meant}")));
                return;
            }
        }
    }

    /// `A -> wait 10m within 5m`
    fn window_too_short(&mut self, body: &Pattern, limit: Duration) {
        let needed = shortest_duration(body);
        if self.rule.longest(limit).is_none_or(|longest| needed <= longest) {
            return;
        }
        let needed = format_span(needed);
        let message = format!("this can never match: the timers inside take {needed}");
        let help =
            format!("allow at least {needed}, or put only the steps that it should limit in parentheses with it");
        self.diagnostics.push(Diagnostic::warning(message, limit.span).help(help));
    }
}

/// Whether the rule has an `unless`, a `where` or an aggregate.
fn has_other_tests(rule: &Rule) -> bool {
    let mut has_unless = false;
    rule.pattern.walk(&mut |pattern| {
        // `not N for 5m` also expands to an `Unless`, around a `Wait`.
        has_unless |= matches!(pattern, Pattern::Unless(body, _) if !matches!(**body, Pattern::Wait(_)));
    });
    has_unless || !rule.conditions.is_empty() || rule.expressions().any(|expr| expr.reads().has_aggregate())
}

/// Which of a rule's labels, and whether its last atom, are inside a repetition.
struct Repeated {
    labels: Vec<bool>,
    last_atom: bool,
}

impl Repeated {
    fn of(rule: &Rule) -> Repeated {
        let mut repeated = Repeated { labels: vec![false; rule.labels.len()], last_atom: false };
        repeated.mark(&rule.pattern, false, rule);
        repeated
    }

    fn mark(&mut self, pattern: &Pattern, in_repetition: bool, rule: &Rule) {
        if let Pattern::Atom(id) = pattern {
            self.last_atom = in_repetition;
            if let Some(label) = rule.atoms[*id].label {
                self.labels[label] |= in_repetition;
            }
        }
        for part in pattern.parts() {
            self.mark(part, in_repetition || matches!(pattern, Pattern::Repeat { .. }), rule);
        }
    }
}
