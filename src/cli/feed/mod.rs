//! Feeds a command's inputs to a consumer, in time order: files, pipes, followed files and sockets.

mod bookmarks;
#[cfg(connectors)]
mod brokers;
mod follow;
mod hands;
mod keep;
mod live;
mod open;
mod pool;
mod pulled;
mod reader;
mod rotated;
mod sockets;
mod source;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use follow::Follower;
pub use hands::Hands;
use keep::Keeper;
pub use keep::Keeping;
use live::{Arrival, IN_FLIGHT, Live, Workbench};
use pool::Pool;
use pulled::Pulled;
use reader::ReadError;
pub use reader::unzipped;

use super::failure::{Exit, Failure};
use super::problems::place;
use super::terminal::{self, Level, counted};
use crate::clock::wall_clock;
use crate::codec::{Batch, DecodePlan};
use crate::event::{Nanos, Origin};
use crate::input::saved::SavedFeed;
use crate::pipeline::{Consumer, InputSummary, Need, Next, Sequencer};

/// The longest that anything waits before the clock, the followed files and Ctrl-C are looked at again.
const TICK: Duration = Duration::from_millis(10);
/// Shorter runs show no progress bar.
const PROGRESS_AFTER: Duration = Duration::from_millis(300);
/// After Ctrl-C, the longest that senders are still heard, and then the longest that the engine is still fed.
const LAST_CALL: Duration = Duration::from_secs(1);
/// How long a source may hold the clock back before it is named.
const HOLD_UP: Duration = Duration::from_secs(2);

/// A consumer with output to flush.
pub trait Sink: Consumer {
    /// Called between batches, and before any wait. An error ends the feed at once.
    fn pause(&mut self, _: Progress) -> Result<(), Failure> {
        Ok(())
    }

    /// Called now and then by a feed that is being kept, straight after `pause`. An error ends the feed at once.
    fn checkpoint(&mut self, _: SavedFeed) -> Result<(), Failure> {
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

impl Progress {
    /// Draws the bar of a command that `started` a while ago. `None` asks for no bar.
    pub fn show(self, started: Option<Instant>) {
        if let Some(total) = self.total.filter(|_| started.is_some_and(|at| at.elapsed() > PROGRESS_AFTER)) {
            terminal::show_progress(self.bytes, total);
        }
    }
}

#[derive(Clone, Copy)]
enum Until {
    Time(Nanos),
    After(Nanos),
}

enum Input {
    Pulled(Box<Pulled>),
    Followed {
        follower: Box<Follower>,
        has_backlog: bool,
    },
    /// Its batches come from another thread, or it has ended.
    Pushed,
}

pub struct Feed {
    plan: Arc<DecodePlan>,
    names: Vec<String>,
    inputs: Vec<Input>,
    sequencer: Sequencer,
    census: InputSummary,
    pool: Pool,
    live: Option<(Live, Workbench)>,
    until: Option<Until>,
    progress: Arc<AtomicU64>,
    total: Option<u64>,
    interrupt: Option<Arc<AtomicBool>>,
    /// Set to make the sequencer come back in the middle of a release.
    pause: Arc<AtomicBool>,
    keeper: Option<Keeper>,
    failure: Option<Failure>,
    /// The clock, since when it has stood there, and whether that has been said.
    held_since: Option<(Option<Nanos>, Instant, bool)>,
}

/// How a feed went, once its consumer has had all that it will get.
pub struct Fed {
    pub read: u64,
    pub untyped: u64,
    /// Why it did not reach the end of the input, if it did not.
    pub failure: Option<Failure>,
}

impl Feed {
    /// By an event's `origin.input`.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn is_live(&self) -> bool {
        self.live.is_some()
    }

    /// Runs to the end of the input, and then moves the clock to the last event, or to `--until`. An error means that
    /// the sink failed, or that an input could not be understood before anything ran.
    pub fn run(&mut self, sink: &mut impl Sink) -> Result<Fed, Failure> {
        let mut now = wall_clock();
        let is_complete = loop {
            let need = self.sequencer.release(now, sink);
            self.pause.store(false, Ordering::SeqCst);
            sink.pause(self.progress(!self.is_at_hand(need)))?;
            if need == Need::Nothing {
                break true;
            } else if self.is_interrupted() || self.failure.is_some() {
                break self.stop(sink)?;
            }
            self.checkpoint_if_due(sink)?;
            if let Need::Input(input) = need {
                self.pull(input, sink);
            }
            now = self.listen(need, sink);
            self.watch_for_hold_up();
        };
        if is_complete {
            self.move_clock_to_end(sink);
        }
        sink.pause(self.progress(true))?;
        Ok(Fed { read: self.census.read, untyped: self.census.untyped, failure: self.failure.take() })
    }

    fn progress(&self, may_wait: bool) -> Progress {
        Progress { bytes: self.progress.load(Ordering::Relaxed), total: self.total, may_wait }
    }

    fn is_at_hand(&self, need: Need) -> bool {
        let Need::Input(input) = need else { return false };
        matches!(&self.inputs[input as usize], Input::Pulled(pulled) if pulled.is_at_hand(&self.pool))
    }

    /// The threads that decode, for the engine's shards to share.
    pub fn hands(&self) -> Hands {
        self.pool.hands()
    }

    fn move_clock_to_end(&mut self, sink: &mut impl Sink) {
        let (clock, is_kept) = (self.sequencer.time(), self.keeper.is_some());
        let last = if is_kept { self.sequencer.newest() } else { clock };
        let until = match self.until.filter(|_| self.failure.is_none() && !self.sequencer.has_stopped()) {
            Some(Until::Time(time)) => Some(time),
            Some(Until::After(span)) => last.map(|last| last.saturating_add(span)),
            None => None,
        };
        // The next run may bring more events of the last instant.
        if let Some(time) = if is_kept { until.filter(|_| until >= clock) } else { clock.max(until) } {
            sink.advance(time);
            self.sequencer.close_through(time);
        }
    }

    /// The types and fields that the rules name and the input never had: each cause, and its remedy.
    pub fn mismatches(&self) -> impl Iterator<Item = (String, String)> {
        self.census.mismatches().into_iter().filter(|_| !self.sequencer.has_stopped()).map(|mismatch| {
            let place = mismatch.origin.map_or(String::new(), |origin| place(&self.names, origin) + ": ");
            (place + &mismatch.cause, mismatch.help.to_string())
        })
    }

    /// Warns of those if the rules `are_new` to the input, and of what is still waiting.
    pub fn conclude(&self, are_new: bool) {
        self.mismatches().filter(|_| are_new).for_each(|(cause, help)| terminal::say(Level::Warning, &cause, &help));
        let held = self.sequencer.held() as u64;
        if let Some(hold_up) = self.sequencer.hold_up() {
            let outcome = if held == 0 { "; the end of the input let it go on" } else { "" };
            terminal::say(Level::Warning, &format!("{hold_up}{outcome}"), "");
        }
        if held > 0 && self.total.is_none() && self.keeper.is_none() && !self.sequencer.has_stopped() {
            terminal::say(Level::Warning, &format!("the clock had not reached {}", counted(held, "event")), "");
        }
    }

    fn is_interrupted(&self) -> bool {
        self.interrupt.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed))
    }

    /// Ends early, without losing what has already come, unless the engine is too slow to take it. Says whether the
    /// sink has had all that it could; a feed that is being kept holds that back for the next run.
    fn stop(&mut self, sink: &mut impl Sink) -> Result<bool, Failure> {
        let unfinished = || Failure::new(Exit::Failed, "stopped before the end of the input");
        match self.failure.take() {
            Some(failure) if failure.exit == Exit::Usage && self.sequencer.time().is_none() => return Err(failure),
            Some(failure) => self.failure = Some(Failure { exit: Exit::Failed, ..failure }),
            None if self.total.is_some() => self.failure = Some(unfinished()),
            None => self.drain(sink),
        }
        if self.keeper.is_some() {
            return Ok(false);
        } else if self.is_interrupted() {
            self.pause_after(LAST_CALL);
        }
        let is_flushed = self.sequencer.flush(wall_clock(), sink);
        self.failure = self.failure.take().or_else(|| (!is_flushed).then(unfinished));
        Ok(is_flushed)
    }

    fn pause_after(&mut self, span: Duration) {
        let pause = Arc::<AtomicBool>::default();
        self.sequencer.pause_on(Arc::clone(&pause));
        // With no thread, a second Ctrl-C still ends the process.
        _ = std::thread::Builder::new().spawn(move || {
            std::thread::sleep(span);
            pause.store(true, Ordering::Relaxed);
        });
    }

    /// Takes in what senders have already sent, for a second at most.
    fn drain(&mut self, sink: &mut impl Sink) {
        let (started, mut quiet_ticks) = (Instant::now(), 0);
        self.pause_after(LAST_CALL);
        while quiet_ticks < 3 && started.elapsed() < LAST_CALL {
            let read = self.census.read;
            let need = self.sequencer.release(wall_clock(), sink);
            if let Need::Input(input) = need {
                self.pull(input, sink);
            }
            self.listen(need, sink);
            quiet_ticks = if self.census.read == read { quiet_ticks + 1 } else { 0 };
        }
    }

    fn push(&mut self, batch: Box<Batch>, now: Nanos, sink: &mut impl Sink) {
        self.census.observe(&batch);
        self.sequencer.push(batch, now, sink);
    }

    fn pull(&mut self, input: u32, sink: &mut impl Sink) {
        let spare = self.sequencer.spare();
        let next = match (&mut self.inputs[input as usize], &mut self.live) {
            (Input::Pulled(pulled), _) => pulled.next(&mut self.pool, spare),
            (Input::Followed { follower, has_backlog }, Some((_, bench))) => follower.poll(bench, spare).map(|batch| {
                *has_backlog = batch.is_some();
                if let Some(keeper) = &mut self.keeper {
                    keeper.retire(follower.finished.take());
                }
                self.sequencer.set_backlog(input, *has_backlog);
                batch.map_or(Next::Pending, Next::Batch)
            }),
            _ => Ok(Next::Pending),
        };
        match next {
            Ok(Next::Batch(batch)) => self.push(batch, wall_clock(), sink),
            Ok(Next::Pending) => {}
            Ok(Next::Ended) => self.end(input, None),
            Err(error) => self.end(input, Some(error)),
        }
    }

    fn end(&mut self, input: u32, error: Option<ReadError>) {
        let ended = std::mem::replace(&mut self.inputs[input as usize], Input::Pushed);
        // A sort that fails has handed on some of its events, which no bookmark can say.
        self.keeper.take_if(|_| matches!(&ended, Input::Pulled(pulled) if pulled.is_merging()));
        self.keeper.iter_mut().for_each(|keeper| keeper.retire(ended.bookmark()));
        match error {
            Some(error) => self.failure = self.failure.take().or(Some(self.failure_of(input, error))),
            None => self.sequencer.close(input),
        }
    }

    fn failure_of(&self, input: u32, error: ReadError) -> Failure {
        let name = &self.names[input as usize];
        match error {
            ReadError::Io(error) if name.contains("://") => Failure::io(format!("listen on {name}"), &error),
            ReadError::Io(error) => Failure::io(format!("read {name}"), &error),
            #[cfg(connectors)]
            ReadError::Broker(trouble) => trouble.into(),
            ReadError::Unreadable(unreadable) => {
                let place = place(&self.names, Origin { input, line: unreadable.line });
                Failure::usage(format!("{place}: {}", unreadable.cause)).help(unreadable.help)
            }
        }
    }

    /// Takes in what every live input has, and says up to what wall time that is all.
    fn listen(&mut self, need: Need, sink: &mut impl Sink) -> Nanos {
        let mut patience = if need == Need::Time { TICK } else { Duration::ZERO };
        for _ in 0..IN_FLIGHT {
            match self.live.as_mut().and_then(|(live, _)| live.next(std::mem::take(&mut patience))) {
                Some(Arrival::Batch(batch)) => self.push(batch, wall_clock(), sink),
                Some(Arrival::Ended(input, error)) => self.end(input, error),
                #[cfg(connectors)]
                Some(Arrival::Receipt(receipt)) => _ = receipt.send(()),
                None => break,
            }
        }
        let now = wall_clock();
        for input in 0..if self.is_live() { self.inputs.len() } else { 0 } {
            if matches!(self.inputs[input], Input::Followed { has_backlog: false, .. }) {
                self.pull(input as u32, sink);
            }
        }
        now
    }

    fn watch_for_hold_up(&mut self) {
        if self.plan.options.wait_for.is_empty() || self.total.is_some() {
            return;
        }
        match &mut self.held_since {
            Some((time, since, said)) if *time == self.sequencer.time() => {
                if let Some(hold_up) = (!*said && since.elapsed() > HOLD_UP).then(|| self.sequencer.hold_up()).flatten()
                {
                    *said = true;
                    let help = r#"a source with nothing to say can send {"type":"sys.Heartbeat","source":…,"time":…}"#;
                    terminal::say(Level::Warning, &hold_up, help);
                }
            }
            moved => *moved = Some((self.sequencer.time(), Instant::now(), false)),
        }
    }
}
