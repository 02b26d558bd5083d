//! A pattern as a list of steps, by which an attempt's progress is measured and put in words.

use smallvec::SmallVec;

use crate::compile::rule::{AtomId, Pattern, Rule};
use crate::compile::{Machine, Program, RuleId};
use crate::engine::Cause;
use crate::event::Nanos;
use crate::syntax::{Sources, Span, one_line, quote};

/// An atom that takes events.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub atom: AtomId,
    /// How many events every match has from it. 0 if it is optional, or one of several alternatives.
    pub needed: u32,
}

/// How many events each atom has taken, at most, in the runs of one attempt. Sorted by atom.
#[derive(Clone, Debug, Default)]
pub struct Counts(SmallVec<[(AtomId, u32); 3]>);

impl Counts {
    pub fn raise(&mut self, atom: AtomId, count: u32) {
        match self.0.binary_search_by_key(&atom, |&(atom, _)| atom) {
            Ok(index) => self.0[index].1 = self.0[index].1.max(count),
            Err(index) => self.0.insert(index, (atom, count)),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (AtomId, u32)> {
        self.0.iter().copied()
    }

    fn of(&self, atom: AtomId) -> u32 {
        self.0.binary_search_by_key(&atom, |&(atom, _)| atom).map_or(0, |index| self.0[index].1)
    }
}

/// How an attempt ended, in the order that a funnel lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Detected,
    Suppressed,
    Ended(Cause),
    Waiting,
}

/// One rule, with the words for its parts.
#[derive(Clone, Copy)]
pub struct Wording<'a> {
    pub rule: &'a Rule,
    pub machine: &'a Machine,
    pub sources: &'a Sources,
    /// In the order of the text, which is that of their atoms.
    pub steps: &'a [Step],
}

pub fn steps_of(rule: &Rule) -> Vec<Step> {
    fn gather(pattern: &Pattern, needed: u32, steps: &mut Vec<Step>) {
        match pattern {
            Pattern::Atom(atom) => steps.push(Step { atom: *atom, needed }),
            Pattern::Chain(links) => links.iter().for_each(|link| gather(&link.step, needed, steps)),
            Pattern::Both(sides) => sides.iter().for_each(|side| gather(side, needed, steps)),
            Pattern::Either(parts) => parts.iter().for_each(|part| gather(part, 0, steps)),
            Pattern::Repeat { body, least, .. } => gather(body, needed.saturating_mul(*least), steps),
            Pattern::Within(body, _) | Pattern::Unless(body, _) | Pattern::Where(body, _) => {
                gather(body, needed, steps)
            }
            Pattern::Wait(_) | Pattern::Not(_) => {}
        }
    }
    let mut steps = Vec::new();
    gather(&rule.pattern, 1, &mut steps);
    steps
}

impl<'a> Wording<'a> {
    pub fn new(program: &'a Program, id: RuleId, steps: &'a [Step]) -> Self {
        Wording {
            rule: &program.rules[id as usize],
            machine: &program.machines[id as usize],
            sources: &program.sources,
            steps,
        }
    }

    pub fn text(&self, span: Span) -> String {
        one_line(self.sources.snippet(span))
    }

    pub fn atom(&self, atom: AtomId) -> String {
        quote(&self.text(self.rule.atoms[atom as usize].span))
    }

    pub fn duration(&self, duration: u32) -> String {
        quote(&self.text(self.machine.durations[duration as usize].span))
    }

    /// The `within` around the whole pattern, if there is one.
    pub fn window(&self) -> Option<Nanos> {
        let mut outer = &self.rule.pattern;
        while let Pattern::Unless(body, _) | Pattern::Where(body, _) = outer {
            outer = body;
        }
        if let Pattern::Within(_, duration) = outer { Some(duration.nanos) } else { None }
    }

    pub fn needed(&self, atom: AtomId) -> u32 {
        self.steps.binary_search_by_key(&atom, |step| step.atom).map_or(0, |index| self.steps[index].needed)
    }

    /// How many of its events count towards a match, and how many it has in all.
    pub fn score(&self, counts: &Counts) -> (u64, u64) {
        let useful = counts.iter().map(|(atom, count)| u64::from(count.min(self.needed(atom).max(1))));
        (useful.sum(), counts.iter().map(|(_, count)| u64::from(count)).sum())
    }

    /// The first step of which the attempt has too few events.
    pub fn lacking(&self, counts: &Counts) -> Option<AtomId> {
        self.steps.iter().find(|step| counts.of(step.atom) < step.needed).map(|step| step.atom)
    }

    /// "2 of 5 `Failed`", or "`Order` but no `Paid`".
    pub fn progress(&self, counts: &Counts) -> String {
        let had = |(atom, count): (AtomId, u32)| match (count, self.needed(atom)) {
            (count, needed) if count < needed => format!("{count} of {needed} {}", self.atom(atom)),
            (1, _) => self.atom(atom),
            (count, _) => format!("{count} × {}", self.atom(atom)),
        };
        let earlier = counts.0.len().saturating_sub(4);
        let mut text = counts.iter().skip(earlier).map(had).collect::<Vec<_>>().join(", ");
        if earlier > 0 {
            text.insert_str(0, "…, ");
        }
        match self.lacking(counts).filter(|&atom| counts.of(atom) == 0) {
            Some(atom) => format!("{text} but no {}", self.atom(atom)),
            None => text,
        }
    }

    pub fn outcome(&self, outcome: Outcome) -> String {
        match outcome {
            Outcome::Detected => "detected".into(),
            Outcome::Suppressed => "matched, but suppressed".into(),
            Outcome::Waiting => "still waiting".into(),
            Outcome::Ended(Cause::WindowOver(duration)) => format!("{} ran out", self.duration(duration)),
            Outcome::Ended(Cause::Cancelled(atom)) => format!("cancelled by {}", self.atom(atom)),
            Outcome::Ended(Cause::Interrupted) => "interrupted by an event that `select strict` does not skip".into(),
            Outcome::Ended(Cause::Detection) => "ended by another's detection".into(),
            Outcome::Ended(Cause::Dropped) => "dropped at the limit of live state (--max-attempts)".into(),
            Outcome::Ended(Cause::ConditionFalse(condition)) => match self.rule.conditions.get(condition as usize) {
                Some(condition) => super::why::was_false(condition, self.sources),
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
