//! Lets an observer follow what the engine does and why. This is all that `explain` knows.

use super::detector::Turn;
use super::held::{AttemptId, Place};
use super::keys::{KeyId, Spelling};
use super::step::Owner;
use super::trails::{Piece, Trail};
use crate::compile::RuleId;
use crate::compile::expr::Scope;
use crate::compile::rule::{AtomId, ConditionId};
use crate::event::{Event, Nanos, Value};

pub trait Observer {
    fn note(&self, context: &Context<'_>, note: Note<'_>);
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub rule: RuleId,
    /// Equal just for equal keys.
    pub key: &'a str,
    /// Counts the rule's events and instants.
    pub place: Place,
    pub now: Nanos,
    /// `None` at an instant.
    pub event: Option<&'a Event<'a>>,
}

/// An attempt, known by its first event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attempt {
    pub place: Place,
    pub time: Nanos,
}

pub enum Note<'a> {
    /// The rule is offered the event.
    Seen,
    /// The event lacks a key field. The context has no key.
    Keyless,
    /// The event has the type of an atom that is waited for, but the condition is false.
    Unfit {
        atom: AtomId,
        scope: &'a dyn Scope,
    },
    /// The event fits, but began at or before `floor`, when the step before its `;` ended.
    Overlaps {
        atom: AtomId,
        floor: Nanos,
    },
    /// The event could have begun an attempt, but the look-behind saw its own event at `seen`.
    Blocked {
        look_behind: usize,
        seen: Nanos,
    },
    Took {
        attempt: Attempt,
        atoms: &'a [AtomId],
    },
    /// The younger attempts in a loop took the event as the last one did.
    Carried,
    Rang {
        attempt: Attempt,
        duration: u32,
    },
    /// `events` is how many the run has taken.
    Unmet {
        attempt: Attempt,
        condition: ConditionId,
        events: usize,
        scope: &'a dyn Scope,
    },
    /// One of the attempt's ways on has closed. It may have others.
    Closed {
        attempt: Attempt,
        cause: Cause,
    },
    /// How many events each atom took in a run that has ended, matched or is asked about.
    Reached {
        attempt: Attempt,
        counts: &'a [(AtomId, u32)],
    },
    /// The attempt has no run left, though a match of it may yet be reported at this place.
    Over {
        attempt: Attempt,
    },
    Matched {
        attempt: Attempt,
        suppressed: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Cause {
    /// The index of a `within` among the rule's durations.
    WindowOver(u32),
    Cancelled(AtomId),
    ConditionFalse(ConditionId),
    /// `select strict`, and an event that it did not take.
    Interrupted,
    /// A detection used its events, or ended its key.
    Detection,
    Dropped,
}

/// The identity of each part of a [`Context::key`].
pub fn key_parts(key: &str, parts: usize) -> impl Iterator<Item = Value<'_>> {
    Spelling::default().values(key, parts)
}

impl Turn<'_> {
    /// `note` is called only if there is an observer.
    #[inline]
    pub fn note<'n>(&self, key: &str, note: impl FnOnce() -> Note<'n>) {
        if let Some(observer) = self.observer {
            observer.note(
                &Context { rule: self.concern.rule, key, place: self.own.place, now: self.now, event: self.event },
                note(),
            );
        }
    }

    #[inline]
    pub fn note_for_key<'n>(&self, key: KeyId, note: impl FnOnce() -> Note<'n>) {
        if self.observer.is_some() {
            self.note(&self.live.keys.records[key].text, note);
        }
    }

    #[inline]
    pub fn note_about<'n>(&self, owner: Owner, note: impl FnOnce(Attempt) -> Note<'n>) {
        self.note_for_key(owner.key, || note(self.attempt(owner.attempt)));
    }

    #[inline]
    pub fn note_closed(&self, owner: Owner, cause: Cause) {
        self.note_about(owner, |attempt| Note::Closed { attempt, cause });
    }

    #[inline]
    pub fn note_reached(&self, owner: Owner, trail: &Trail) {
        if self.observer.is_some() {
            let counts = self.counts(trail);
            self.note_about(owner, |attempt| Note::Reached { attempt, counts: &counts });
        }
    }

    pub fn note_waiting(&mut self) {
        let attempts = if self.own.size.runs == 0 { Vec::new() } else { self.live.attempts_of(self.concern.rule) };
        for (place, attempt) in attempts.into_iter().rev() {
            let first = &self.live.trails.held.events[attempt];
            if let Some(deferral) = &self.machine.plan.deferral {
                let (key, starts) = (first.runs, &self.live.buffers.by_key[first.runs as usize].starts);
                let start = starts[starts.partition_point(|start| start.place < place)];
                if deferral.window.is_some_and(|window| first.time.saturating_add(window) <= self.now)
                    || self.is_cancelled(deferral, key, start)
                {
                    self.end_buffered_attempt(key, place, Cause::WindowOver(0));
                } else if self.observer.is_some() {
                    self.note_furthest(key, start);
                }
                continue;
            }
            for run in self.runs_of_attempt(attempt).collect::<Vec<_>>() {
                self.catch_up(run);
                let run = &self.live.runs.records[run];
                self.note_reached(Owner { key: run.key, attempt }, &run.progress.trail);
            }
        }
    }

    fn attempt(&self, id: AttemptId) -> Attempt {
        let first = &self.live.trails.held.events[id];
        Attempt { place: first.place, time: first.time }
    }

    #[cold]
    fn counts(&self, trail: &Trail) -> Vec<(AtomId, u32)> {
        let mut counts: Vec<(AtomId, u32)> = Vec::new();
        let mut add = |atom, count| match counts.iter_mut().rfind(|(other, _)| *other == atom) {
            Some((_, total)) => *total += count,
            None => counts.push((atom, count)),
        };
        for piece in self.live.trails.pieces(trail) {
            match piece {
                Piece::Nothing => {}
                Piece::One(take, _) => add(take.atom, 1),
                Piece::Stretch(stretch) => match self.machine.plan.loops[stretch.tape as usize].atoms[..] {
                    [only] => add(only, stretch.length),
                    _ => self.live.trails.tape(stretch).takes(stretch).for_each(|take| add(take.atom, 1)),
                },
            }
        }
        counts
    }
}
