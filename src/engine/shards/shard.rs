//! One engine with a share of the keys and rules, and its work for a round.

use std::cell::Cell;

use super::Render;
use super::post::{Inbox, Outbox, Rank};
use crate::engine::agenda::NEVER;
use crate::engine::held::Place;
use crate::engine::{Detection, Engine, Outlet};
use crate::event::Nanos;
use crate::optimisations::Optimisation;

pub struct Shard {
    pub(super) number: usize,
    pub(super) engine: Engine,
    pub(super) outbox: Outbox,
    render: Render,
    inbox: Inbox,
    /// How many letters of the inbox have been applied.
    applied: usize,
    /// The round ends when the timers up to here have rung.
    through: Nanos,
}

impl Shard {
    pub(super) fn new(number: usize, engine: Engine, render: Render) -> Shard {
        let (inbox, outbox) = Default::default();
        Shard { number, engine, outbox, render, inbox, applied: 0, through: Nanos::MIN }
    }

    /// Takes what is in `inbox`, and leaves it empty.
    pub(super) fn begin_round(&mut self, inbox: &mut Inbox, through: Nanos) {
        std::mem::swap(&mut self.inbox, inbox);
        self.through = through.min(NEVER - 1);
    }

    pub(super) fn has_work(&self) -> bool {
        !self.inbox.letters.is_empty() || self.engine.state.agenda.first_due() <= self.through
    }

    /// Goes on to the end of the round, or until the outbox is full.
    pub fn work(&mut self) {
        let (ahead, pace) = (self.engine.foresight(), self.inbox.text_pace());
        let fetches = self.engine.program.optimisations.has(Optimisation::Foresight);
        let (Engine { program, state, foresight, .. }, inbox) = (&mut self.engine, &self.inbox);
        let (cause, is_full) = (Cell::new(Place::MAX), Cell::new(false));
        let sink = &mut |detection: &Detection<'_>| {
            if let Detection { rule: Some(rule), time, first_event, .. } = *detection {
                let rank = Rank { time, cause: cause.get(), rule, first_event };
                self.outbox.add(rank, |text| (self.render)(detection, text));
                is_full.set(self.outbox.is_full());
            }
        };
        let outlet = &mut Outlet { sink, observer: None };
        while !is_full.get() {
            let next = inbox.letters.get(self.applied);
            if state.agenda.first_due() <= next.map_or(self.through, |letter| letter.time.saturating_sub(1)) {
                cause.set(Place::MAX);
                state.ring_next(program, outlet);
                continue;
            }
            let Some(first) = next else { break };
            cause.set(first.number);
            state.clock = first.time;
            let event = inbox.event(first);
            for letter in inbox.letters[self.applied..].iter().take_while(|letter| letter.number == first.number) {
                if fetches {
                    inbox.fetch_beyond(self.applied + ahead.unwrap_or(0), pace);
                }
                if let Some(later) = ahead.and_then(|ahead| inbox.letters.get(self.applied + ahead)) {
                    foresight.foresee_alarms(state);
                    foresight.foresee_key(&inbox.event(later), later.concern, state, program);
                }
                // The shards of one rule then agree on the order of its events.
                let place = &mut state.detectors[letter.concern.rule as usize].place;
                *place = (letter.number - 1).max(*place);
                state.apply_to(&event, letter.concern, program, outlet);
                self.applied += 1;
            }
            state.finish(program, outlet);
        }
        if self.applied == self.inbox.letters.len() {
            self.inbox.clear();
            self.applied = 0;
        }
    }
}
