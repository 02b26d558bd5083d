//! Decoding and ordering, driven with bytes and a clock of the test's own.

mod clock;
mod decoding;
mod times;

use std::sync::Arc;

use super::*;
use crate::codec::*;
use crate::compile::{CompileOptions, Program};
use crate::event::{Event, FieldId, Nanos, json};
use crate::optimisations::Optimisations;
use crate::syntax::Sources;

fn plan(rules: &str, optimisations: Optimisations, options: DecodeOptions) -> Arc<DecodePlan> {
    let compile = CompileOptions { optimisations, ..CompileOptions::default() };
    let program = Program::new(Sources::one("rules", rules), &compile).unwrap();
    Arc::new(DecodePlan::new(Arc::new(program), options).unwrap())
}

#[derive(Debug, Default, PartialEq)]
struct Log {
    /// Each event's time, line and cells.
    events: Vec<(Nanos, u64, Vec<String>)>,
    clock: Option<Nanos>,
    problems: Vec<(u64, ProblemKind, String)>,
}

impl Consumer for Log {
    fn event(&mut self, event: &Event<'_>) {
        assert!(
            self.clock < Some(event.header.time) && self.events.last().is_none_or(|last| last.0 <= event.header.time)
        );
        let cells = (0..event.cells.len() as u32).map(|field| json::to_string(&event.field(FieldId(field))));
        self.events.push((event.header.time, event.header.origin.line, cells.collect()));
    }

    fn advance(&mut self, time: Nanos) {
        self.clock = self.clock.max(Some(time));
    }

    fn problem(&mut self, problem: &Problem) {
        self.problems.push((problem.origin.line, problem.kind, problem.cause.clone()));
    }
}

/// One input, from its bytes to the log.
struct Rig {
    stream: StreamDecoder,
    decoder: Decoder,
    sequencer: Sequencer,
    chunk: Chunk,
    log: Log,
}

impl Rig {
    fn new(plan: &Arc<DecodePlan>, kind: InputKind, options: OrderOptions) -> Rig {
        let mut sequencer = Sequencer::new(Arc::clone(plan), options);
        sequencer.add_input("input", kind);
        Rig {
            stream: StreamDecoder::needing_times(plan, FormatHint::UNNAMED),
            decoder: Decoder::new(Arc::clone(plan)),
            sequencer,
            chunk: Chunk::default(),
            log: Log::default(),
        }
    }

    fn resolved(&mut self, bytes: &[u8], ended: bool, now: Nanos) -> Result<Box<Batch>, Unreadable> {
        let mut batch = self.sequencer.spare();
        self.chunk.set(bytes);
        self.stream.decode_unstamped(&mut self.chunk, ended, &mut self.decoder, &mut batch, || now)?;
        Ok(batch)
    }

    fn feed(&mut self, bytes: &[u8], ended: bool, now: Nanos) -> Result<(), Unreadable> {
        let batch = self.resolved(bytes, ended, now)?;
        self.sequencer.push(batch, now, &mut self.log);
        if ended {
            self.sequencer.close(0, now, &mut self.log);
        }
        self.sequencer.release(now, &mut self.log);
        Ok(())
    }

    /// Feeds all of `bytes`, in pieces of the sizes that `size` gives.
    fn read(mut self, mut bytes: &[u8], mut size: impl FnMut() -> usize) -> Option<Log> {
        while let Some(piece) = bytes.split_off(..size().min(bytes.len())).filter(|piece| !piece.is_empty()) {
            self.feed(piece, false, Nanos::MAX).ok()?;
        }
        self.feed(&[], true, Nanos::MAX).ok()?;
        Some(self.log)
    }
}

fn file(plan: &Arc<DecodePlan>) -> Rig {
    Rig::new(plan, InputKind::File, OrderOptions::default())
}
