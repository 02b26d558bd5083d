//! Turns the matches of one turn into detections, and ends what `report` says that they end.

use foldhash::HashSet;
use smallvec::SmallVec;

use super::detection::Detection;
use super::detector::{Store, Turn};
use super::held::AttemptId;
use super::keys::KeyId;
use super::observe::{Cause, Note};
use super::runs::RunId;
use super::scope::RunScope;
use super::slab::NONE;
use super::step::Owner;
use super::trails::Trail;
use crate::compile::expr::{Attribute, Scope};
use crate::compile::rule::Report;
use crate::event::Value;

#[derive(Debug)]
pub struct Match {
    pub owner: Owner,
    pub trail: Trail,
}

impl Turn<'_> {
    #[inline]
    pub fn report(&mut self) {
        if !self.scratch.matches.is_empty() {
            self.report_matches();
        }
    }

    fn report_matches(&mut self) {
        let mut matches = std::mem::take(&mut self.scratch.matches);
        let events = &mut self.live.trails.held.events;
        matches.sort_by_key(|found| events[found.owner.attempt].place);
        matches.iter().for_each(|found| events[found.owner.attempt].matched = true);
        let mut closed_keys = HashSet::default();
        let mut reported = 0;
        let several = matches.len() > 1;
        for rivals in matches.chunk_by(|a, b| a.owner.attempt == b.owner.attempt) {
            if !self.live.trails.spend(rivals.len()) {
                break;
            }
            let (owner, reported_before) = (rivals[0].owner, reported);
            // Every match at an event holds that event.
            let closed = |reported, closed_keys: &HashSet<KeyId>| match self.rule.report {
                Report::Disjoint => reported > 0 && self.event.is_some(),
                Report::Serial => closed_keys.contains(&owner.key),
                Report::Each => reported > reported_before,
                Report::All => false,
            };
            let in_order = if closed(reported, &closed_keys) { SmallVec::new() } else { self.in_order(rivals) };
            for trail in in_order {
                if self.rule.report == Report::Disjoint && reported > 0 && self.live.trails.holds_spent_event(trail) {
                    continue;
                }
                reported += 1;
                self.announce(owner, trail);
                match self.rule.report {
                    Report::Disjoint => self.end_holders(owner, trail),
                    Report::Serial => self.end_runs(self.runs_of_key(owner.key)),
                    Report::Each => self.end_runs(self.runs_of_attempt(owner.attempt).collect()),
                    Report::All => continue,
                }
                closed_keys.extend((several && self.rule.report == Report::Serial).then_some(owner.key));
                // The attempt's other matches share its first event.
                break;
            }
            if reported == reported_before {
                self.note_reached(owner, &rivals[0].trail);
                self.note_closed(owner, Cause::Detection);
            }
            let first = &mut self.live.trails.held.events[owner.attempt];
            first.matched = false;
            self.own.tally.ended_by_detection += u64::from(reported == reported_before && first.runs == NONE);
        }
        for found in matches.drain(..) {
            self.live.trails.release(found.trail);
        }
        self.scratch.matches = matches;
    }

    /// One attempt's matches by rank, with one for each set of events.
    fn in_order<'m>(&self, rivals: &'m [Match]) -> SmallVec<[&'m Trail; 1]> {
        if let [only] = rivals {
            return SmallVec::from_buf([&only.trail]);
        }
        let mut ranked: Vec<_> =
            rivals.iter().map(|found| (self.live.trails.rank(&found.trail), &found.trail)).collect();
        ranked.sort_by(|a, b| a.0.cmp(&b.0));
        ranked.dedup_by(|worse, better| worse.0.places == better.0.places);
        ranked.into_iter().map(|(_, trail)| trail).collect()
    }

    /// Emits the detection for a match, unless it is suppressed.
    pub fn announce(&mut self, owner: Owner, trail: &Trail) {
        let suppressed = self.suppresses(owner.key);
        self.note_reached(owner, trail);
        self.note_about(owner, |attempt| Note::Matched { attempt, suppressed });
        if suppressed {
            self.own.tally.suppressed += 1;
            return;
        }
        self.own.tally.detections += 1;

        let (rule, plan, trails) = (self.rule, &self.machine.plan, &self.live.trails);
        let held = &trails.held;
        let scope = RunScope { rule, plan, trails, trail, tested: None };
        let key = held.key_values(owner.attempt, &self.live.keys.records[owner.key].text, rule.key.len());
        let values = key.into_iter().chain(rule.emit.iter().map(|(_, expr)| expr.value(&scope)));
        let fields: SmallVec<[_; 4]> = self.machine.outputs.iter().zip(values).collect();
        let events: Option<Vec<Value<'_>>> = self.program.whole.map(|whole| {
            let mut takes = trails.oldest_first(trail);
            takes.dedup_by_key(|take| take.event);
            takes.iter().map(|take| held.read(take.event, Attribute::Field(whole), &plan.kept)).collect()
        });
        let mut began = held.events[owner.attempt].began;
        if self.own.seen_intervals {
            began = trails.takes(trail).fold(began, |began, take| began.min(held.events[take.event].began));
        }
        let size = || {
            let values = fields.iter().map(|(_, value)| value).chain(events.iter().flatten());
            values.map(|value| 16 + value.heap_size()).sum()
        };
        // Each byte will be logged.
        if !scope.spend(&size) {
            return;
        }
        let id = self.concern.rule as usize;
        let (name, rule, time) = (&self.program.rules[id].name[..], Some(id), self.now);
        let first_event = held.events[owner.attempt].place;
        (self.emit)(&Detection { name, rule, began, time, first_event, fields: &fields, events: events.as_deref() });
    }

    /// Whether a match of this key is to be dropped now. Starts the suppression again if it should.
    fn suppresses(&mut self, key: KeyId) -> bool {
        let (Some(memory), Some(suppress)) = (&mut self.own.suppressions, self.rule.suppress) else { return false };
        let key = &self.live.keys.records[key].text;
        let suppressed = memory.reaches_to(key).is_some_and(|until| self.now < until);
        if !suppressed || suppress.until_quiet {
            let dropped = memory.remember(key, self.now, self.limit);
            self.count_dropped(dropped);
        }
        suppressed
    }

    /// Ends every run that holds one of the match's events.
    fn end_holders(&mut self, owner: Owner, trail: &Trail) {
        let Store { keys, trails, .. } = &mut *self.live;
        let (takes, reel) = (trails.oldest_first(trail), keys.records[owner.key].reel);
        let mut taped = false;
        for take in &takes {
            let event = &mut trails.held.events[take.event];
            event.spent = true;
            if event.taped && reel != NONE {
                taped = true;
                let place = event.place;
                trails.reels[reel].iter_mut().for_each(|tape| tape.spend(place, &trails.held));
            }
        }
        let mut suspects = if taped {
            self.runs_of_key(owner.key)
        } else {
            let held = &self.live.trails.held;
            let mut attempts: Vec<AttemptId> =
                takes.iter().flat_map(|take| held.holders(take.event).iter().copied().chain([take.event])).collect();
            attempts.sort_unstable();
            attempts.dedup();
            // The record of a holder that has ended may have gone to another rule of this store.
            attempts.retain(|&attempt| held.events[attempt].rule == self.concern.rule);
            attempts.into_iter().flat_map(|attempt| self.runs_of_attempt(attempt)).collect()
        };
        suspects.retain(|&run| {
            self.catch_up(run);
            self.live.trails.holds_spent_event(&self.live.runs.records[run].progress.trail)
        });
        self.end_runs(suspects);
    }

    fn runs_of_key(&self, key: KeyId) -> Vec<RunId> {
        self.live.keys.records[key].buckets.iter().flat_map(|bucket| self.live.runs.of_bucket(bucket)).collect()
    }

    pub fn runs_of_attempt(&self, attempt: AttemptId) -> impl Iterator<Item = RunId> {
        self.live.runs.of_attempt(attempt, &self.live.trails.held)
    }

    fn end_runs(&mut self, runs: Vec<RunId>) {
        for run in runs {
            let attempt = self.live.runs.records[run].attempt;
            let over = self.end_run(run, Cause::Detection);
            self.own.tally.ended_by_detection += u64::from(over && !self.live.trails.held.events[attempt].matched);
        }
    }
}
