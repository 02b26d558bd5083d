//! The bytes of a whole file, in memory.

use std::sync::Arc;

use super::consumer::Consumer;
use super::decode::file::{Batches, Next};
use super::decode::reader::{Content, InputError, Reader};
use super::decode::summary::InputSummary;
use super::in_memory::InMemory;
use crate::codec::{Batch, Chunk, DecodePlan, Decoder, FormatHint, Framer, Unreadable};
use crate::event::Nanos;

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
        let input = InMemory { name: self.name, sorts: false, now, present, stop: Arc::default() };
        input.play(plan, &mut self.batches(plan), summary, consumer, |_| {})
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
