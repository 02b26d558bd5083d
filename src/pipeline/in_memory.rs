//! An input that is all in memory, read on one thread as `run` reads a file.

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

pub struct InMemory<'i> {
    /// What reports call it.
    pub name: &'i str,
    /// Sort it whatever its order.
    pub sorts: bool,
    /// The wall time by which dates are completed, and the one by which a stamp may be wild.
    pub now: Nanos,
    pub present: Nanos,
    /// Once this is set, nothing more is handed over.
    pub stop: Arc<AtomicBool>,
}

impl InMemory<'_> {
    /// Hands over the events in time order, and gives the clock's last reading.
    pub fn play<C: Consumer>(
        self,
        plan: &Arc<DecodePlan>,
        batches: &mut impl Batches,
        summary: &mut InputSummary,
        consumer: &mut C,
        between_batches: impl Fn(&mut C),
    ) -> Result<Option<Nanos>, Unreadable> {
        let InMemory { name, sorts, now, present, stop } = self;
        let mut sequencer = Sequencer::new(Arc::clone(plan), OrderOptions::default());
        sequencer.pause_on(Arc::clone(&stop));
        let input = sequencer.add_input(name, InputKind::File);
        let open_sort_store = || Ok(Cursor::new(Vec::new()));
        let options = FileOptions { input, access: Access::File, sorts, sort_budget: usize::MAX, open_sort_store };
        let mut file = FileInput::new(Arc::clone(plan.for_input(name)), options);
        while sequencer.release(present, consumer) != Need::Nothing {
            if stop.load(Ordering::Relaxed) {
                return Ok(None);
            }
            between_batches(consumer);
            match file.next(batches, sequencer.spare(), now).map_err(into_unreadable)? {
                Next::Batch(batch) => {
                    summary.observe(&batch);
                    sequencer.push(batch, present, consumer);
                }
                Next::Pending => {}
                Next::Ended => sequencer.close(input, present, consumer),
            }
        }
        let end = sequencer.time();
        if let Some(end) = end {
            consumer.advance(end);
        }
        Ok(end)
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
