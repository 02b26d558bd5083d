//! A pattern as a list of steps, by which an attempt's progress is measured.

use smallvec::SmallVec;

use crate::compile::rule::{AtomId, Pattern, Rule};
use crate::engine::Cause;

/// An atom that takes events.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub atom: AtomId,
    /// How many events every match has from it. 0 if it is optional, or one of several alternatives.
    pub needed: u32,
}

/// In the order of the text, which is that of their atoms.
pub fn steps_of(rule: &Rule) -> Vec<Step> {
    let mut steps = Vec::new();
    add_steps(&rule.pattern, 1, &mut steps);
    steps
}

/// `needed` is how often every match goes through `pattern`.
fn add_steps(pattern: &Pattern, needed: u32, steps: &mut Vec<Step>) {
    match pattern {
        Pattern::Atom(atom) => steps.push(Step { atom: *atom, needed }),
        Pattern::Chain(links) => {
            for link in links {
                add_steps(&link.step, needed, steps);
            }
        }
        Pattern::Both(sides) => {
            for side in sides {
                add_steps(side, needed, steps);
            }
        }
        Pattern::Either(parts) => {
            for part in parts {
                add_steps(part, 0, steps);
            }
        }
        Pattern::Repeat { body, least, .. } => add_steps(body, needed.saturating_mul(*least), steps),
        Pattern::Within(body, _) | Pattern::Unless(body, _) | Pattern::Where(body, _) => add_steps(body, needed, steps),
        Pattern::Wait(_) | Pattern::Not(_) => {}
    }
}

/// How many events each atom has taken, at most, in the runs of one attempt. Sorted by atom.
#[derive(Clone, Debug, Default)]
pub struct Counts(SmallVec<[(AtomId, u32); 3]>);

impl Counts {
    /// Makes the atom's count at least `count`.
    pub fn raise(&mut self, atom: AtomId, count: u32) {
        match self.0.binary_search_by_key(&atom, |&(atom, _)| atom) {
            Ok(index) => {
                let (_, highest) = &mut self.0[index];
                *highest = count.max(*highest);
            }
            Err(index) => self.0.insert(index, (atom, count)),
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (AtomId, u32)> {
        self.0.iter().copied()
    }

    pub fn of(&self, atom: AtomId) -> u32 {
        let Ok(index) = self.0.binary_search_by_key(&atom, |&(atom, _)| atom) else { return 0 };
        let (_, count) = self.0[index];
        count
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
