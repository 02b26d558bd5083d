//! What an expression sees of a run: its trail, and perhaps an event under test.

use super::held::{EventId, Held};
use super::screen::Crowd;
use super::trails::{Piece, Stretch, Take, Trail, Trails};
use crate::compile::expr::{Attribute, Meter, Scope, Subject};
use crate::compile::plan::{Plan, Screen};
use crate::compile::rule::{ConditionId, LabelId, Rule};
use crate::event::{Event, FieldId, Value};

const MOST_HALVINGS: u32 = 256;

/// For expressions that read only one event, whichever label they call it by.
pub struct Alone<'a>(pub &'a Event<'a>, pub Option<&'a Meter>);

impl Scope for Alone<'_> {
    #[inline]
    fn read(&self, _: Subject, attribute: Attribute) -> Value<'_> {
        self.0.read(Subject::This, attribute)
    }

    #[inline]
    fn meter(&self) -> Option<&Meter> {
        self.1
    }
}

/// As [`Alone`], for an event that has been taken.
pub struct HeldAlone<'a> {
    pub held: &'a Held,
    pub event: EventId,
    pub kept: &'a [FieldId],
    pub meter: Option<&'a Meter>,
}

impl Scope for HeldAlone<'_> {
    #[inline]
    fn read(&self, _: Subject, attribute: Attribute) -> Value<'_> {
        self.held.read(self.event, attribute, self.kept)
    }

    #[inline]
    fn meter(&self) -> Option<&Meter> {
        self.meter
    }
}

#[derive(Clone, Copy)]
pub struct RunScope<'a> {
    pub rule: &'a Rule,
    pub plan: &'a Plan,
    pub trails: &'a Trails,
    pub trail: &'a Trail,
    /// The event under test, and the label of the atom that tests it.
    pub tested: Option<(&'a Event<'a>, Option<LabelId>)>,
}

impl RunScope<'_> {
    /// A `where` condition, from running aggregates if they settle it.
    pub fn satisfies(&self, condition: ConditionId) -> bool {
        let judged = self.crowd(condition).and_then(|(crowd, screen)| crowd.judge(screen));
        judged.unwrap_or_else(|| self.rule.conditions[condition as usize].holds(self))
    }

    /// Whether a condition is sure to come out as `answer` for every run from `oldest` to `newest` of
    /// the loop that this scope's trail ends in.
    pub fn all_answer(&self, oldest: Stretch, newest: Stretch, condition: ConditionId, answer: bool) -> bool {
        // Beyond this, halving would cost more than testing the runs themselves.
        let mut tries = (newest.start.wrapping_sub(oldest.start) / 8).min(MOST_HALVINGS);
        self.crowd(condition).is_some_and(|(own, screen)| {
            Crowd { oldest: oldest.start, newest: newest.start, ..own }.all_answer(screen, answer, &mut tries)
        })
    }

    /// This run alone, if running aggregates cover it.
    fn crowd(&self, condition: ConditionId) -> Option<(Crowd<'_, Self>, &Screen)> {
        let Piece::Stretch(own) = self.trail.last else { return None };
        let tape = self.trails.tape(own);
        let screen = &self.plan.loops[own.tape as usize].screens[condition as usize];
        (own.whole && own.end() == tape.end())
            .then_some((Crowd { tape, oldest: own.start, newest: own.start, scope: self }, screen))
    }

    #[inline]
    fn has_label(&self, take: &Take, label: LabelId) -> bool {
        self.rule.atoms[take.atom as usize].label == Some(label)
    }

    #[inline]
    fn loop_has_label(&self, stretch: Stretch, label: LabelId) -> bool {
        self.plan.loops[stretch.tape as usize].labels.contains(&label)
    }

    #[inline]
    fn last_labelled(&self, label: LabelId) -> Option<EventId> {
        self.trails.last_labelled(self.trail, label, |stretch| {
            let takes = self.loop_has_label(stretch, label).then(|| self.trails.tape(stretch).takes(stretch))?;
            let mut newest_first = takes.rev().take_while(|_| self.trails.spend(1));
            Some(newest_first.find(|take| self.has_label(take, label))?.event)
        })
    }

    fn last_taken(&self) -> Option<EventId> {
        match self.trail.last {
            Piece::One(take, _) => Some(take.event),
            _ => self.trails.takes(self.trail).next().map(|take| take.event),
        }
    }

    #[inline]
    fn read_held(&self, event: Option<EventId>, attribute: Attribute) -> Value<'_> {
        event.map_or(Value::Missing, |event| self.trails.held.read(event, attribute, &self.plan.kept))
    }
}

impl Scope for RunScope<'_> {
    #[inline]
    fn read(&self, subject: Subject, attribute: Attribute) -> Value<'_> {
        let event = match (subject, self.tested) {
            (Subject::This, Some((event, _))) => return event.read(Subject::This, attribute),
            (Subject::Label(label), Some((event, own))) if own == Some(label) => {
                return event.read(Subject::This, attribute);
            }
            (Subject::Label(label), _) => self.last_labelled(label),
            (Subject::This, None) | (Subject::Prev, Some(_)) => self.last_taken(),
            (Subject::Prev, None) => {
                let last = self.last_taken();
                self.trails.takes(self.trail).map(|take| take.event).find(|&event| Some(event) != last)
            }
        };
        self.read_held(event, attribute)
    }

    fn count(&self, label: LabelId) -> usize {
        let in_piece = |piece| match piece {
            Piece::One(_, own) => usize::from(own == label),
            Piece::Stretch(stretch)
                if self.loop_has_label(stretch, label) && self.trails.spend(stretch.length as usize) =>
            {
                self.trails.tape(stretch).takes(stretch).filter(|take| self.has_label(take, label)).count()
            }
            _ => 0,
        };
        let tested = self.tested.is_some_and(|(_, own)| own == Some(label));
        self.trails.pieces(self.trail).map(in_piece).sum::<usize>() + usize::from(tested)
    }

    fn each(&self, label: LabelId, visit: &mut dyn FnMut(&dyn Scope)) {
        for take in self.trails.oldest_first(self.trail).iter().filter(|take| self.has_label(take, label)) {
            visit(&Member { run: self, event: take.event });
        }
        if self.tested.is_some_and(|(_, own)| own == Some(label)) {
            visit(self);
        }
    }

    #[inline]
    fn meter(&self) -> Option<&Meter> {
        self.trails.meter.as_ref()
    }
}

/// Inside an aggregate, whose one label means each of its events in turn.
struct Member<'a> {
    run: &'a RunScope<'a>,
    event: EventId,
}

impl Scope for Member<'_> {
    fn read(&self, subject: Subject, attribute: Attribute) -> Value<'_> {
        match subject {
            Subject::Label(_) => self.run.read_held(Some(self.event), attribute),
            Subject::This | Subject::Prev => self.run.read(subject, attribute),
        }
    }

    fn count(&self, _: LabelId) -> usize {
        1
    }

    fn each(&self, _: LabelId, visit: &mut dyn FnMut(&dyn Scope)) {
        visit(self);
    }

    fn meter(&self) -> Option<&Meter> {
        self.run.meter()
    }
}
