//! What an expression can read: one event, or the events that a run has taken.

use super::state::events::Take;
use super::state::history::{Cursor, History, Segment, TakenEvents};
use super::state::ids::EventId;
use super::state::loops::{LoopIndex, LoopRange, WhereBounds};
use super::state::sequences::Slice;
use super::state::totals::RunningTotals;
use super::tables::Tables;
use super::turn::Turn;
use crate::compile::expr::{Aggregate, Attribute, Expr, NamedValues, Rows, Scope, StepBudget, Subject};
use crate::compile::plan::{LoopCondition, Plan};
use crate::compile::rule::{AtomId, ConditionId, LabelId, Rule};
use crate::event::{Event, Value};
use crate::syntax::Span;

const MAX_HALVINGS: u32 = 256;
/// With fewer runs than this for each halving, it would be cheaper to test the runs themselves.
const RUNS_PER_HALVING: u32 = 8;

/// The scope of an expression that reads only one event, whichever label it calls it by.
pub struct EventScope<'a> {
    pub event: &'a Event<'a>,
    pub step_budget: Option<&'a StepBudget>,
    pub named_values: Option<&'a NamedValues>,
    pub rows: Option<&'a Tables>,
}

impl<'a> EventScope<'a> {
    /// With no limit on steps, and no rows.
    #[inline]
    pub fn of(event: &'a Event<'a>) -> EventScope<'a> {
        EventScope { event, step_budget: None, named_values: None, rows: None }
    }
}

impl Scope for EventScope<'_> {
    #[inline]
    fn read(&self, _: Subject, attribute: Attribute) -> Value<'_> {
        self.event.read(Subject::This, attribute)
    }

    #[inline]
    fn step_budget(&self) -> Option<&StepBudget> {
        self.step_budget
    }

    fn named_values(&self) -> Option<&NamedValues> {
        self.named_values
    }

    #[inline]
    fn rows(&self) -> Option<&dyn Rows> {
        Some(self.rows?)
    }
}

/// The scope of a limit around the first step. A label means the attempt's first event, if that fits its atom.
pub struct FirstEventScope<'a> {
    pub turn: &'a Turn<'a>,
    pub history: &'a History,
}

impl Scope for FirstEventScope<'_> {
    fn read(&self, subject: Subject, attribute: Attribute) -> Value<'_> {
        match (subject, self.turn.event) {
            (Subject::This, Some(event)) => event.read(Subject::This, attribute),
            (Subject::Label(label), Some(event)) if self.count(label) > 0 => event.read(Subject::This, attribute),
            _ => Value::Missing,
        }
    }

    fn count(&self, label: LabelId) -> usize {
        let unobserved = Turn { observer: None, ..*self.turn };
        let labelled =
            (0..).map(AtomId).zip(&self.turn.rule.plan().atoms).filter(|(_, atom)| atom.label == Some(label));
        labelled.filter(|(id, _)| unobserved.fits(*id, &TakenEvents::default(), self.history)).count()
    }

    fn each(&self, label: LabelId, visit: &mut dyn FnMut(&dyn Scope)) {
        (0..self.count(label)).for_each(|_| visit(self));
    }

    fn step_budget(&self) -> Option<&StepBudget> {
        self.history.step_budget.as_ref()
    }

    fn rows(&self) -> Option<&dyn Rows> {
        Some(self.turn.rule.tables)
    }
}

#[derive(Clone, Copy)]
pub struct RunScope<'a> {
    pub rule: &'a Rule,
    pub plan: &'a Plan,
    pub history: &'a History,
    pub taken: &'a TakenEvents,
    /// The event under test, and the label of the atom that tests it.
    pub tested: Option<(&'a Event<'a>, Option<LabelId>)>,
    pub tables: &'a Tables,
}

impl RunScope<'_> {
    /// Evaluates a `where` condition, from running aggregates if they settle it.
    pub fn satisfies(&self, condition: ConditionId) -> bool {
        let from_bounds = self.where_bounds(condition).and_then(|(bounds, planned)| bounds.evaluate(planned));
        from_bounds.unwrap_or_else(|| self.rule.conditions[condition].holds(self))
    }

    /// Whether a condition is sure to come out as `answer` for every run from `oldest` to `newest` of
    /// the loop that this run is in.
    pub fn all_give(&self, oldest: LoopRange, newest: LoopRange, condition: ConditionId, answer: bool) -> bool {
        let Some((own, planned)) = self.where_bounds(condition) else { return false };
        let mut halvings = (newest.start.since(oldest.start) / RUNS_PER_HALVING).min(MAX_HALVINGS);
        WhereBounds { oldest: oldest.start, newest: newest.start, ..own }.all_give(planned, answer, &mut halvings)
    }

    /// Whether bounds show that a condition fails for every run that entered the loop from this one to `newest`.
    #[inline]
    pub fn all_fail(&self, newest: LoopIndex, condition: ConditionId) -> bool {
        let answer =
            self.where_bounds(condition).and_then(|(own, planned)| WhereBounds { newest, ..own }.evaluate(planned));
        answer == Some(false)
    }

    /// The bounds for this run alone, if running aggregates cover it, and the condition in the form that they take.
    fn where_bounds(&self, condition: ConditionId) -> Option<(WhereBounds<'_, Self>, &LoopCondition)> {
        let range = self.taken.last_range()?;
        let events = self.history.loop_of(range);
        if !range.is_whole || range.end() != events.end() {
            return None;
        }
        let plan = &self.plan.loops[range.loop_id];
        let bounds =
            WhereBounds { events, plan, oldest: range.start, newest: range.start, own: range.start, scope: self };
        Some((bounds, &plan.conditions[condition]))
    }

    /// Those of the run's attempt, if it keeps totals.
    #[inline]
    fn totals(&self) -> Option<&RunningTotals> {
        self.plan.totals.as_ref()?;
        self.history.events.totals(self.history.takes(self.taken).last()?.event)
    }

    #[inline]
    fn has_label(&self, take: &Take, label: LabelId) -> bool {
        self.rule.atoms[take.atom].label == Some(label)
    }

    /// The atoms that may have taken the events of a range or a slice.
    fn atoms_in(&self, segment: Segment) -> &[AtomId] {
        match segment {
            Segment::Empty | Segment::One { .. } => &[],
            Segment::Range(range) => &self.plan.loops[range.loop_id].atoms,
            Segment::Slice(slice) => self.history.sequences.atoms(slice),
        }
    }

    fn labelled_atoms_in(&self, segment: Segment, label: LabelId) -> usize {
        self.atoms_in(segment).iter().filter(|&&atom| self.rule.atoms[atom].label == Some(label)).count()
    }

    fn tested_has_label(&self, label: LabelId) -> bool {
        self.tested.is_some_and(|(_, own)| own == Some(label))
    }

    #[inline]
    pub fn last_labelled(&self, label: LabelId) -> Option<EventId> {
        self.history.last_labelled(self.taken, label, |segment| {
            if self.labelled_atoms_in(segment, label) == 0 {
                return None;
            }
            self.history.takes_in(segment).find(|take| self.has_label(take, label)).map(|take| take.event)
        })
    }

    fn last_taken(&self) -> Option<EventId> {
        self.history.take_at(Cursor::at_end_of(self.taken)).map(|take| take.event)
    }

    fn count_in(&self, segment: Segment, wanted: LabelId) -> usize {
        let length = match segment {
            Segment::Empty => return 0,
            Segment::One { label, .. } => return usize::from(label == wanted),
            Segment::Range(LoopRange { length, .. }) | Segment::Slice(Slice { length, .. }) => length,
        };
        match self.labelled_atoms_in(segment, wanted) {
            0 => 0,
            all if all == self.atoms_in(segment).len() => length as usize,
            _ => self.history.takes_in(segment).filter(|take| self.has_label(take, wanted)).count(),
        }
    }

    #[inline]
    fn read_stored(&self, event: Option<EventId>, attribute: Attribute) -> Value<'_> {
        event.map_or(Value::Missing, |event| self.history.events.read(event, attribute, &self.plan.kept_fields))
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
                self.history.takes(self.taken).map(|take| take.event).find(|&event| Some(event) != last)
            }
        };
        self.read_stored(event, attribute)
    }

    fn count(&self, label: LabelId) -> usize {
        if let Some(totals) = self.totals() {
            return totals.counts[label] as usize;
        }
        let taken: usize = self.history.segments(self.taken).map(|segment| self.count_in(segment, label)).sum();
        taken + usize::from(self.tested_has_label(label))
    }

    fn each(&self, label: LabelId, visit: &mut dyn FnMut(&dyn Scope)) {
        for take in self.history.oldest_first(self.taken) {
            if self.has_label(&take, label) {
                visit(&AggregateScope { run: self, event: take.event });
            }
        }
        if self.tested_has_label(label) {
            visit(self);
        }
    }

    fn at_end(&self, end: Aggregate, label: LabelId, operand: &Expr) -> Option<Value<'static>> {
        // Only with a shared loop are lists long enough for this to pay.
        if self.tested_has_label(label) || self.plan.loops.is_empty() {
            return None;
        }
        let value_of = |take: Take| {
            let scope = AggregateScope { run: self, event: take.event };
            self.has_label(&take, label).then(|| operand.value(&scope).into_owned()).filter(|value| !value.is_missing())
        };
        let found = match end {
            Aggregate::First => self.history.takes_oldest_first(self.taken).find_map(value_of),
            _ => self.history.takes(self.taken).find_map(value_of),
        };
        Some(found.unwrap_or_default())
    }

    #[inline]
    fn running_total(&self, span: Span) -> Option<Value<'_>> {
        let index =
            self.plan.totals.as_ref()?.totals.binary_search_by_key(&span.start, |total| total.span.start).ok()?;
        Some(self.totals()?.accumulators[index].value())
    }

    #[inline]
    fn step_budget(&self) -> Option<&StepBudget> {
        self.history.step_budget.as_ref()
    }

    #[inline]
    fn rows(&self) -> Option<&dyn Rows> {
        Some(self.tables)
    }
}

/// The scope inside an aggregate, where its label means just one of its events.
struct AggregateScope<'a> {
    run: &'a RunScope<'a>,
    event: EventId,
}

impl Scope for AggregateScope<'_> {
    fn read(&self, subject: Subject, attribute: Attribute) -> Value<'_> {
        match subject {
            Subject::Label(_) => self.run.read_stored(Some(self.event), attribute),
            Subject::This | Subject::Prev => self.run.read(subject, attribute),
        }
    }

    fn count(&self, _: LabelId) -> usize {
        1
    }

    fn each(&self, _: LabelId, visit: &mut dyn FnMut(&dyn Scope)) {
        visit(self);
    }

    fn step_budget(&self) -> Option<&StepBudget> {
        self.run.step_budget()
    }
}
