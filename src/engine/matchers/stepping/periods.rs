//! What `per` adds to stepping: one attempt for each key and period, and totals in place of its events.

use super::writer::RunWriter;
use crate::engine::reporter::Reporter;
use crate::engine::scope::EventScope;
use crate::engine::state::history::Segment;
use crate::engine::state::ids::{AttemptRef, RunId};
use crate::engine::state::periods::PeriodPlace;
use crate::engine::state::totals::RunningTotals;

/// Whether the attempt's period ends as the event begins, so that the event is nothing to it.
pub fn is_closing(writer: &RunWriter<'_>, attempt: AttemptRef, place: PeriodPlace) -> bool {
    let rule = writer.turn.rule.definition;
    let first = &writer.store.history.events[attempt.first_event];
    place.is_on_boundary
        && rule.period.is_some_and(|period| period.end_for(first.began, first.time, &rule.zone) == writer.turn.now)
}

/// Follows the offer of the event to a new attempt.
pub fn begin(writer: &mut RunWriter<'_>, reporter: &mut Reporter<'_>, attempt: AttemptRef, place: PeriodPlace) {
    if !writer.has_runs(attempt) {
        return;
    }
    if let Some(periods) = &mut reporter.state.periods {
        periods.add(&writer.store.keys[attempt.key].text, place.position, place.end);
    }
    let turn = writer.turn;
    // An observer counts an attempt's events.
    if let Some(plan) = turn.rule.plan().totals.as_ref().filter(|plan| plan.is_on && turn.observer.is_none()) {
        let totals = RunningTotals::new(plan, turn.rule.definition.labels.len());
        writer.store.history.events.set_totals(attempt.first_event, totals);
        add_to_totals(writer, attempt, place);
    }
}

/// If the attempt keeps totals and has just taken the event, adds that to them, and forgets the event before it.
pub fn add_to_totals(writer: &mut RunWriter<'_>, attempt: AttemptRef, place: PeriodPlace) {
    let turn = writer.turn;
    let (Some(plan), Some(event)) = (&turn.rule.plan().totals, turn.event) else { return };
    let history = &mut writer.store.history;
    // The attempt's runs differ only in what they wait for.
    let mut run = history.events[attempt.first_event].attempt.run();
    let Some(Segment::One { take, .. }) = writer.runs.records.get(run).map(|run| run.progress.taken.last) else {
        return;
    };
    let first_began = history.events[attempt.first_event].began;
    let totals = history.events.totals_mut(attempt.first_event);
    let Some(totals) = totals.filter(|_| take.event == writer.store.current_event) else { return };

    let scope = EventScope { step_budget: history.step_budget.as_ref(), ..EventScope::of(event) };
    // The limit on events then also bounds the values that are remembered.
    let has_new_value = turn.rule.plan().atoms[take.atom].label.is_some_and(|label| totals.add(plan, label, &scope));
    // The next period's attempt can take this event too, and a `disjoint` detection has to know.
    let ends_on_boundary = place.end == turn.now;
    let needs_latest = has_new_value || ends_on_boundary || event.header.began < first_began;
    if std::mem::replace(&mut totals.needs_latest, needs_latest) {
        return;
    }
    while run != RunId::NONE {
        history.forget_last_but_one(&mut writer.runs[run].progress.taken);
        run = writer.runs[run].in_attempt.after;
    }
}
