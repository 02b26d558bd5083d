//! Keeps a rule's live state within its limit, by giving up the oldest attempts.

use super::detector::{Size, Turn};
use super::held::HeldEvent;
use super::observe::Cause;
use super::slab::NONE;

/// A few attempts in a loop can hold any number of events, so those are limited too: to this many
/// for each attempt allowed, and never fewer than the longest count that a rule can ask for.
const EVENTS_FOR_AN_ATTEMPT: usize = 4;
const FEWEST_EVENTS: usize = 2_000_000;

impl Size {
    /// The most that a rule may have under `--max-attempts`.
    #[inline]
    pub fn most(attempts: usize) -> Size {
        Size { runs: attempts, events: FEWEST_EVENTS.max(attempts.saturating_mul(EVENTS_FOR_AN_ATTEMPT)) }
    }
}

impl Turn<'_> {
    #[inline]
    pub fn keep_within_limit(&mut self) {
        if self.over_limit() {
            self.drop_oldest();
        }
    }

    pub fn count_dropped(&mut self, count: u64) {
        self.own.tally.dropped += count;
        if count > 0 && self.scratch.overflowed.last() != Some(&self.concern.rule) {
            self.scratch.overflowed.push(self.concern.rule);
        }
    }

    #[inline]
    fn over_limit(&self) -> bool {
        let (size, most) = (self.live.size().less(self.others), Size::most(self.limit));
        size.runs > most.runs || size.events > most.events
    }

    #[cold]
    fn drop_oldest(&mut self) {
        while self.over_limit() {
            // Attempts that start later are younger than all on the list, so it stays in order.
            if self.own.next_to_drop.is_empty() {
                self.own.next_to_drop = self.live.attempts_of(self.concern.rule);
            }
            let Some((place, attempt)) = self.own.next_to_drop.pop() else { return };
            // The attempt may have ended since, and its record gone to another event, even of another rule.
            let HeldEvent { rule, place: now_at, runs, .. } = self.live.trails.held.events[attempt];
            if rule != self.concern.rule || now_at != place || runs == NONE {
                continue;
            }
            self.count_dropped(1);
            if let Some(deferral) = &self.machine.plan.deferral {
                let key = runs;
                self.end_buffered_attempt(key, place, Cause::Dropped);
                self.tidy_buffer(key, deferral.window);
                continue;
            }
            let key = self.live.runs.records[runs].key;
            for run in self.runs_of_attempt(attempt).collect::<Vec<_>>() {
                self.end_run(run, Cause::Dropped);
            }
            self.tidy(key);
        }
    }
}
