//! Finds the runs that an event can move, and leaves the rest untouched.

use smallvec::SmallVec;

use super::detector::{Store, Turn};
use super::keys::KeyId;
use super::observe::Note;
use super::runs::{Run, RunId, Stance};
use super::scope::Alone;
use super::slab::NONE;
use super::trails::{Piece, tape_order};
use crate::compile::expr::Expr;
use crate::compile::plan::Plan;
use crate::compile::rule::Select;
use crate::event::Nanos;

/// What an event can do to the runs of one bucket.
enum Reach<'a> {
    /// It can move only those that wait for the value of one of these. There may be none.
    Indexed(SmallVec<[&'a Expr; 2]>),
    /// It fits all of them in the same way.
    Alike,
    Each,
}

impl<'a> Turn<'a> {
    #[inline]
    pub fn move_runs(&mut self, key: KeyId) {
        let Some(event) = self.event else { return };
        // Most keys have one run, and offering it the event costs less than finding out whether to.
        match &self.live.keys.records[key].buckets[..] {
            [] => return,
            [only] if only.first == only.last => {
                self.visit(only.first);
                return;
            }
            _ => {}
        }
        let mut candidates = std::mem::take(&mut self.scratch.candidates);
        let mut riders: SmallVec<[RunId; 4]> = SmallVec::new();
        for index in 0..self.live.keys.records[key].buckets.len() {
            let stance = self.live.keys.records[key].buckets[index].stance;
            let reach = self.reach(stance);
            let (runs, bucket) = (&self.live.runs, &self.live.keys.records[key].buckets[index]);
            match reach {
                Reach::Alike if stance.riding != 0 => riders.push(bucket.first),
                Reach::Alike | Reach::Each => candidates.extend(runs.of_bucket(bucket)),
                Reach::Indexed(values) => {
                    let meter = self.live.trails.meter.as_ref();
                    let here =
                        |&run: &RunId| (runs.records[run].key, runs.records[run].progress.stance) == (key, stance);
                    for value in values {
                        candidates.extend(
                            runs.waiting_for(&self.live.keys.records[key], &value.value(&Alone(event, meter)))
                                .filter(here),
                        );
                    }
                }
            }
        }
        for first in riders {
            self.move_riders(first);
        }
        for run in candidates.drain(..) {
            self.visit(run);
        }
        self.scratch.candidates = candidates;
    }

    #[inline]
    fn reach(&self, stance: Stance) -> Reach<'a> {
        let (machine, mut values) = (self.machine, SmallVec::new());
        // Under `strict`, an event that fits nothing ends them all.
        let mut all = self.rule.select == Select::Strict;
        let mut alike = true;
        for watch in &self.automaton.state(stance.state).watches {
            if watch.ways & stance.ways == 0 || !self.may_fit(watch.atom) {
                continue;
            }
            let split = machine.plan.atoms[watch.atom as usize].split.as_ref();
            alike &= split.is_none() && !watch.floored;
            let probe = machine.plan.probe(stance.state);
            match split.and_then(|split| split.equalities.iter().find(|(tested, _)| Some(*tested) == probe)) {
                Some((_, value)) => values.push(value),
                None => all = true,
            }
        }
        match (all, alike) {
            (false, _) => Reach::Indexed(values),
            (true, true) => Reach::Alike,
            (true, false) => Reach::Each,
        }
    }

    /// Moves riders one by one, the oldest first, until one only goes round its loop. The younger
    /// ones are no further on in their counts, so if their conditions are sure to come out the same
    /// they go round too, and it is enough to note that on the bucket.
    fn move_riders(&mut self, first: RunId) {
        let (stance, key) = (self.live.runs.records[first].progress.stance, self.live.runs.records[first].key);
        let (mut next, mut rounds) = (first, 0_usize);
        while next != NONE {
            let run = next;
            next = self.live.runs.records[run].in_bucket.after;
            if !self.visit(run) || next == NONE {
                continue;
            }
            // Judging the rest has a cost, so after each failure it waits twice as long.
            rounds += 1;
            if !rounds.is_power_of_two() {
                continue;
            }
            let records = &self.live.runs.records;
            let Some(last) = self.live.keys.records[key].bucket(stance).map(|bucket| bucket.last) else { continue };
            let [Some(own), Some(oldest), Some(newest)] = [run, next, last].map(|run| records[run].stretch()) else {
                continue;
            };
            let scope = self.scope(&records[run].progress.trail);
            // A condition tested on a way out of the loop saw other events than the tape has now.
            let same = |&(condition, answer, in_loop)| {
                in_loop == Some(own.tape) && scope.all_answer(oldest, newest, condition, answer)
            };
            if self.scratch.moves.answers.borrow().iter().all(same)
                && let Some(bucket) = self.live.keys.records[key].bucket(stance)
            {
                bucket.carried_to = Some(own.end());
                return self.note(self.key_text, || Note::Carried);
            }
        }
    }

    /// Brings a rider up to date with the rounds that its bucket has made.
    #[inline]
    pub fn catch_up(&mut self, id: RunId) {
        if let Some(lag) = self.live.lag(&self.live.runs.records[id]) {
            let run = &mut self.live.runs.records[id].progress;
            lag.make_up(&mut run.trail.last, &mut run.registers, &mut run.arrived, &self.machine.plan);
        }
    }
}

/// The rounds of its loop that a rider has been carried, but does not show yet.
pub struct Lag {
    rounds: u32,
    latest: Nanos,
}

impl Store {
    #[inline]
    pub fn lag(&self, run: &Run) -> Option<Lag> {
        let stance = Some(run.progress.stance).filter(|stance| stance.riding != 0)?;
        let end = self.keys.records[run.key].buckets.iter().find(|bucket| bucket.stance == stance)?.carried_to?;
        let stretch = run.stretch().filter(|stretch| tape_order(stretch.end(), end).is_lt())?;
        let latest = self.trails.tape(stretch).get(end.wrapping_sub(1)).event;
        Some(Lag { rounds: end.wrapping_sub(stretch.end()), latest: self.trails.held.events[latest].time })
    }
}

impl Lag {
    #[inline]
    pub fn make_up(self, last: &mut Piece, registers: &mut [i64], arrived: &mut Nanos, plan: &Plan) {
        let Piece::Stretch(stretch) = last else { return };
        stretch.length += self.rounds;
        *arrived = self.latest;
        if let Some(counter) = plan.loops[stretch.tape as usize].counter {
            registers[counter as usize] += i64::from(self.rounds);
        }
    }
}
