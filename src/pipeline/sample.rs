//! A whole file that is in memory, read on one thread as `run` reads one from disk.

use std::io::Cursor;
use std::sync::Arc;

use super::consumer::Consumer;
use super::decode::file::{Access, Batches, FileInput, FileOptions, Next};
use super::decode::reader::{Content, InputError, Reader};
use super::decode::summary::InputSummary;
use super::order::options::{InputKind, OrderOptions};
use super::order::sequencer::{Need, Sequencer};
use crate::codec::{Batch, Chunk, DecodePlan, Decoder, FormatHint, Framer, Unreadable};
use crate::event::Nanos;
use crate::help::Help;

#[derive(Clone, Copy)]
pub struct Sample<'s> {
    /// What reports call it.
    pub name: &'s str,
    pub format: FormatHint,
    pub bytes: &'s [u8],
}

impl<'s> Sample<'s> {
    /// Hands over its events in time order, and gives the clock's last reading. `now` is the wall time by which dates are
    /// completed, and `present` the one by which a stamp may be wild.
    pub fn play(
        self,
        plan: &Arc<DecodePlan>,
        now: Nanos,
        present: Nanos,
        summary: &mut InputSummary,
        consumer: &mut impl Consumer,
    ) -> Result<Option<Nanos>, Unreadable> {
        let mut sequencer = Sequencer::new(Arc::clone(plan), OrderOptions::default());
        let input = sequencer.add_input(self.name, InputKind::File);
        let options = FileOptions {
            input,
            access: Access::File,
            sorts: false,
            sort_budget: usize::MAX,
            open_sort_store: || Ok(Cursor::new(Vec::new())),
        };
        let mut file = FileInput::new(Arc::clone(plan.for_input(self.name)), options);
        let mut batches = self.batches(plan);
        while sequencer.release(present, consumer) != Need::Nothing {
            match file.next(&mut batches, sequencer.spare(), now).map_err(into_unreadable)? {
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

    fn batches(self, plan: &Arc<DecodePlan>) -> SampleBatches<'s> {
        let open = move || Ok(Content { bytes: Box::new(self.bytes), is_compressed: false });
        SampleBatches {
            sample: self,
            reader: Reader::new(0, open, Framer::new(Arc::clone(plan.for_input(self.name)), self.format, true), true),
            decoder: Decoder::new(Arc::clone(plan)),
            chunk: Chunk::default(),
        }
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

struct SampleBatches<'s> {
    sample: Sample<'s>,
    reader: Reader<'s>,
    decoder: Decoder,
    chunk: Chunk,
}

impl Batches for SampleBatches<'_> {
    fn next(&mut self, mut spare: Box<Batch>) -> Result<Next, InputError> {
        if !self.reader.next(&mut self.chunk)? {
            return Ok(Next::Ended);
        }
        self.chunk.input_name = Some(self.sample.name.into());
        self.decoder.decode(&self.chunk, &mut spare);
        Ok(Next::Batch(spare))
    }

    fn read_again(&mut self, visit: &mut dyn FnMut(&Batch) -> bool) {
        let mut again = self.sample.batches(self.decoder.plan());
        let mut batch = Batch::default();
        while let Ok(true) = again.reader.next(&mut again.chunk) {
            again.decoder.decode_records(&again.chunk, &mut batch);
            if !visit(&batch) {
                break;
            }
        }
    }
}
