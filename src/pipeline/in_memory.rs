//! Inputs that are all in memory, read and merged on one thread as `run` does files.

use std::io::Cursor;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::consumer::Consumer;
use super::decode::file::{Access, Batches, FileInput, FileOptions, Next};
use super::decode::reader::InputError;
use super::decode::summary::InputSummary;
use super::order::options::{InputKind, OrderOptions};
use super::order::sequencer::{Need, Sequencer};
use crate::codec::{DecodePlan, Unreadable};
use crate::event::Nanos;
use crate::help::Help;

pub struct InMemory {
    /// Sort each whatever its order.
    pub sorts: bool,
    /// See [`FileOptions::may_be_newest_first`].
    pub may_be_newest_first: bool,
    /// The wall time by which dates are completed, and the one by which a stamp may be wild.
    pub now: Nanos,
    pub present: Nanos,
    /// Once this is set, nothing more is handed over.
    pub stop: Arc<AtomicBool>,
}

impl InMemory {
    /// Hands over the events of the named inputs in time order, and gives the clock's last reading. An error comes with
    /// its input's number, once the events from before it have been handed over.
    pub fn play<C: Consumer>(
        self,
        plan: &Arc<DecodePlan>,
        inputs: Vec<(&str, impl Batches)>,
        summary: &mut InputSummary,
        consumer: &mut C,
        between_batches: impl Fn(&mut C),
    ) -> Result<Option<Nanos>, (u32, Unreadable)> {
        let InMemory { sorts, may_be_newest_first, now, present, stop } = self;
        let mut sequencer = Sequencer::new(Arc::clone(plan), OrderOptions::default());
        sequencer.pause_on(Arc::clone(&stop));
        let mut files = Vec::new();
        for (name, batches) in inputs {
            let input = sequencer.add_input(name, InputKind::File);
            let open_sort_store = || Ok(Cursor::new(Vec::new()));
            let options = FileOptions {
                input,
                access: Access::File,
                sorts,
                may_be_newest_first,
                sort_budget: usize::MAX,
                open_sort_store,
            };
            files.push((FileInput::new(Arc::clone(plan.for_input(name)), options), batches));
        }
        let mut failure = None;
        while let Need::Input(input) = sequencer.release(present, consumer)
            && !stop.load(Ordering::Relaxed)
        {
            between_batches(consumer);
            let (file, batches) = &mut files[input as usize];
            match file.next(batches, sequencer.spare(), now) {
                Ok(Next::Batch(batch)) => {
                    summary.observe(&batch);
                    sequencer.push(batch, present, consumer);
                }
                Ok(Next::Pending) => {}
                Ok(Next::Ended) => sequencer.close(input, present, consumer),
                Err(error) => {
                    // An input that needs other settings runs nothing, if nothing has run yet.
                    if !matches!(error, InputError::Unreadable(_)) || sequencer.time().is_some() {
                        sequencer.flush(present, consumer);
                    }
                    failure = Some((input, into_unreadable(error)));
                    break;
                }
            }
        }
        let end = sequencer.time().filter(|_| !stop.load(Ordering::Relaxed));
        if let Some(end) = end {
            consumer.advance(end);
        }
        failure.map_or(Ok(end), Err)
    }
}

fn into_unreadable(error: InputError) -> Unreadable {
    match error {
        InputError::Unreadable(unreadable) => unreadable,
        InputError::Io(error) | InputError::Sort(error) => {
            Unreadable { line: 0, cause: error.to_string(), help: Help::default() }
        }
    }
}
