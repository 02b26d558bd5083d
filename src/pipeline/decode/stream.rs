//! Decodes an input that is handed over as it comes: a connection, a request, a message or a followed file.

use std::sync::Arc;
use std::time::Duration;

use encoding_rs::Encoding;

use super::dates::DateState;
use super::reader::{InputError, skip_to};
use super::resolver::Resolver;
use crate::codec::{Batch, Chunk, DecodePlan, Decoder, FilePosition, FormatHint, Framer, Unreadable};
use crate::compile::settings::Format;
use crate::event::Nanos;

/// How long a live input waits for more lines of a record. It is well within the least hold.
pub const PAUSE_AFTER_RECORD: Duration = Duration::from_millis(250);

/// One for each input. It borrows a [`Decoder`] and a [`Chunk`], which are large, so that many inputs can share them.
pub struct StreamDecoder {
    input: u32,
    /// It picks the `input` block.
    name: Arc<str>,
    framer: Framer,
    resolver: Resolver,
}

impl StreamDecoder {
    /// For records that may lack a time. `input` is what its events' origins will say, and gives its name.
    pub fn new(plan: &Arc<DecodePlan>, input: u32, hint: FormatHint) -> StreamDecoder {
        StreamDecoder::named(plan, input, plan.input_name(input), hint)
    }

    /// The same for an input that the plan does not list.
    pub fn named(plan: &Arc<DecodePlan>, input: u32, name: &str, hint: FormatHint) -> StreamDecoder {
        StreamDecoder::with_framer(plan, input, name, |plan| Framer::new(plan, hint, false))
    }

    /// For records that must have their own times, so that a table without a time column is refused.
    pub fn needing_times(plan: &Arc<DecodePlan>, hint: FormatHint) -> StreamDecoder {
        StreamDecoder::with_framer(plan, 0, "", |plan| Framer::new(plan, hint, true))
    }

    /// For the chunks that [`Datagrams`](crate::codec::Datagrams) fills. A table's header is the first datagram's.
    pub fn of_datagrams(plan: &Arc<DecodePlan>, input: u32, name: &str, format: Format) -> StreamDecoder {
        StreamDecoder::with_framer(plan, input, name, |plan| Framer::of_lines(plan, format))
    }

    fn with_framer(
        plan: &Arc<DecodePlan>,
        input: u32,
        name: &str,
        framer: impl FnOnce(Arc<DecodePlan>) -> Framer,
    ) -> StreamDecoder {
        let plan = plan.for_input(name);
        StreamDecoder {
            input,
            name: name.into(),
            framer: framer(Arc::clone(plan)),
            resolver: Resolver::new(Arc::clone(plan), true),
        }
    }

    /// For the file that has taken the place of this one's. It goes on with its format and its year.
    pub fn successor(&self) -> StreamDecoder {
        StreamDecoder {
            input: self.input,
            name: Arc::clone(&self.name),
            framer: self.framer.successor(),
            resolver: self.resolver.successor(),
        }
    }

    /// For input whose sender names its encoding.
    pub fn set_encoding(&mut self, encoding: &'static Encoding) {
        self.framer.set_encoding(encoding);
    }

    /// See [`Framer::waits_for_more_lines`]. After [`PAUSE_AFTER_RECORD`], the caller is to end that record.
    pub fn waits_for_more_lines(&self) -> bool {
        self.framer.waits_for_more_lines()
    }

    /// Whether its settings have `sender`.
    pub fn wants_senders(&self) -> bool {
        self.resolver.plan().settings.sender_field.is_some()
    }

    pub fn set_dates(&mut self, dates: DateState) {
        self.resolver.set_dates(dates);
    }

    /// Overwrites `batch` with the records that the bytes in `chunk` complete, and says whether there were any.
    /// `has_ended` says that the last record ends here. One with no time gets `now`, which is the wall time.
    pub fn decode(
        &mut self,
        chunk: &mut Chunk,
        has_ended: bool,
        decoder: &mut Decoder,
        batch: &mut Batch,
        now: Nanos,
    ) -> Result<bool, Unreadable> {
        chunk.arrival = Some(now);
        self.decode_unstamped(chunk, has_ended, decoder, batch, || now)
    }

    /// The same, but [`Chunk::arrival`] is left to the caller, and the clock is read only to choose a year.
    pub fn decode_unstamped(
        &mut self,
        chunk: &mut Chunk,
        has_ended: bool,
        decoder: &mut Decoder,
        batch: &mut Batch,
        wall_clock: impl FnOnce() -> Nanos,
    ) -> Result<bool, Unreadable> {
        chunk.input = self.input;
        if !self.framer.frame(chunk, has_ended)? {
            batch.reset(self.input, decoder.plan().width());
            return Ok(false);
        }
        decoder.decode(chunk, batch);
        self.resolve(batch, wall_clock);
        Ok(true)
    }

    /// For a batch of this input that was decoded from something other than bytes.
    pub fn resolve(&mut self, batch: &mut Batch, wall_clock: impl FnOnce() -> Nanos) {
        let now = if batch.unresolved.is_empty() { 0 } else { wall_clock() };
        self.resolver.resolve(batch, now);
    }

    /// For new rules.
    pub fn change_plan(&mut self, plan: &Arc<DecodePlan>) {
        let plan = plan.for_input(&self.name);
        let lines = self.resolver.lines();
        self.framer.change_plan(Arc::clone(plan));
        let dates = self.dates();
        self.resolver = Resolver::new(Arc::clone(plan), true);
        self.resolver.set_dates(dates);
        self.resolver.set_lines(lines);
    }

    /// Frames the bytes of `chunk` and drops their records.
    pub fn skip(&mut self, chunk: &mut Chunk) -> Result<(), Unreadable> {
        self.framer.frame(chunk, false)?;
        self.resolver.set_lines(self.resolver.lines() + chunk.lines());
        Ok(())
    }

    /// Whether [`StreamDecoder::jump`] could pass over a line that says how the rest is read.
    pub fn needs_every_line(&self) -> bool {
        self.framer.layout_may_change()
    }

    /// Goes on somewhere else in the input, and counts lines from there.
    pub fn jump(&mut self, is_mid_line: bool) {
        self.framer.jump(is_mid_line);
        self.resolver.set_lines(0);
    }

    /// Reads a file's `bytes` from its start to where an earlier run stopped, and goes on as that run would have.
    pub fn resume(
        &mut self,
        position: FilePosition,
        dates: DateState,
        bytes: &mut impl std::io::Read,
    ) -> Result<(), InputError> {
        self.resolver.set_dates(dates);
        skip_to(position, bytes, &mut self.framer)
    }

    pub fn dates(&self) -> DateState {
        self.resolver.dates()
    }
}
