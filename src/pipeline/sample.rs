//! The bytes of a whole file, in memory.

use std::io;
use std::sync::Arc;

use super::consumer::Consumer;
use super::decode::file::{Batches, Next};
use super::decode::reader::{Content, InputError, Reader};
use super::decode::summary::InputSummary;
use super::in_memory::InMemory;
use crate::codec::{Batch, Chunk, DecodePlan, Decoder, FormatHint, Framer, Unreadable};
use crate::event::Nanos;

/// Gives the content of a file's bytes, which may be compressed.
pub type Unpack = fn(&[u8]) -> io::Result<Content<'_>>;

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
        let batches = self.batches(plan, 0, |bytes| Ok(Content { bytes: Box::new(bytes), is_compressed: false }));
        let input = InMemory { sorts: false, may_be_newest_first: true, now, present, stop: Arc::default() };
        input.play(plan, vec![(self.name, batches)], summary, consumer, |_| {}).map_err(|(_, unreadable)| unreadable)
    }

    /// `input` is its number among those that are played together.
    pub fn batches(self, plan: &Arc<DecodePlan>, input: u32, unpack: Unpack) -> SampleBatches<'s> {
        let framer = Framer::new(Arc::clone(plan.for_input(self.name)), self.format, true);
        SampleBatches {
            sample: self,
            input,
            unpack,
            reader: Reader::new(input, move || unpack(self.bytes), framer, true),
            decoder: Decoder::new(Arc::clone(plan)),
            chunk: Chunk::default(),
        }
    }
}

pub struct SampleBatches<'s> {
    sample: Sample<'s>,
    input: u32,
    unpack: Unpack,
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
        let mut again = self.sample.batches(self.decoder.plan(), self.input, self.unpack);
        let mut batch = Batch::default();
        while let Ok(true) = again.reader.next(&mut again.chunk) {
            again.decoder.decode_records(&again.chunk, &mut batch);
            if !visit(&batch) {
                break;
            }
        }
    }
}
