//! What a term becomes after a step, like the derivative of a regular expression. This is where the operators get their
//! meaning. It runs when rules are compiled, with guards and registers in place of values.

use std::ops::RangeInclusive;

use super::budget::{Budget, TooLarge};
use super::layout::{Node, PatternLayout, Repeat};
use super::term::{Frame, Mark, Term};
use super::{Arm, Clock, Guard, Idle, LeafSet, NodeId, Register, Write};

/// What had to hold, and what was written, to reach a term.
#[derive(Clone, Debug, Default)]
pub struct Effects {
    pub guards: Vec<Guard>,
    pub writes: Vec<(Register, Write)>,
    /// The alternatives that were completed.
    pub finished: Vec<Arm>,
}

/// One term that a step can lead to.
pub type Successor = (Term, Effects);
type Successors = Result<Vec<Successor>, TooLarge>;

/// Works out one step of one term, or the start of the pattern.
pub struct Derivation<'a> {
    pub layout: &'a PatternLayout,
    pub budget: &'a mut Budget,
    /// No event has been taken yet, so a `;` has nothing to follow.
    pub at_start: bool,
    pub next_choice: u32,
    /// The arms that the step wins, each with the guards that must hold for that.
    pub wins: Vec<(Vec<Guard>, Arm)>,
    /// What can end the parts that the step does not move.
    pub idle: Idle,
}

impl Effects {
    fn writing(mut self, register: Register, write: Write) -> Effects {
        self.writes.retain(|&(written, _)| written != register);
        self.writes.push((register, write));
        self
    }

    /// Both sides of `P+ for (…)` have the same limit, which need be worked out only once.
    fn requiring(mut self, guard: Guard) -> Effects {
        if !matches!(guard, Guard::Limit(..)) || !self.guards.contains(&guard) {
            self.guards.push(guard);
        }
        self
    }

    fn and(mut self, other: &Effects) -> Effects {
        for &guard in &other.guards {
            self = self.requiring(guard);
        }
        self.finished.extend(&other.finished);
        for &(register, write) in &other.writes {
            self = self.writing(register, write);
        }
        self
    }
}

impl Derivation<'_> {
    /// The terms that a node can begin as.
    pub fn enter(&mut self, id: NodeId, effects: Effects) -> Successors {
        self.budget.spend(1 + effects.guards.len())?;
        let layout = self.layout;
        match *layout.node(id) {
            Node::Atom(atom) => Ok(vec![(Term::Awaiting(atom), effects)]),
            Node::Not(atoms) => Ok(vec![(Term::Done(atoms.iter().map(Mark::Veto).collect()), effects)]),
            Node::Wait(clock) => Ok(vec![(Term::Timer(clock), self.starting(clock, effects))]),
            Node::Chain(_) => self.continue_chain(id, 0, Vec::new(), effects),
            Node::Repeat(repeat) => self.repeat(repeat, 0..=0, Write::Zero, effects),
            Node::Unless(body, atoms) => self.enter_in(Frame::Unless(atoms), body, effects),
            Node::Where(body, condition) => self.enter_in(Frame::Where(condition), body, effects),
            Node::Within(body, clock) => self.enter_in(Frame::Deadline(clock), body, self.starting(clock, effects)),
            Node::Both(ref sides) => {
                let sides = sides.iter().map(|&side| self.enter(side, Effects::default())).collect::<Result<_, _>>()?;
                self.product(sides, effects)
            }
            Node::Either(ref parts) => {
                let choice = self.new_choice();
                let mut successors = Vec::new();
                for (arm, &part) in (0..).zip(parts) {
                    successors.extend(match choice {
                        Some(choice) => {
                            self.enter_in(Frame::Alternative(Arm { choice, arm }), part, effects.clone())?
                        }
                        None => self.enter(part, effects.clone())?,
                    });
                }
                Ok(successors)
            }
        }
    }

    /// What `term` becomes when `leaves` step, or `None` if none of them is in it. Each leaf that
    /// the walk passes shifts one bit off `leaves`.
    pub fn step(&mut self, term: &Term, leaves: &mut LeafSet) -> Result<Option<Vec<Successor>>, TooLarge> {
        self.budget.spend(1)?;
        match term {
            Term::Done(marks) => {
                for mark in marks {
                    mark.add_to(&mut self.idle);
                }
                Ok(None)
            }
            Term::Awaiting(_) | Term::Timer(_) => {
                let steps = *leaves & 1 == 1;
                *leaves >>= 1;
                if steps { Ok(Some(vec![(Term::Done(Vec::new()), Effects::default())])) } else { Ok(None) }
            }
            Term::Sides(sides) => {
                let moved: Vec<_> = sides.iter().map(|side| self.step(side, leaves)).collect::<Result<_, _>>()?;
                if moved.iter().all(Option::is_none) {
                    return Ok(None);
                }
                let mut after = Vec::with_capacity(sides.len());
                for (side, moved) in sides.iter().zip(moved) {
                    after.push(moved.unwrap_or_else(|| vec![(side.clone(), Effects::default())]));
                }
                Ok(Some(self.product(after, Effects::default())?))
            }
            Term::Inside(frame, inner) => {
                let Some(successors) = self.step(inner, leaves)? else {
                    frame.add_to(&mut self.idle);
                    return Ok(None);
                };
                let Frame::Marked(marks) = frame else {
                    return Ok(Some(self.wrap(frame, successors)?));
                };
                // This is the step that the marks lasted until.
                self.budget.spend(marks.len() * successors.len())?;
                for mark in marks {
                    if let Mark::Arm(arm) = *mark {
                        self.wins.extend(successors.iter().map(|(_, effects)| (effects.guards.clone(), arm)));
                    }
                }
                Ok(Some(successors))
            }
        }
    }

    /// The effects, and those of starting a timer or a window.
    fn starting(&self, clock: Clock, effects: Effects) -> Effects {
        match self.layout.limits[clock.duration as usize] {
            Some((limit, end)) => effects.requiring(Guard::Limit(limit, end)).writing(clock.register, Write::Copy(end)),
            None => effects.writing(clock.register, Write::Arrived),
        }
    }

    /// `None` if the arms of a choice do not exclude each other, so that it need not be tracked.
    fn new_choice(&mut self) -> Option<u32> {
        if !self.layout.exclusive_choices {
            return None;
        }
        self.next_choice += 1;
        Some(self.next_choice - 1)
    }

    fn enter_in(&mut self, frame: Frame, id: NodeId, effects: Effects) -> Successors {
        let inner = self.enter(id, effects)?;
        self.wrap(&frame, inner)
    }

    /// Puts each unfinished term inside `frame`, and replaces each complete one with what follows the frame.
    fn wrap(&mut self, frame: &Frame, inner: Vec<Successor>) -> Successors {
        let work_per_term = match frame {
            Frame::Marked(marks) if marks.is_empty() => return Ok(inner),
            Frame::Marked(marks) => marks.len(),
            _ => 1,
        };
        let mut successors = Vec::with_capacity(inner.len());
        for (term, effects) in inner {
            self.budget.spend(work_per_term)?;
            match term {
                Term::Done(marks) => successors.extend(self.leave(frame, marks, effects)?),
                term => successors.push((Term::Inside(frame.clone(), Box::new(term)), effects)),
            }
        }
        Ok(successors)
    }

    /// What follows once the part inside `frame` is complete.
    fn leave(&mut self, frame: &Frame, mut marks: Vec<Mark>, mut effects: Effects) -> Successors {
        match *frame {
            Frame::Then { chain, next } => return self.continue_chain(chain, next, marks, effects),
            Frame::Repetition { repeat, optional, arm } => {
                if let Some(arm) = arm {
                    self.wins.push((effects.guards.clone(), arm));
                }
                let done = if optional { repeat.least + 1..=repeat.most.unwrap_or(u32::MAX) } else { 1..=repeat.least };
                let again = self.repeat(repeat, done, Write::Increment, effects)?;
                return self.wrap(&Frame::Marked(marks), again);
            }
            Frame::Alternative(arm) => {
                self.wins.push((effects.guards.clone(), arm));
                effects.finished.push(arm);
            }
            Frame::Where(condition) => effects.guards.push(Guard::Where(condition)),
            Frame::Marked(ref earlier) => marks = [&earlier[..], &marks[..]].concat(),
            Frame::Floor(_) | Frame::Deadline(_) | Frame::Unless(_) => {}
        }
        Ok(vec![(Term::Done(marks), effects)])
    }

    /// Enters a chain at step `first`, and at each later step that can be reached by skipping empty ones. It loops
    /// and does not recurse, because a chain may be far longer than the stack is deep.
    fn continue_chain(&mut self, chain: NodeId, first: usize, marks: Vec<Mark>, effects: Effects) -> Successors {
        let Node::Chain(steps) = self.layout.node(chain) else { unreachable!("`Then` is made only for chains") };
        let mut successors = Vec::new();
        let mut arriving = vec![(marks, effects)];
        for (index, &(step, floor)) in steps.iter().enumerate().skip(first) {
            let next = index + 1;
            for (marks, effects) in std::mem::take(&mut arriving) {
                let entered = match floor {
                    Some(floor) if !self.at_start => {
                        self.enter_in(Frame::Floor(floor), step, effects.writing(floor, Write::Arrived))?
                    }
                    _ => self.enter(step, effects)?,
                };
                for (term, effects) in self.wrap(&Frame::Marked(marks), entered)? {
                    if next == steps.len() {
                        successors.push((term, effects));
                    } else if let Term::Done(marks) = term {
                        arriving.push((marks, effects));
                    } else {
                        successors.push((Term::Inside(Frame::Then { chain, next }, Box::new(term)), effects));
                    }
                }
            }
            if arriving.is_empty() {
                break;
            }
        }
        Ok(successors)
    }

    /// What can follow when the number of complete repetitions is somewhere in `done`.
    fn repeat(&mut self, repeat: Repeat, done: RangeInclusive<u32>, write: Write, effects: Effects) -> Successors {
        // The effects with a guard that the count is in `least..=most`, or `None` if it cannot be.
        let with_count = |least: u32, most: u32| {
            let least = least.max(*done.start());
            let most = most.min(*done.end());
            if least > most {
                return None;
            }
            let mut effects = effects.clone();
            if let Some(register) = repeat.counter
                && (least..=most) != done
            {
                effects.guards.push(Guard::Count { register, least, most });
            }
            Some(effects)
        };
        let mut successors = Vec::new();
        // Below the least count, it must repeat.
        if repeat.least > 0
            && let Some(effects) = with_count(0, repeat.least - 1)
        {
            let frame = Frame::Repetition { repeat, optional: false, arm: None };
            successors.extend(self.enter_repetition(frame, repeat.body, write, effects)?);
        }
        // From there to just below the most, it chooses between repeating and stopping.
        if let Some(effects) = with_count(repeat.least, repeat.most.map_or(u32::MAX, |most| most - 1)) {
            let choice = self.new_choice();
            let repeating = choice.map(|choice| Arm { choice, arm: 0 });
            let stopping = choice.map(|choice| Mark::Arm(Arm { choice, arm: 1 }));
            let frame = Frame::Repetition { repeat, optional: true, arm: repeating };
            successors.extend(self.enter_repetition(frame, repeat.body, write, effects.clone())?);
            successors.push((Term::Done(Vec::from_iter(stopping)), effects));
        }
        // At the most, it must stop.
        if let Some(most) = repeat.most
            && let Some(effects) = with_count(most, most)
        {
            successors.push((Term::Done(Vec::new()), effects));
        }
        Ok(successors)
    }

    fn enter_repetition(&mut self, frame: Frame, body: NodeId, write: Write, mut effects: Effects) -> Successors {
        if let Some(counter) = frame.counter() {
            effects = effects.writing(counter, write);
        }
        self.enter_in(frame, body, effects)
    }

    /// Every combination of one successor from each side of an `&`.
    fn product(&mut self, sides: Vec<Vec<Successor>>, effects: Effects) -> Successors {
        let mut combinations = vec![(Vec::new(), effects)];
        for side in &sides {
            let mut longer = Vec::new();
            for (terms, effects) in &combinations {
                for (term, side_effects) in side {
                    self.budget.spend(terms.len() + term.size())?;
                    let terms: Vec<Term> = terms.iter().chain([term]).cloned().collect();
                    longer.push((terms, effects.clone().and(side_effects)));
                }
            }
            combinations = longer;
        }
        Ok(combinations.into_iter().map(|(terms, effects)| (join_sides(terms), effects)).collect())
    }
}

/// An `&` is complete, with the marks of all its sides, once they all are.
fn join_sides(sides: Vec<Term>) -> Term {
    let mut all_marks = Vec::new();
    for side in &sides {
        let Term::Done(marks) = side else { return Term::Sides(sides) };
        all_marks.extend(marks);
    }
    Term::Done(all_marks)
}
