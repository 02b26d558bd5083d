//! The main thread's loop: release events, flush the output, save a checkpoint, and read what the sequencer needs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::TICK;
use super::checkpoints::{Activity, Checkpoints};
use super::error::{ReadError, RunError};
use super::hold_up::HoldUpWatch;
use super::inputs::{Input, Inputs};
use super::interrupt::{Interrupts, flag_set_after};
use super::live::Arrival;
use super::options::{RunOptions, Until};
use super::pool::PartitionWorkers;
use super::unmatched::Unmatched;
use crate::clock::wall_clock;
use crate::codec::{Batch, DecodePlan};
use crate::connectors::Reporter;
use crate::event::Nanos;
use crate::pipeline::{
    Checkpoint, ClockWaits, Consumer, InputChange, InputSummary, Mismatch, Need, Next, Redecoder, Sequencer,
};

/// After Ctrl-C, the longest that senders are still read, and then the longest that the engine is still fed.
const STOP_WITHIN: Duration = Duration::from_secs(1);
/// Senders that are quiet for this many ticks after Ctrl-C have sent everything.
const QUIET_TICKS: u32 = 3;
const ARRIVALS_AT_ONCE: usize = 64;
const COMMIT_EVERY: Duration = Duration::from_secs(1);

/// A consumer with output to flush. An error from it ends the run at once.
pub trait RunOutput: Consumer {
    type Error: From<RunError>;

    /// Called between batches, and before any wait.
    fn between_batches(&mut self, progress: Progress) -> Result<(), Self::Error>;

    /// Whether a table has been given rows that are still to become changes.
    fn has_new_rows(&self) -> bool {
        false
    }

    /// Makes changes of those. No event before `time` will follow.
    fn announce_new_rows(&mut self, _time: Nanos) {}

    /// Whether it has been told to load its rules again.
    fn wants_reload(&self) -> bool {
        false
    }

    /// Does that, and gives the plan for the new rules, unless the `running` ones stay. Both plans keep records.
    fn reload(&mut self, _running: &DecodePlan, _: PartitionWorkers) -> Option<Arc<DecodePlan>> {
        None
    }

    /// Waits until every detection so far has been delivered.
    fn await_delivery(&mut self) -> Result<(), Self::Error> {
        Ok(())
    }

    /// Called now and then if the run's state is kept, straight after `await_delivery`.
    fn checkpoint(&mut self, _: &Checkpoint) -> Result<(), Self::Error> {
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub struct Progress {
    pub bytes: u64,
    /// Known if every input is a file.
    pub total: Option<u64>,
    /// It may be long before the next event, if there is one.
    pub may_wait: bool,
}

/// How a run went, once its output has had all that it will get.
pub struct Finished {
    pub read: u64,
    pub untyped: u64,
    /// Why it did not reach the end of the input, if it did not.
    pub error: Option<RunError>,
    /// The types and fields that the rules name and the input never had.
    pub mismatches: Vec<Mismatch>,
    /// Says which sources were holding the clock back.
    pub hold_up: Option<String>,
    /// How many events were still held.
    pub held: usize,
    /// Those events came from a stream, and no later run will get them.
    pub loses_held: bool,
    /// An input's broker dropped messages before they were read.
    pub has_missed: bool,
}

pub struct Runner {
    inputs: Inputs,
    sequencer: Sequencer,
    waits: ClockWaits,
    unmatched: Unmatched,
    summary: InputSummary,
    interrupts: Interrupts,
    /// Present if the run's state is kept.
    checkpoints: Option<Checkpoints>,
    hold_up_watch: Option<HoldUpWatch>,
    until: Option<Until>,
    reporter: Reporter,
    /// The first that an input had.
    error: Option<RunError>,
    has_missed: bool,
    /// When offsets were last committed, in a run whose state is not kept.
    committed_at: Instant,
}

impl Runner {
    pub(super) fn new(
        plan: Arc<DecodePlan>,
        inputs: Inputs,
        sequencer: Sequencer,
        interrupts: Interrupts,
        checkpoints: Option<Checkpoints>,
        options: &RunOptions,
    ) -> Runner {
        let can_be_held_up = !plan.options.wait_for.is_empty() && inputs.total_bytes.is_none();
        Runner {
            hold_up_watch: if can_be_held_up { Some(HoldUpWatch::new(sequencer.time())) } else { None },
            summary: InputSummary::new(plan),
            inputs,
            sequencer,
            waits: ClockWaits::default(),
            unmatched: Unmatched::default(),
            interrupts,
            checkpoints,
            until: options.until,
            reporter: Arc::clone(&options.reporter),
            error: None,
            has_missed: false,
            committed_at: Instant::now(),
        }
    }

    /// By an event's `origin.input`.
    pub fn input_names(&self) -> Vec<String> {
        self.inputs.list.iter().map(|input| input.name.clone()).collect()
    }

    pub fn is_live(&self) -> bool {
        self.inputs.is_live()
    }

    /// Whether every input is a file that is read to its end.
    pub fn reads_only_files(&self) -> bool {
        self.inputs.total_bytes.is_some()
    }

    /// The threads that decode, for the engine's partitions to share.
    pub fn partition_workers(&mut self) -> PartitionWorkers {
        self.inputs.partition_workers()
    }

    /// Runs to the end of the input, and then moves the clock to the last event, or as [`Until`] says. An error means
    /// that the output failed, or that an input could not be understood before anything ran.
    pub fn run<O: RunOutput>(&mut self, output: &mut O) -> Result<Finished, O::Error> {
        self.replay_journal(output)?;
        let mut now = wall_clock();
        let is_complete = loop {
            self.waits.step(&mut self.sequencer, now);
            let need = self.sequencer.release(now, output);
            self.interrupts.end_pause();
            let is_ready = matches!(need, Need::Input(input) if self.inputs.is_ready(input));
            output.between_batches(self.progress(!is_ready))?;
            self.acknowledge_matched(output)?;
            if self.committed_at.elapsed() >= COMMIT_EVERY {
                self.commit_matched(output)?;
            }
            if need == Need::Nothing {
                break true;
            }
            if self.interrupts.is_stop_requested() || self.error.is_some() {
                break self.stop(output)?;
            }
            let has_new_rules = self.reload_if_wanted(output);
            // Before the first event the rows wait for that.
            let has_new_rows = self.is_live() && output.has_new_rows() && self.sequencer.time().is_some();
            if has_new_rows {
                output.announce_new_rows(self.sequencer.act_at_clock(now));
                output.between_batches(self.progress(true))?;
            }
            self.checkpoint_if_due(has_new_rules || has_new_rows, output)?;
            now = self.read(need, output);
            if let Some(watch) = &mut self.hold_up_watch {
                watch.check(&self.sequencer, &self.reporter);
            }
        };
        if is_complete {
            self.move_clock_to_end(output);
        }
        output.between_batches(self.progress(true))?;
        self.acknowledge_matched(output)?;
        self.commit_matched(output)?;
        self.inputs.partitioned().for_each(|partitioned| partitioned.flush_commits());
        self.inputs.end_live();
        let has_stopped = self.sequencer.has_stopped();
        let can_read_again =
            self.inputs.total_bytes.is_some() || self.inputs.partitioned().count() == self.inputs.list.len();
        Ok(Finished {
            read: self.summary.read,
            untyped: self.summary.untyped,
            error: self.error.take(),
            has_missed: self.has_missed,
            mismatches: if has_stopped { Vec::new() } else { self.summary.mismatches() },
            hold_up: self.sequencer.hold_up(),
            held: self.sequencer.held(),
            loses_held: !can_read_again && self.checkpoints.is_none() && !has_stopped,
        })
    }

    /// Says whether the rules were replaced.
    fn reload_if_wanted(&mut self, output: &mut impl RunOutput) -> bool {
        if !output.wants_reload() || !self.inputs.can_change_plan() {
            return false;
        }
        let workers = self.partition_workers();
        let Some(plan) = output.reload(self.inputs.plan(), workers) else { return false };
        self.inputs.change_plan(&plan);
        self.summary.change_plan(Arc::clone(&plan));
        self.sequencer.decode_again(plan);
        true
    }

    /// Takes the messages that came after the last checkpoint, at the wall times at which they came.
    fn replay_journal(&mut self, output: &mut impl Consumer) -> Result<(), RunError> {
        let names = self.input_names();
        let Some(Checkpoints { journal, .. }) = &mut self.checkpoints else { return Ok(()) };
        let Some(replay) = journal.replay.take() else { return Ok(()) };
        let covered = journal.taken;
        let plan = Arc::clone(self.inputs.plan());
        let replayed = replay.run(&plan, &names, |batch, number, arrival| {
            self.summary.observe(&batch);
            self.sequencer.push(batch, arrival, output);
            self.sequencer.release(arrival, output);
            journal.taken = number;
        });
        if journal.taken > covered {
            self.sequencer.count_silence_from(wall_clock());
        }
        replayed.map_err(RunError::Journal)
    }

    fn acknowledge_matched<O: RunOutput>(&mut self, output: &mut O) -> Result<(), O::Error> {
        let matched = self.unmatched.take_matched(self.sequencer.next_held_time());
        // `strict` leaves out the rest of the batch at which it stops.
        if !matched.is_empty() && !self.sequencer.has_stopped() {
            output.await_delivery()?;
            for answer in matched {
                _ = answer.send(());
            }
        }
        Ok(())
    }

    /// If the run's state is kept, offsets are committed when that is saved instead.
    fn commit_matched<O: RunOutput>(&mut self, output: &mut O) -> Result<(), O::Error> {
        self.committed_at = Instant::now();
        if self.checkpoints.is_none() && !self.sequencer.has_stopped() {
            for partitioned in self.inputs.partitioned().filter(|partitioned| partitioned.commits()) {
                output.await_delivery()?;
                partitioned.commit(self.sequencer.next_held_time());
            }
        }
        Ok(())
    }

    fn progress(&self, may_wait: bool) -> Progress {
        Progress { bytes: self.inputs.bytes_read(), total: self.inputs.total_bytes, may_wait }
    }

    /// Reads what the sequencer needs and what every live input has. Says up to what wall time that is all.
    fn read(&mut self, need: Need, output: &mut impl Consumer) -> Nanos {
        match need {
            Need::Input(input) if self.inputs.list[input as usize].partitioned().is_some() => {
                self.take_step(input, TICK, output);
            }
            Need::Input(input) => self.pull(input, output),
            Need::Time | Need::Nothing => {}
        }
        if !self.is_live() {
            return wall_clock();
        }
        self.take_arrivals(if need == Need::Time { TICK } else { Duration::ZERO }, output);
        let now = wall_clock();
        for input in 0..self.inputs.list.len() {
            if self.inputs.list[input].followed().is_some_and(|followed| !followed.has_backlog) {
                self.pull(input as u32, output);
            }
            // One that has a backlog waits until the sequencer needs it.
            for _ in 0..ARRIVALS_AT_ONCE {
                let input = input as u32;
                if self.sequencer.backlog_from(input).is_some() || !self.take_step(input, Duration::ZERO, output) {
                    break;
                }
            }
        }
        now
    }

    /// Says whether the input is of partitions, and had a step within `max_wait`.
    fn take_step(&mut self, input: u32, max_wait: Duration, output: &mut impl Consumer) -> bool {
        let Some(partitioned) = self.inputs.list[input as usize].partitioned() else { return false };
        let step = match partitioned.next(max_wait) {
            Ok(Some(step)) => step,
            Ok(None) => return false,
            Err(error) => {
                self.end_input(input, Some(ReadError::Connector(error)), output);
                return false;
            }
        };
        if step.is_catching_up {
            self.sequencer.note_first_read(input, wall_clock());
        }
        // A push may release events, and until it is done the batch is still a part of the backlog.
        let during_push = self.sequencer.backlog_from(input).into_iter().chain(step.backlog_from).min();
        self.sequencer.set_backlog_from(input, during_push);
        if let Some(batch) = step.batch {
            self.push(batch, output);
        }
        self.sequencer.set_backlog_from(input, step.backlog_from);
        for change in step.changes {
            self.change_input(input, change);
        }
        if let Some(checkpoints) = &mut self.checkpoints {
            checkpoints.move_offsets(step.offsets);
        }
        if step.is_last {
            self.end_input(input, None, output);
        }
        true
    }

    /// Waits up to `max_wait` for the first.
    fn take_arrivals(&mut self, mut max_wait: Duration, output: &mut impl Consumer) {
        for _ in 0..ARRIVALS_AT_ONCE {
            match self.inputs.next_arrival(max_wait) {
                Some(Arrival::Batch { mut batch, plan, journalled }) => {
                    if !Arc::ptr_eq(&plan, self.inputs.plan()) {
                        Redecoder::new(&plan, self.inputs.plan()).rebuild(&mut batch);
                    }
                    if let (Some(checkpoints), Some(number)) = (&mut self.checkpoints, journalled) {
                        checkpoints.journal.taken = number;
                    }
                    self.unmatched.observe(&batch);
                    self.push(batch, output);
                }
                Some(Arrival::Ended(input, error)) => self.end_input(input, error, output),
                Some(Arrival::Changed(input, change)) => self.change_input(input, change),
                Some(Arrival::WhenTaken(answer)) => _ = answer.send(()),
                Some(Arrival::WhenMatched(input, answer)) => self.unmatched.add(input, answer),
                None => break,
            }
            max_wait = Duration::ZERO;
        }
    }

    fn pull(&mut self, input: u32, output: &mut impl Consumer) {
        let next = self.inputs.pull(input, self.sequencer.spare());
        if let Some(followed) = self.inputs.list[input as usize].followed() {
            self.sequencer.set_backlog(input, followed.has_backlog);
            if let (Some(checkpoints), Some(closed)) = (&mut self.checkpoints, followed.closed_file.take()) {
                checkpoints.add_closed_file(closed);
            }
        }
        match next {
            Ok(Next::Batch(batch)) => self.push(batch, output),
            Ok(Next::Pending) => {}
            Ok(Next::Ended) => self.end_input(input, None, output),
            Err(error) => self.end_input(input, Some(error.into()), output),
        }
        if self.inputs.list[input as usize].take_pause() {
            self.sequencer.note_pause(input);
        }
    }

    fn push(&mut self, batch: Box<Batch>, output: &mut impl Consumer) {
        self.summary.observe(&batch);
        self.sequencer.push(batch, wall_clock(), output);
    }

    fn change_input(&mut self, input: u32, change: InputChange) {
        let now = wall_clock();
        let input_name = &self.inputs.list[input as usize].name;
        if let InputChange::Gap(gap) = &change {
            self.reporter.warn(&format!("{input_name}: {gap}"), "have the broker keep more");
            self.has_missed = true;
        }
        let (name, mut event) = self.waits.change_input(input_name, change, &mut self.sequencer, now);
        event["type"] = name.into();
        self.sequencer.push_report(input, name, &event.to_string(), now);
    }

    fn end_input(&mut self, number: u32, error: Option<ReadError>, output: &mut impl Consumer) {
        let input = &mut self.inputs.list[number as usize];
        if input.is_merging() {
            // Its sort failed part of the way through, so the last checkpoint has to stand.
            self.checkpoints = None;
        }
        if let Some(checkpoints) = &mut self.checkpoints {
            input.bookmarks().for_each(|bookmark| checkpoints.add_closed_file(bookmark));
        }
        input.end();
        match error {
            Some(error) if self.error.is_none() => self.error = Some(input.error(error)),
            Some(_) => {}
            None => self.sequencer.close(number, wall_clock(), output),
        }
    }

    /// `None` if the state is not kept, or the engine is at a point that no bookmark can name: part of the way through
    /// a sort, or through the batch at which `strict` stopped.
    pub fn checkpoint(&self) -> Option<Checkpoint> {
        let inputs = &self.inputs.list;
        if self.sequencer.has_stopped() || inputs.iter().any(Input::is_merging) {
            return None;
        }
        let checkpoints = self.checkpoints.as_ref()?;
        Some(checkpoints.make(inputs.iter().flat_map(Input::bookmarks), self.sequencer.checkpoint(wall_clock())))
    }

    /// Call it once the last `checkpoint` is saved.
    pub fn note_last_checkpoint_saved(&mut self) {
        if let Some(checkpoints) = &self.checkpoints {
            checkpoints.trim_journal();
        }
        for partitioned in self.inputs.partitioned() {
            partitioned.commit(None);
            partitioned.flush_commits();
        }
    }

    /// The journal has neither the rules nor a table's rows, so new ones make it needed.
    fn checkpoint_if_due<O: RunOutput>(&mut self, is_needed: bool, output: &mut O) -> Result<(), O::Error> {
        let Some(checkpoints) = &self.checkpoints else { return Ok(()) };
        let activity = Activity {
            records_read: self.summary.read,
            events_held: self.sequencer.held(),
            clock: self.sequencer.time(),
        };
        let unread_files = self.inputs.unread_files();
        if !is_needed && !checkpoints.is_due(activity, unread_files) {
            return Ok(());
        }
        let started = Instant::now();
        if let (Some(checkpoint), Some(checkpoints)) = (self.checkpoint(), &mut self.checkpoints) {
            output.await_delivery()?;
            output.checkpoint(&checkpoint)?;
            checkpoints.note_saved(activity, unread_files, started.elapsed());
            // The checkpoint has the events that are held.
            self.inputs.partitioned().for_each(|partitioned| partitioned.commit(None));
        }
        Ok(())
    }

    /// Ends early, without losing what has already come, unless the engine is too slow to take it. Says whether the
    /// output has had all that it could. A run whose state is kept holds that back for the next.
    fn stop(&mut self, output: &mut impl Consumer) -> Result<bool, RunError> {
        let has_run_nothing = self.sequencer.time().is_none();
        if let Some(error) = self.error.take_if(|error| error.is_unreadable() && has_run_nothing) {
            return Err(error);
        }
        if self.error.is_none() && self.has_an_end() {
            self.error = Some(RunError::Interrupted);
        } else if self.error.is_none() {
            self.read_last_arrivals(output);
        }
        if self.checkpoints.is_some() {
            return Ok(false);
        }
        if self.interrupts.is_stop_requested() {
            self.sequencer.pause_on(flag_set_after(STOP_WITHIN));
        }
        let is_flushed = self.sequencer.flush(wall_clock(), output);
        if !is_flushed && self.error.is_none() {
            self.error = Some(RunError::Interrupted);
        }
        Ok(is_flushed)
    }

    /// Whether every input is a file, or partitions that are read to their end.
    fn has_an_end(&self) -> bool {
        self.inputs.total_bytes.is_some() || self.inputs.list.iter().all(Input::is_partitioned_to_end)
    }

    /// Takes in what senders have already sent.
    fn read_last_arrivals(&mut self, output: &mut impl Consumer) {
        let started = Instant::now();
        let mut quiet_ticks = 0;
        self.inputs.stop_waiting();
        self.sequencer.pause_on(flag_set_after(STOP_WITHIN));
        while quiet_ticks < QUIET_TICKS && started.elapsed() < STOP_WITHIN {
            let read_before = self.summary.read;
            let need = self.sequencer.release(wall_clock(), output);
            self.read(need, output);
            quiet_ticks = if self.summary.read == read_before { quiet_ticks + 1 } else { 0 };
        }
    }

    fn move_clock_to_end(&mut self, output: &mut impl Consumer) {
        let clock = self.sequencer.time();
        let is_kept = self.checkpoints.is_some();
        let last_event = if is_kept { self.sequencer.newest() } else { clock };
        let until = match self.until {
            _ if self.error.is_some() || self.sequencer.has_stopped() => None,
            Some(Until::Time(time)) => Some(time),
            Some(Until::After(span)) => last_event.map(|last| last.saturating_add(span)),
            None => None,
        };
        // If the state is kept, the next run may bring more events of the last instant, so that is left open.
        let end = if is_kept && until < clock { None } else { clock.max(until) };
        if let Some(end) = end {
            output.advance(end);
            self.sequencer.close_through(end);
        }
    }
}
