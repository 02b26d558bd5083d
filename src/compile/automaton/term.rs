//! A term is what is left of a pattern after some steps, with registers in place of counts and times.

use super::layout::Repeat;
use super::{Arm, Clock, Idle, NodeId, Register};
use crate::compile::rule::{AtomId, AtomRange, ConditionId};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    /// Complete, with marks that last until the next step.
    Done(Vec<Mark>),
    Awaiting(AtomId),
    Timer(Clock),
    /// The sides of an `&`.
    Sides(Vec<Term>),
    Inside(Frame, Box<Term>),
}

/// Something that a completed part leaves in force until the next step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mark {
    /// A bare `not`.
    Veto(AtomId),
    /// The arm that stops repeating. It wins when the next step is taken.
    Arm(Arm),
}

/// An operator that encloses a term, and says what happens when that term is complete.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    /// The chain goes on at step `next`.
    Then {
        chain: NodeId,
        next: usize,
    },
    /// After a `;`: events must begin after the time in the register.
    Floor(Register),
    /// `within`
    Deadline(Clock),
    Unless(AtomRange),
    Where(ConditionId),
    Alternative(Arm),
    Repetition {
        repeat: Repeat,
        /// The least count has been reached already.
        optional: bool,
        arm: Option<Arm>,
    },
    Marked(Vec<Mark>),
}

impl Mark {
    pub fn add_to(self, idle: &mut Idle) {
        match self {
            Mark::Veto(atom) => idle.vetoes.push(atom),
            Mark::Arm(arm) => idle.arms.push(arm),
        }
    }
}

impl Frame {
    /// The counter that a repetition still needs. Past its least count, it needs one only if it has a most.
    pub fn counter(&self) -> Option<Register> {
        match self {
            Frame::Repetition { repeat, optional, .. } if !optional || repeat.most.is_some() => repeat.counter,
            _ => None,
        }
    }

    /// Adds what can end the term inside while it does not move.
    pub fn add_to(&self, idle: &mut Idle) {
        match self {
            Frame::Unless(atoms) => idle.vetoes.extend(atoms.iter()),
            Frame::Alternative(arm) | Frame::Repetition { arm: Some(arm), .. } => idle.arms.push(*arm),
            Frame::Marked(marks) => {
                for mark in marks {
                    mark.add_to(idle);
                }
            }
            Frame::Then { .. }
            | Frame::Floor(_)
            | Frame::Deadline(_)
            | Frame::Where(_)
            | Frame::Repetition { arm: None, .. } => {}
        }
    }
}

impl Term {
    pub fn size(&self) -> usize {
        match self {
            Term::Done(marks) => 1 + marks.len(),
            Term::Awaiting(_) | Term::Timer(_) => 1,
            Term::Sides(sides) => sides.iter().map(Term::size).sum(),
            Term::Inside(Frame::Marked(marks), inner) => marks.len() + inner.size(),
            Term::Inside(Frame::Unless(atoms), inner) => atoms.count as usize + inner.size(),
            Term::Inside(_, inner) => 1 + inner.size(),
        }
    }

    /// Visits the choices from the outside in. Stored names depend on that order.
    pub fn renumber_choices(&mut self, renumber: &mut impl FnMut(u32) -> u32) {
        match self {
            Term::Awaiting(_) | Term::Timer(_) => {}
            Term::Done(marks) => renumber_marks(marks, renumber),
            Term::Sides(sides) => {
                for side in sides {
                    side.renumber_choices(renumber);
                }
            }
            Term::Inside(frame, inner) => {
                match frame {
                    Frame::Marked(marks) => renumber_marks(marks, renumber),
                    Frame::Alternative(arm) | Frame::Repetition { arm: Some(arm), .. } => {
                        arm.choice = renumber(arm.choice)
                    }
                    _ => {}
                }
                inner.renumber_choices(renumber);
            }
        }
    }
}

fn renumber_marks(marks: &mut [Mark], renumber: &mut impl FnMut(u32) -> u32) {
    for mark in marks {
        if let Mark::Arm(arm) = mark {
            arm.choice = renumber(arm.choice);
        }
    }
}
