//! The general matcher: it keeps a record for each run of the automaton, and steps the runs that an event can move.
//!
//! `candidates` finds those runs, and `stepper` visits them. A run with one branch is moved by `in_place`. For any
//! other, `general` gathers the moves of its attempt, `choices` settles them, and `commit` carries them out. `report`
//! then chooses among the matches. `periods` has what is particular to `per`, and `merging` lets attempts with the same
//! future move as one. All of them change runs through `writer`.

mod candidates;
mod choices;
mod commit;
mod general;
mod in_place;
mod index;
mod leaves;
mod merging;
mod ordered;
mod periods;
mod report;
mod runs;
mod stepper;
mod writer;

pub use merging::{Expansion, Piece};
pub use runs::{Run, Runs};
pub use stepper::Stepper;
pub use writer::RunWriter;

use super::interface::{Matcher, Resources};
use crate::engine::notes;
use crate::engine::observer::{Cause, Note};
use crate::engine::state::events::Take;
use crate::engine::state::ids::{AttemptRef, EventId, Handle, KeyId};
use crate::engine::state::rule::Size;
use crate::engine::timers::Alarms;
use crate::engine::turn::Turn;
use crate::engine::versions::EventMark;

#[derive(Debug)]
pub struct Stepping {
    pub runs: Runs,
}

impl Matcher for Stepping {
    #[inline]
    fn size(&self) -> Size {
        self.runs.size()
    }

    #[inline]
    fn alarms(&self) -> &Alarms {
        &self.runs.alarms
    }

    #[inline]
    fn on_event(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, key: KeyId, opens: bool) {
        let mut stepper = Stepper::new(turn, &mut self.runs, resources);
        if !stepper.visit_if_at_most_one(key) {
            stepper.find_candidates(key, |_| false);
            stepper.visit_candidates();
        }
        if opens {
            stepper.start_attempt(key);
        }
        stepper.finish(key);
        self.tidy_key(turn, resources, key);
    }

    fn on_timers(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, targets: &[Handle]) {
        Stepper::new(turn, &mut self.runs, resources).wake_and_report(targets);
        while let Some(key) = resources.scratch.touched_keys.pop() {
            self.tidy_key(turn, resources, key);
        }
    }

    fn drop_attempt(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, first_event: EventId) -> KeyId {
        let mut writer = RunWriter::new(turn, &mut self.runs, resources);
        let runs = writer.runs_of_attempt(first_event);
        let key = writer.runs[runs[0]].key;
        if writer.runs.merges.is_follower(first_event) {
            merging::end_follower(&mut writer, first_event);
            return key;
        }
        for run in runs {
            writer.end_run(run, Cause::Dropped);
        }
        key
    }

    fn end_holders(
        &mut self,
        turn: &Turn<'_>,
        resources: &mut Resources<'_>,
        key: KeyId,
        is_used: &dyn Fn(EventMark) -> bool,
    ) -> u64 {
        let mut writer = RunWriter::new(turn, &mut self.runs, resources);
        let mut runs = writer.runs_of_every_attempt(key);
        runs.retain(|&run| {
            writer.catch_up(run);
            let history = &writer.store.history;
            let mark = |take: Take| (history.events[take.event].time, turn.rule.definition.atoms[take.atom].kind);
            history.takes(&writer.runs[run].progress.taken).map(mark).any(is_used)
        });
        runs.into_iter().map(|run| u64::from(writer.end_run(run, Cause::Detection))).sum()
    }

    fn review_attempt(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, first_event: EventId) {
        let mut writer = RunWriter::new(turn, &mut self.runs, resources);
        let leader = writer.runs.merges.top_leader(first_event);
        if writer.runs.merges.is_merged(leader) {
            let key = writer.runs[writer.store.history.events[leader].attempt.run()].key;
            merging::split(&mut writer, AttemptRef { key, first_event: leader });
        }
        for id in writer.runs_of_attempt(first_event) {
            writer.catch_up(id);
            let run = &writer.runs[id];
            notes::reached(turn, writer.store, run.attempt(), &run.progress.taken);
            for (_, branch, position) in run.progress.open_branches(turn.rule.automaton) {
                for clock in position.timers() {
                    let (duration, due) = (clock.duration, run.progress.due(branch, &clock));
                    notes::about(turn, writer.store, run.attempt(), |attempt| Note::Waits { attempt, duration, due });
                }
            }
        }
    }

    #[inline]
    fn tidy_key(&mut self, _: &Turn<'_>, resources: &mut Resources<'_>, key: KeyId) {
        let keys = &mut resources.store.keys;
        if keys[key].buckets.is_empty() {
            keys.remove(key);
            self.runs.merges.forget_key(key);
        }
    }
}
