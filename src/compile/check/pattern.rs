//! Checks patterns: expands their shorthand, and separates the look-behinds.

use super::checker::Checker;
use super::expression::Place;
use super::labels::{Labels, Side};
use super::pattern_properties::{may_be_empty, may_take_nothing, opening_timer};
use crate::compile::expr::{Expr, ExprKind, Subject};
use crate::compile::rule::{Atom, AtomId, AtomRange, ConditionId, Length, Limit, Link, LookBehind, Pattern};
use crate::event::Value;
use crate::syntax::tree::{self, ConnectiveKind, Lasting, OneOf, RepeatKind, StepKind, Suffix, Word};
use crate::syntax::{Diagnostic, MAX_NESTING, Span, too_deep};

/// Checks one rule's pattern, and gathers what it refers to.
pub struct PatternChecker<'c, 's> {
    pub checker: &'c mut Checker<'s>,
    pub labels: Labels<'s>,
    pub atoms: Vec<Atom>,
    pub conditions: Vec<Expr>,
    /// Each with the text from the start of what it limits to its own end.
    pub limits: Vec<(Limit, Span)>,
    /// Where each `every` is.
    pub reminders: Vec<Span>,
    pub look_behinds: Vec<LookBehind>,
}

/// How many parentheses are around a pattern, and how many suffixes apply to it.
#[derive(Clone, Copy, Default)]
struct Depth {
    groups: usize,
    suffixes: usize,
}

impl<'c, 's> PatternChecker<'c, 's> {
    pub fn new(checker: &'c mut Checker<'s>, labels: Labels<'s>) -> Self {
        PatternChecker {
            checker,
            labels,
            atoms: Vec::new(),
            conditions: Vec::new(),
            limits: Vec::new(),
            reminders: Vec::new(),
            look_behinds: Vec::new(),
        }
    }

    /// Checks a rule's whole pattern. `None` once an error has been reported.
    pub fn top_level(&mut self, tree: &tree::Pattern<'s>) -> Option<Pattern> {
        if find_look_behinds(tree, &mut self.labels.look_behinds_end) {
            let help = "say what comes after, as in `not A for 5m -> B`; a silence is `A -> not A for 5m`";
            self.checker.error(tree.chain_span(), "this pattern takes no event", help);
            return None;
        }
        let pattern = self.pattern(tree, Depth::default())?;
        if may_be_empty(&pattern) {
            let help = "make one step required: `A+` is one or more, where `A*` and `A?` may be none";
            self.checker.error(tree.chain_span(), "this pattern could match no event at all", help);
        } else if let Some(timer) = opening_timer(&pattern) {
            let help = match self.period() {
                Some(_) => "a period begins with an event, so write `+` for `*`; a silence is `A -> not A every 1h`",
                None => "a timer counts from the event before it, so begin with a step that must take one",
            };
            self.checker.error(timer, "a match could begin with this timer", help);
        }
        self.check_limits(&pattern);
        Some(pattern)
    }

    fn pattern(&mut self, tree: &tree::Pattern<'s>, depth: Depth) -> Option<Pattern> {
        let depth = Depth { suffixes: depth.suffixes + tree.suffixes.len(), ..depth };
        if depth.groups.max(depth.suffixes) > MAX_NESTING {
            self.checker.diagnostics.push(too_deep("pattern", tree.chain_span()));
            return None;
        }
        let mut pattern = self.chain(tree, depth);
        for suffix in &tree.suffixes {
            pattern = self.suffixed(pattern.map(Box::new), suffix, tree.chain_span());
        }
        pattern
    }

    fn suffixed(&mut self, body: Option<Box<Pattern>>, suffix: &Suffix<'s>, body_span: Span) -> Option<Pattern> {
        match suffix {
            Suffix::Within(limit) => {
                let limit = self.duration(Lasting::For, limit, body_span);
                Some(Pattern::Within(body?, limit))
            }
            Suffix::Unless(events) => {
                let atoms = self.one_of(events, "unless");
                Some(Pattern::Unless(body?, atoms))
            }
            Suffix::Where(condition) => {
                self.conditions.push(self.checker.expression(condition, Place::Rule(&self.labels)));
                Some(Pattern::Where(body?, ConditionId::from_index(self.conditions.len() - 1)))
            }
        }
    }

    fn chain(&mut self, tree: &tree::Pattern<'s>, depth: Depth) -> Option<Pattern> {
        let kind = self.connective_kind(tree);
        let mut steps = Vec::with_capacity(tree.rest.len() + 1);
        for step in tree.steps() {
            if kind == Some(ConnectiveKind::Both) {
                self.labels.sides.push(Side { all_sides: tree.chain_span(), this_side: step.span });
                steps.extend(self.step(step, depth));
                self.labels.sides.pop();
            } else {
                steps.extend(self.step(step, depth));
            }
        }
        if steps.len() < tree.steps().count() {
            return None;
        }
        let kind = kind?;
        let errors_before = self.checker.diagnostics.error_count();
        self.check_step_positions(tree, kind, &steps);
        if self.checker.diagnostics.error_count() > errors_before {
            return None;
        }
        match kind {
            ConnectiveKind::Either => Some(Pattern::Either(steps)),
            ConnectiveKind::Both => Some(Pattern::Both(steps)),
            ConnectiveKind::Then | ConnectiveKind::StrictlyThen => Some(self.linked(tree, steps)),
        }
    }

    /// Makes a chain without the look-behinds. A group of only look-behinds becomes an empty chain, which its parent
    /// leaves out in turn.
    fn linked(&self, tree: &tree::Pattern<'s>, mut steps: Vec<Pattern>) -> Pattern {
        let look_behinds = tree.steps().take_while(|step| step.span.end <= self.labels.look_behinds_end).count();
        if steps.len() == look_behinds + 1 {
            return steps.swap_remove(look_behinds);
        }
        let mut links = Vec::with_capacity(steps.len() - look_behinds);
        for (index, step) in steps.into_iter().enumerate().skip(look_behinds) {
            links.push(Link { strong: index > look_behinds && follows_semicolon(tree, index), step });
        }
        Pattern::Chain(links)
    }

    /// What joins all the steps, with `;` counted as `->`.
    fn connective_kind(&mut self, tree: &tree::Pattern<'s>) -> Option<ConnectiveKind> {
        let family = |kind| if kind == ConnectiveKind::StrictlyThen { ConnectiveKind::Then } else { kind };
        let Some((first, _)) = tree.rest.first() else { return Some(ConnectiveKind::Then) };
        let Some((other, _)) = tree.rest.iter().find(|(connective, _)| family(connective.kind) != family(first.kind))
        else {
            return Some(family(first.kind));
        };
        let a = self.checker.sources.snippet(first.span);
        let b = self.checker.sources.snippet(other.span);
        let error = Diagnostic::error(format!("`{a}` and `{b}` do not mix without parentheses"), other.span)
            .also(first.span, "the other operator")
            .help(format!("write `(A {a} B) {b} C` or `A {a} (B {b} C)`"));
        self.checker.diagnostics.push(error);
        None
    }

    /// Reports each bare `not` that has no end, and each alternative that could be empty.
    fn check_step_positions(&mut self, tree: &tree::Pattern<'s>, kind: ConnectiveKind, steps: &[Pattern]) {
        let is_bare_not = |step: &Pattern| matches!(step, Pattern::Not(_));
        if kind != ConnectiveKind::Either && !steps.iter().any(is_bare_not) {
            return;
        }
        let timed_behind = |step: &tree::Step<'_>| step.span.end <= self.labels.look_behinds_end && has_timer(step);
        let written: Vec<_> = tree.steps().collect();
        let last_required =
            (0..steps.len()).rfind(|&index| !may_be_empty(&steps[index]) || timed_behind(written[index]));
        for (index, (step, span)) in steps.iter().zip(written.iter().map(|step| step.span)).enumerate() {
            let (message, help) = match step {
                Pattern::Not(_) if kind != ConnectiveKind::Then => (
                    "a bare `not` has no end inside `|` or `&`",
                    "say how long, as in `not B for 5m`, or write `P unless B`",
                ),
                Pattern::Not(_) if last_required.is_none_or(|required| required < index) => (
                    "this `not` never ends, because no step has to come after it",
                    "say how long, as in `not B for 5m`, or follow it with a required step",
                ),
                Pattern::Not(_) if follows_semicolon(tree, index) => {
                    ("a bare `not` cannot follow `;`", "put the `;` after it, as in `A -> not B ; C`")
                }
                _ if kind == ConnectiveKind::Either && may_be_empty(step) => (
                    "this alternative could be empty, so it would always win",
                    "make it required, and the whole choice optional, as in `(A | B)?`",
                ),
                _ => continue,
            };
            self.checker.error(span, message, help);
        }
    }

    fn step(&mut self, step: &tree::Step<'s>, depth: Depth) -> Option<Pattern> {
        let body = match &step.kind {
            StepKind::Wait(timer) => return Some(Pattern::Wait(self.duration(Lasting::For, timer, step.span))),
            StepKind::WaitUntil(timer) => return Some(Pattern::Wait(self.duration(Lasting::Until, timer, step.span))),
            StepKind::Not(events) => return self.absence(events, step),
            StepKind::Atom(label, atom) => {
                let condition = self.condition(atom, None);
                match condition {
                    Some(seconds) if self.is_timer(step, &seconds) => {
                        return Some(Pattern::Wait(self.seconds(seconds, step.span, step.span)));
                    }
                    _ => Pattern::Atom(self.add_atom(*label, atom, condition)),
                }
            }
            StepKind::Group(inner) => self.pattern(inner, Depth { groups: depth.groups + 1, ..depth })?,
        };
        self.repeated(body, step)
    }

    /// `wait (o.terms)` has the form of an event of the type `wait`, which it is if it has a test, as `wait(v > 1)` and
    /// `wait(urgent)` do.
    fn is_timer(&self, step: &tree::Step<'s>, inside: &Expr) -> bool {
        let StepKind::Atom(None, atom) = &step.kind else { return false };
        let sources = self.checker.sources;
        if step.repeat.is_some()
            || step.lasting.is_some()
            || atom.name.as_ref().is_none_or(|name| sources.snippet(name.span) != "wait")
        {
            return false;
        }
        let is_flag =
            matches!(inside.kind, ExprKind::Read(Subject::This, _)) && sources.snippet(atom.span).starts_with("wait(");
        let is_test = inside.is_condition() || matches!(inside.constant(), Some(Value::Bool(_)));
        !is_test && !is_flag
    }

    fn absence(&mut self, events: &OneOf<'s>, step: &tree::Step<'s>) -> Option<Pattern> {
        let atoms = self.one_of(events, "not");
        if let Some((Lasting::Per, timed)) = &step.lasting {
            let help = "to report each period of silence, write `every`; for one, write `for`";
            self.checker.error(timed.span, "`per` goes only after a repetition", help);
            return None;
        }
        let lasting = step.lasting.as_ref().map(|(word, timed)| (*word, self.duration(*word, timed, step.span)));
        if step.span.end <= self.labels.look_behinds_end {
            let reach = match lasting {
                None => None,
                Some((Lasting::For, duration)) if let Length::Fixed(nanos) = duration.length => Some(nanos),
                Some((_, duration)) => {
                    let help = "a `not` at the start looks back from the first event; say how far, as in `for 5m`";
                    self.checker.error(duration.span, "a look-behind's span is constant", help);
                    return None;
                }
            };
            self.look_behinds.extend(atoms.iter().map(|atom| LookBehind { atom, reach }));
        }
        let Some((word, duration)) = lasting else { return Some(Pattern::Not(atoms)) };
        let absence = Pattern::Unless(Box::new(Pattern::Wait(duration)), atoms);
        if word != Lasting::Every {
            return Some(absence);
        }
        self.reminders.push(duration.span);
        Some(Pattern::Repeat { body: Box::new(absence), least: 1, most: None })
    }

    fn repeated(&mut self, body: Pattern, step: &tree::Step<'s>) -> Option<Pattern> {
        let misplaced = match (&step.lasting, &step.repeat) {
            (Some((Lasting::Every, timed)), _) => Some((
                timed.span,
                "`every` goes only after a `not`",
                "to count in each period, write `A+ per 5m`; to remind, write `not Closed every 5m`",
            )),
            (Some((Lasting::Per, timed)), None) => Some((
                timed.span,
                "`per` goes only after a repetition",
                "to collect each period's events, write `A+ per 1h`",
            )),
            (Some((_, timed)), None) => Some((
                timed.span,
                "`for` goes only after a repetition or a `not`",
                "to collect for that long, write `A+ for 5m`; for a time limit, write `within 5m`",
            )),
            _ => None,
        };
        if let Some((span, message, help)) = misplaced {
            self.checker.error(span, message, help);
            return None;
        }
        let Some(repeat) = &step.repeat else { return Some(body) };
        let lasting = step.lasting.as_ref().map(|(word, timed)| self.duration(*word, timed, step.span));
        let (least, most) = self.counts(repeat)?;
        if may_take_nothing(&body) {
            let help = "make one of its steps a required event, as in `(A -> B?)+`";
            self.checker.error(step.span, "a repetition of this could take no event", help);
            return None;
        }
        let repeated = Pattern::Repeat { body: Box::new(body), least, most };
        Some(match lasting {
            Some(lasting) => Pattern::Both(vec![Pattern::Within(Box::new(repeated), lasting), Pattern::Wait(lasting)]),
            None => repeated,
        })
    }

    fn counts(&mut self, repeat: &tree::Repeat<'s>) -> Option<(u32, Option<u32>)> {
        let (least, most) = match repeat.kind {
            RepeatKind::Star => (0, None),
            RepeatKind::Plus => (1, None),
            RepeatKind::Optional => (0, Some(1)),
            RepeatKind::Counted(least, None) => (self.checker.count(least)?, None),
            RepeatKind::Counted(least, Some(most)) => (self.checker.count(least)?, Some(self.checker.count(most)?)),
        };
        match most {
            Some(most) if most < least => {
                let error = Diagnostic::error("the least count is above the most", repeat.span);
                self.checker.diagnostics.push(error.write(&format!("{{{most},{least}}}")));
            }
            Some(0) => {
                let help = "to say that it does not happen, write `not`";
                self.checker.error(repeat.span, "this repetition takes no event", help);
            }
            _ => return Some((least, most)),
        }
        None
    }

    /// The events after `word`, which is `not`, `unless` or `suppress until`.
    pub fn one_of(&mut self, events: &OneOf<'s>, word: &'static str) -> AtomRange {
        let atoms = match events {
            OneOf::Atom(atom) => vec![&**atom],
            OneOf::Group(pattern, span) => plain_alternatives(pattern).unwrap_or_else(|| {
                let help = "join several events with `|`, or detect the pattern in a `private rule` and name that";
                self.checker.error(*span, format!("`{word}` takes one event, not a pattern"), help);
                Vec::new()
            }),
        };
        let first = AtomId::from_index(self.atoms.len());
        for atom in &atoms {
            let condition = self.condition(atom, (word == "suppress until").then_some("`suppress until`"));
            self.add_atom(None, atom, condition);
        }
        AtomRange { first, count: atoms.len() as u32 }
    }

    /// `apart` names the clause, if the atom is no part of the pattern.
    fn condition(&mut self, atom: &tree::Atom<'s>, apart: Option<&'static str>) -> Option<Expr> {
        let place = apart.map_or(Place::Rule(&self.labels), |clause| Place::Apart(&self.labels, clause));
        atom.condition.as_ref().map(|test| self.checker.expression(test, place))
    }

    fn add_atom(&mut self, written_label: Option<Word<'s>>, atom: &tree::Atom<'s>, condition: Option<Expr>) -> AtomId {
        let label = written_label.and_then(|label| self.labels.id(label.name()));
        if let (Some(label), Some(written)) = (label, written_label)
            && let Some(error) = self.labels.error_in_binding(label, written.span)
        {
            self.checker.diagnostics.push(error);
        }
        let kind = atom.name.as_ref().map(|name| self.checker.schema.add_type(&name.dotted()));
        self.atoms.push(Atom { label, kind, condition, span: atom.span });
        AtomId::from_index(self.atoms.len() - 1)
    }
}

/// The atoms of `A | B(v > 1)`. `None` if the pattern has anything else.
fn plain_alternatives<'t, 's>(pattern: &'t tree::Pattern<'s>) -> Option<Vec<&'t tree::Atom<'s>>> {
    if !pattern.suffixes.is_empty()
        || pattern.rest.iter().any(|(connective, _)| connective.kind != ConnectiveKind::Either)
    {
        return None;
    }
    let atom_of = |step: &'t tree::Step<'s>| match step {
        tree::Step { kind: StepKind::Atom(None, atom), repeat: None, lasting: None, .. } => Some(&**atom),
        _ => None,
    };
    pattern.steps().map(atom_of).collect()
}

/// Moves `end` past the `not` steps that lead the pattern, and says whether it has nothing else.
fn find_look_behinds(pattern: &tree::Pattern<'_>, end: &mut u32) -> bool {
    let is_sequence = |kind| matches!(kind, ConnectiveKind::Then | ConnectiveKind::StrictlyThen);
    if !pattern.rest.iter().all(|(connective, _)| is_sequence(connective.kind)) {
        return false;
    }
    let end_before = *end;
    for step in pattern.steps() {
        let is_look_behind = match &step.kind {
            StepKind::Not(_) => true,
            StepKind::Group(inner) => step.repeat.is_none() && find_look_behinds(inner, end),
            StepKind::Atom(..) | StepKind::Wait(_) | StepKind::WaitUntil(_) => false,
        };
        if !is_look_behind {
            return false;
        }
        *end = step.span.end;
    }
    if !pattern.suffixes.is_empty() {
        // Taking the steps away would leave the suffixes with nothing to apply to.
        *end = end_before;
        return false;
    }
    true
}

fn follows_semicolon(pattern: &tree::Pattern<'_>, step_index: usize) -> bool {
    if step_index == 0 {
        return false;
    }
    let (connective, _) = &pattern.rest[step_index - 1];
    connective.kind == ConnectiveKind::StrictlyThen
}

fn has_timer(step: &tree::Step<'_>) -> bool {
    step.lasting.is_some() || matches!(&step.kind, StepKind::Group(inner) if inner.steps().any(has_timer))
}
