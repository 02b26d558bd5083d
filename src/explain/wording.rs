//! One rule's parts, and an attempt's progress through them, in the rule's own words.

use super::steps::{Counts, Outcome, Step};
use super::why_false::was_false;
use crate::compile::rule::{AtomId, Duration, Length, LimitId, Pattern, Rule};
use crate::compile::{Program, RuleId, RuleProgram};
use crate::engine::Cause;
use crate::event::{Nanos, Path};
use crate::help::Setting;
use crate::syntax::{Sources, Span, one_line, quote};

/// An attempt's progress names only so many of its latest steps.
const STEPS_NAMED: usize = 4;

#[derive(Clone, Copy)]
pub struct Wording<'a> {
    pub rule: &'a Rule,
    pub rule_program: &'a RuleProgram,
    pub sources: &'a Sources,
    /// Sorted by atom.
    pub steps: &'a [Step],
}

impl<'a> Wording<'a> {
    pub fn new(program: &'a Program, id: RuleId, steps: &'a [Step]) -> Self {
        Wording { rule: &program.rules[id], rule_program: &program.rule_programs[id], sources: &program.sources, steps }
    }

    /// The fields of its `by`.
    pub fn key_names(&self) -> &'a [Path] {
        &self.rule_program.outputs[..self.rule.key.len()]
    }

    pub fn text(&self, span: Span) -> String {
        one_line(self.sources.snippet(span))
    }

    pub fn atom(&self, atom: AtomId) -> String {
        quote(&self.text(self.rule.atoms[atom].span))
    }

    pub fn duration(&self, duration: u32) -> String {
        quote(&self.text(self.rule_program.durations[duration as usize].span))
    }

    pub fn limit(&self, limit: LimitId) -> String {
        quote(&self.rule.limits[limit].text)
    }

    /// The `within` around the whole pattern, if there is one and it is constant.
    pub fn window(&self) -> Option<Nanos> {
        let mut outer = &self.rule.pattern;
        while let Pattern::Unless(body, _) | Pattern::Where(body, _) = outer {
            outer = body;
        }
        if let Pattern::Within(_, Duration { length: Length::Fixed(nanos), .. }) = outer { Some(*nanos) } else { None }
    }

    fn needed(&self, atom: AtomId) -> u32 {
        self.steps.binary_search_by_key(&atom, |step| step.atom).map_or(0, |index| self.steps[index].needed)
    }

    /// How many of `count` events for the atom bring an attempt closer to a match.
    pub fn useful_count(&self, atom: AtomId, count: u32) -> u32 {
        count.min(self.needed(atom).max(1))
    }

    /// The first step of which the attempt has too few events.
    pub fn lacking(&self, counts: &Counts) -> Option<AtomId> {
        self.steps.iter().find(|step| counts.of(step.atom) < step.needed).map(|step| step.atom)
    }

    /// "2 of 5 `Failed`", or "`Order` but no `Paid`".
    pub fn progress(&self, counts: &Counts) -> String {
        let left_out = counts.iter().len().saturating_sub(STEPS_NAMED);
        let mut parts = Vec::new();
        if left_out > 0 {
            parts.push("…".to_owned());
        }
        parts.extend(counts.iter().skip(left_out).map(|(atom, count)| self.step_progress(atom, count)));
        let had = parts.join(", ");
        match self.lacking(counts) {
            Some(atom) if counts.of(atom) == 0 => format!("{had} but no {}", self.atom(atom)),
            _ => had,
        }
    }

    fn step_progress(&self, atom: AtomId, count: u32) -> String {
        let needed = self.needed(atom);
        if count < needed {
            format!("{count} of {needed} {}", self.atom(atom))
        } else if count == 1 {
            self.atom(atom)
        } else {
            format!("{count} × {}", self.atom(atom))
        }
    }

    pub fn outcome(&self, outcome: Outcome) -> String {
        match outcome {
            Outcome::Detected => "detected".into(),
            Outcome::Suppressed => "matched, but suppressed".into(),
            Outcome::Waiting => "still waiting".into(),
            Outcome::Ended(Cause::WindowOver(duration)) => format!("{} ran out", self.duration(duration)),
            Outcome::Ended(Cause::Cancelled(atom)) => format!("cancelled by {}", self.atom(atom)),
            Outcome::Ended(Cause::BadLimit(limit)) => format!("could not work out {}", self.limit(limit)),
            Outcome::Ended(Cause::Interrupted) => "interrupted by an event that `select strict` does not skip".into(),
            Outcome::Ended(Cause::Detection) => "ended by another's detection".into(),
            Outcome::Ended(Cause::Dropped) => format!("dropped at the limit of live state ({})", Setting::MaxAttempts),
            Outcome::Ended(Cause::ConditionFalse(condition)) => match self.rule.conditions.get(condition.index()) {
                Some(condition) => was_false(condition, self.sources),
                None => "it could not go on".into(),
            },
        }
    }

    /// The outcome with the name of its kind, for a funnel.
    pub fn heading(&self, outcome: Outcome) -> String {
        match outcome {
            Outcome::Ended(Cause::WindowOver(_)) => format!("window over: {}", self.outcome(outcome)),
            Outcome::Ended(Cause::ConditionFalse(_)) => format!("condition false: {}", self.outcome(outcome)),
            _ => self.outcome(outcome),
        }
    }
}
