//! One engine with a share of the keys and rules, and its work in a round.

use super::Render;
use super::inbox::Inbox;
use super::outbox::{Outbox, Rank};
use crate::compile::RuleId;
use crate::engine::{Detection, Engine};
use crate::event::Nanos;
use crate::optimisations::Optimisation;

pub struct Partition {
    pub(super) number: usize,
    pub(super) engine: Engine,
    pub(super) outbox: Outbox,
    render: Render,
    inbox: Inbox,
    /// How many entries of the inbox have been applied.
    applied: usize,
    /// The round ends when the timers up to here have fired.
    timers_through: Nanos,
}

impl Partition {
    pub(super) fn new(number: usize, engine: Engine, render: Render) -> Partition {
        Partition {
            number,
            engine,
            outbox: Outbox::default(),
            render,
            inbox: Inbox::default(),
            applied: 0,
            timers_through: Nanos::MIN,
        }
    }

    /// Takes what is in `inbox`, and leaves it empty.
    pub(super) fn begin_round(&mut self, inbox: &mut Inbox, timers_through: Nanos) {
        std::mem::swap(&mut self.inbox, inbox);
        self.engine.set_advanced_to(self.timers_through);
        self.timers_through = timers_through;
    }

    /// How many events it has to take in this round.
    pub fn backlog(&self) -> usize {
        self.inbox.events.len() - self.applied
    }

    /// Whether the merge has to wait for it: its next detection is not known yet, and could be the first of all.
    pub(super) fn is_awaited(&self) -> bool {
        let has_work = !self.inbox.events.is_empty() || self.engine.has_timer_due(self.timers_through);
        self.outbox.peek().is_none() && has_work
    }

    /// Goes on to the end of the round, or until the outbox is full.
    pub fn work(&mut self) {
        let Partition { engine, outbox, render, inbox, applied, .. } = self;
        let (distance, text_prefetcher) = (engine.prefetch_distance(), inbox.text_prefetcher());
        let prefetches = engine.program().optimisations.has(Optimisation::Prefetch);
        while !outbox.is_full() {
            let next = inbox.events.get(*applied);
            if engine.has_timer_due(next.map_or(self.timers_through, |event| event.time.saturating_sub(1))) {
                engine.fire_next_timers(&mut |detection| add_ranked(detection, Rank::TIMER, outbox, render));
                continue;
            }
            let Some(first) = next else { break };
            let start = *applied;
            while inbox.events.get(*applied).is_some_and(|event| event.number == first.number) {
                if prefetches {
                    inbox.prefetch_after(*applied + distance.unwrap_or(0), text_prefetcher);
                }
                if let Some(later) = distance.and_then(|distance| inbox.events.get(*applied + distance)) {
                    engine.prefetch_for(&inbox.event(later), later.candidate);
                }
                *applied += 1;
            }
            let rules = inbox.events[start..*applied].iter().map(|event| event.candidate);
            let sink = &mut |detection: &Detection<'_>| add_ranked(detection, first.number, outbox, render);
            engine.push_numbered(&inbox.event(first), first.number, rules, sink);
        }
        if *applied == inbox.events.len() {
            inbox.clear();
            *applied = 0;
        }
    }
}

fn add_ranked(detection: &Detection<'_>, cause: u64, outbox: &mut Outbox, render: &Render) {
    let Detection { rule, began, time, origin, .. } = *detection;
    let rank = Rank { time, cause, rule: rule.unwrap_or(RuleId::END), origin };
    outbox.add(rank, began, |texts| render(detection, texts));
}
