//! The one thread that drives the broker. It runs the jobs that are waiting as one transaction, and commits that.

mod answers;
mod checkpoint_schedule;
mod match_threads;
mod persistence;
pub mod recovery;
mod writer;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Instant;

use self::answers::PublisherAnswers;
pub use self::checkpoint_schedule::CheckpointSchedule;
use self::match_threads::MatchThreads;
pub use self::persistence::Persistence;
use super::state::{Effects, Job, Shared, Transaction};
use super::tasks::duration;
use crate::broker::{Broker, MirrorUpdate, Output, Overflow};
use crate::clock::wall_clock;
use crate::codec::{Problem, ProblemKind, Warning};
use crate::event::Nanos;
use crate::event::time::SECOND;
use crate::storage::data_folder::StoreError;

/// A transaction takes no further job once it has logged this many events, so that their subscribers do not wait.
const EVENTS_IN_A_TRANSACTION: u64 = 1024;
const REPLIES_IN_A_TRANSACTION: usize = 256;
/// This bounds how late old events are trimmed and unwanted detectors are dropped.
const LONGEST_SLEEP: Nanos = SECOND / 5;
/// How often the driver looks whether a publisher that holds up a tick has been answered.
const ANSWER_POLL: Nanos = SECOND / 200;

pub struct Driver {
    shared: Arc<Shared>,
    broker: Broker,
    /// With a data folder.
    persistence: Option<Persistence>,
    jobs: Receiver<Job>,
    /// The wall time. It never goes back.
    now: Nanos,
    answers: PublisherAnswers,
    /// Counts steps of work, for the stall detector.
    progress: Arc<AtomicU64>,
    threads: MatchThreads,
}

impl Driver {
    pub fn new(shared: Arc<Shared>, broker: Broker, persistence: Option<Persistence>, jobs: Receiver<Job>) -> Driver {
        let progress = shared.health.stalls.watch();
        let (answers, threads) = (PublisherAnswers::new(), MatchThreads::new(shared.config.threads));
        Driver { shared, broker, persistence, jobs, now: wall_clock(), answers, progress, threads }
    }

    /// Runs until a job says that it is the last.
    pub fn run(mut self) -> Result<(), StoreError> {
        self.attach_broker();
        let mut follow_up = None;
        loop {
            let first_job = match follow_up.take().map_or_else(|| self.wait_for_job(), Ok) {
                Ok(job) => Some(job),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => break,
            };
            let mut effects = self.run_transaction(first_job);
            follow_up = effects.follow_up.take();
            let is_last = effects.is_last;
            if !self.commit(effects) {
                follow_up = None;
                let persistence = self.persistence.as_mut().expect("only a store can fail");
                match persistence.recover_after_outage(self.broker, &self.jobs)? {
                    Some(recovered) => self.broker = recovered,
                    None => return Ok(()),
                }
                self.attach_broker();
                self.answers = PublisherAnswers::new();
                self.threads = MatchThreads::new(self.shared.config.threads);
            }
            if is_last {
                break;
            }
        }
        match self.persistence {
            Some(persistence) => persistence.close(),
            None => Ok(()),
        }
    }

    /// Has the broker wait for its inputs' backlogs, and tells it where to put the events that a transaction logs
    /// beyond its share of memory.
    fn attach_broker(&mut self) {
        if self.shared.backlogs.reset() {
            self.broker.note_catching_up(wall_clock());
            self.broker.set_backlog_from(Some(Nanos::MIN));
        }
        let overflow: Overflow = match &self.persistence {
            Some(persistence) => persistence.overflow(),
            None => {
                let shared = Arc::clone(&self.shared);
                Box::new(move |segment| shared.log.append_overflow(segment, None, &shared.plan.get()))
            }
        };
        self.broker.attach(Arc::clone(&self.progress), overflow);
    }

    /// Times out when the broker's clock is due to move.
    fn wait_for_job(&mut self) -> Result<Job, RecvTimeoutError> {
        let wake_at = self.next_tick().unwrap_or(Nanos::MAX).min(self.now + LONGEST_SLEEP);
        let now = wall_clock().max(self.now);
        self.jobs.recv_timeout(duration(wake_at.saturating_sub(now)))
    }

    /// When the clock should next move through silence. A publisher that waits for its answer is not silent.
    fn next_tick(&mut self) -> Option<Nanos> {
        if self.answers.is_any_awaited() {
            return self.broker.next_tick().map(|due| due.max(self.now + ANSWER_POLL));
        }
        self.broker.answered_at(self.answers.take_latest());
        self.broker.next_tick()
    }

    fn run_transaction(&mut self, mut next_job: Option<Job>) -> Effects {
        self.now = self.now.max(wall_clock());
        self.progress.fetch_add(1, Ordering::Relaxed);
        let (began, accepted_before) = (Instant::now(), self.broker.totals().accepted);
        let first_seq = self.broker.next_seq();
        let mut transaction = Transaction { broker: &mut self.broker, now: self.now, effects: Effects::default() };
        let mut is_full = false;
        while let Some(job) = next_job {
            job(&mut transaction);
            is_full = transaction.broker.next_seq() - first_seq >= EVENTS_IN_A_TRANSACTION
                || transaction.effects.replies.len() >= REPLIES_IN_A_TRANSACTION;
            if is_full || transaction.effects.is_last || transaction.effects.follow_up.is_some() {
                break;
            }
            next_job = self.jobs.try_recv().ok();
        }
        let mut effects = transaction.effects;
        if effects.has_published {
            effects.replies.push(self.answers.expect_answer());
        }
        if !is_full && self.next_tick().is_some_and(|due| due <= self.now) {
            self.broker.tick(self.now);
        }
        let accepted = self.broker.totals().accepted - accepted_before;
        self.threads.note_work(&mut self.broker, accepted, began.elapsed());
        effects
    }

    /// Hands the transaction on to be stored, shown and answered. Gives `false` if the store has failed.
    fn commit(&mut self, mut effects: Effects) -> bool {
        let mut output = self.broker.take_output(self.now);
        if !output.mirror_updates.is_empty() {
            // It comes first, so that a client which has its answer finds the rows.
            let (updates, shared) = (std::mem::take(&mut output.mirror_updates), Arc::clone(&self.shared));
            effects.replies.insert(
                0,
                Box::new(move || {
                    updates.into_iter().for_each(MirrorUpdate::apply);
                    shared.table_changes.notify_waiters();
                }),
            );
        }
        log_problems(&output);
        if effects.has_published {
            self.shared.spare_batches.refill_from(&mut self.broker);
        }
        if let Some(persistence) = &mut self.persistence {
            return persistence.commit(&mut self.broker, self.now, output, effects);
        }
        self.shared.log.append(output.appended, &self.shared.plan.get());
        self.shared.log.trim(None, output.oldest_held);
        for reply in effects.replies {
            reply();
        }
        true
    }
}

fn log_problems(output: &Output) {
    for warning in &output.rule_warnings {
        tracing::warn!(cause = warning.cause, help = warning.help, "a rule cannot use some events");
    }
    for (input, Problem { kind, origin, cause, help, .. }) in &output.problems {
        let message = match kind {
            ProblemKind::Rejected => "a record was rejected",
            ProblemKind::Late { .. } => "a record was late",
            ProblemKind::Warning(Warning::HoldGrown) => "the hold has grown",
            ProblemKind::Warning(_) => "a record may not have been read as it was meant",
        };
        let help = if help.is_empty() { None } else { Some(help.to_string()) };
        tracing::warn!(input = &**input, line = origin.line, cause, help, "{message}");
    }
}
