//! The one thread that drives the broker. It works in turns: whatever jobs are waiting, and then one commit.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};

use super::durable::Durable;
use super::handle::Handle;
use super::{duration, lock, wall_clock};
use crate::broker::{Broker, Output, Overflow};
use crate::codec::ProblemKind;
use crate::event::Nanos;
use crate::event::time::SECOND;
use crate::storage::data_folder::{Change, StoreError};

/// A turn takes no further job once it has logged this many events, so that their subscribers do not wait.
const EVENTS_IN_A_TURN: u64 = 1024;
const JOBS_IN_A_TURN: usize = 256;
/// The longest sleep, which bounds how late old events are trimmed and unwanted detectors dropped.
const HOUSEKEEPING: Nanos = SECOND / 5;
const SPARE_BATCHES: usize = 16;
const LARGEST_SPARE: usize = 8 << 20;

pub type Job = Box<dyn FnOnce(&mut Turn) + Send>;
pub type Reply = Box<dyn FnOnce() + Send>;

/// What a job can do.
pub struct Turn {
    pub broker: Broker,
    pub now: Nanos,
    pub effects: Effects,
    /// When the last publisher was answered. Each that is still waiting has a reference.
    answered: Arc<AtomicI64>,
    pub is_last: bool,
}

/// What a turn has done besides logging events.
#[derive(Default)]
pub struct Effects {
    pub changes: Vec<Change>,
    pub has_published: bool,
    pub needs_checkpoint: bool,
    pub replies: Vec<Reply>,
}

impl Turn {
    /// If the turn cannot be stored, `reply` is dropped instead.
    pub fn once_stored(&mut self, reply: impl FnOnce() + Send + 'static) {
        self.effects.replies.push(Box::new(reply));
    }

    pub fn has_published(&mut self) {
        let answered = Arc::clone(&self.answered);
        self.effects.has_published = true;
        self.once_stored(move || answered.store(wall_clock(), Ordering::Relaxed));
    }

    /// When the clock should next move through silence. It is not silence while a publisher waits for its answer.
    fn next_tick(&mut self) -> Option<Nanos> {
        if Arc::strong_count(&self.answered) > 1 {
            return self.broker.next_tick().map(|due| due.max(self.now + SECOND / 200));
        }
        self.broker.answered_at(self.answered.swap(Nanos::MIN, Ordering::Relaxed));
        self.broker.next_tick()
    }
}

/// Runs until a job says that it is the last.
pub fn drive(
    handle: &Handle,
    mut broker: Broker,
    mut durable: Option<Durable>,
    jobs: &Receiver<Job>,
) -> Result<(), StoreError> {
    let progress = handle.stalls.watch();
    broker.attach(Arc::clone(&progress), overflow(handle, durable.as_ref()));
    let (effects, answered) = (Effects::default(), Arc::new(AtomicI64::new(Nanos::MIN)));
    let mut turn = Turn { broker, now: wall_clock(), effects, answered, is_last: false };
    while !turn.is_last {
        let wake = turn.next_tick().unwrap_or(Nanos::MAX).min(turn.now + HOUSEKEEPING);
        let mut next = match jobs.recv_timeout(duration(wake.saturating_sub(wall_clock().max(turn.now)))) {
            Err(RecvTimeoutError::Disconnected) => break,
            received => received.ok(),
        };
        turn.now = turn.now.max(wall_clock());
        progress.fetch_add(1, Ordering::Relaxed);
        let (first, mut is_busy) = (turn.broker.next_seq(), false);
        while let Some(job) = next {
            job(&mut turn);
            is_busy =
                turn.broker.next_seq() - first >= EVENTS_IN_A_TURN || turn.effects.replies.len() >= JOBS_IN_A_TURN;
            next = if is_busy || turn.is_last { None } else { jobs.try_recv().ok() };
        }
        if !is_busy && turn.next_tick().is_some_and(|due| due <= turn.now) {
            turn.broker.tick(turn.now);
        }
        let (output, effects) = (turn.broker.take_output(turn.now), std::mem::take(&mut turn.effects));
        tell_operator(&output);
        if effects.has_published {
            return_batches(handle, &mut turn.broker);
        }
        match &mut durable {
            None => {
                handle.show(output.segments, None);
                effects.replies.into_iter().for_each(|reply| reply());
            }
            Some(durable) => {
                if !durable.commit(&mut turn, output, effects) {
                    let Some(recovered) = durable.ride_out(turn.broker, jobs)? else { return Ok(()) };
                    turn.broker = recovered;
                    turn.broker.attach(Arc::clone(&progress), durable.overflow());
                    turn.answered.store(Nanos::MIN, Ordering::Relaxed);
                }
            }
        }
    }
    durable.map_or(Ok(()), Durable::close)
}

/// What a turn logs beyond its share of memory is shown at once, or else waits on disk for the turn to be stored.
fn overflow(handle: &Handle, durable: Option<&Durable>) -> Overflow {
    let handle = handle.clone();
    match durable {
        Some(durable) => durable.overflow(),
        None => Box::new(move |segment| handle.show([segment], None)),
    }
}

fn return_batches(handle: &Handle, broker: &mut Broker) {
    let mut spare = lock(&handle.spare_batches);
    let room = SPARE_BATCHES.saturating_sub(spare.len());
    spare.extend(std::iter::from_fn(|| broker.spare()).filter(|batch| batch.size() <= LARGEST_SPARE).take(room));
}

fn tell_operator(output: &Output) {
    for (input, problem) in &output.problems {
        let message = match problem.kind {
            ProblemKind::Rejected => "a record was rejected",
            ProblemKind::Late { .. } => "a record was late",
            ProblemKind::Warning(_) => "a record may not have been read as it was meant",
        };
        let help = Some(problem.help.to_string()).filter(|help| !help.is_empty());
        tracing::warn!(input = &**input, line = problem.origin.line, cause = problem.cause, help, "{message}");
    }
}
