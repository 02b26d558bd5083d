//! For an engine that has only some of the keys, and is told which rules each event is for.

use super::agenda::NEVER;
use super::detector::Size;
use super::keys::key_of;
use super::{Engine, Outlet, Sink};
use crate::compile::{Concern, RuleId};
use crate::event::{Event, FieldId, Nanos};

/// The text that identifies an event's key, or `None` if a part is missing. `buffer` is working space.
#[inline]
pub fn key_text<'a>(event: &Event<'a>, fields: &[FieldId], buffer: &'a mut String) -> Option<&'a str> {
    key_of(event, fields, buffer).map(|(text, _)| text)
}

/// How many more events `rule` can take, across these engines, before it could reach its limit.
pub fn room_left<'e>(engines: impl Iterator<Item = &'e Engine>, rule: RuleId, max_attempts: usize) -> usize {
    let sizes = engines.map(|engine| engine.state.detectors[rule as usize].size);
    let left = sizes.fold(Size::most(max_attempts), Size::less);
    left.runs.min(left.events)
}

impl Engine {
    /// A `push` for some rules only, which are in running order. The event is not from before the clock.
    pub fn push_to(&mut self, event: &Event<'_>, rules: &[RuleId], sink: Sink<'_>) {
        self.advance_to(event.header.time.saturating_sub(1), sink);
        self.state.clock = event.header.time;
        self.concerned.clear();
        self.concerned.extend(rules.iter().copied().map(Concern::from));
        self.state.apply(event, &self.concerned, &self.program, &mut Outlet { sink, observer: None });
    }

    /// Applies an event to some rules only, once every earlier timer has fired. `number` counts the events of all
    /// engines from 1, so that the engines which share a rule agree on the order of its events.
    #[inline]
    pub fn push_numbered(
        &mut self,
        event: &Event<'_>,
        number: u64,
        rules: impl Iterator<Item = Concern>,
        sink: Sink<'_>,
    ) {
        let outlet = &mut Outlet { sink, observer: None };
        self.state.clock = event.header.time;
        for concern in rules {
            let place = &mut self.state.detectors[concern.rule as usize].place;
            *place = (number - 1).max(*place);
            self.state.apply_to(event, concern, &self.program, outlet);
        }
        self.state.finish(&self.program, outlet);
    }

    #[inline]
    pub fn has_timer_due(&self, through: Nanos) -> bool {
        self.state.agenda.first_due() <= through.min(NEVER - 1)
    }

    /// Fires the timers of the earliest instant that has any.
    #[inline]
    pub fn fire_next_timers(&mut self, sink: Sink<'_>) {
        self.state.ring_next(&self.program, &mut Outlet { sink, observer: None });
    }

    /// Moves the clock to where other engines have got, without firing the timers of that instant.
    pub fn set_clock(&mut self, time: Nanos) {
        self.state.clock = time;
    }

    /// [`Engine::prefetch`] for one rule.
    #[inline]
    pub fn prefetch_for(&mut self, event: &Event<'_>, concern: Concern) {
        self.foresight.foresee_alarms(&self.state);
        self.foresight.foresee_key(event, concern, &mut self.state, &self.program);
    }
}
