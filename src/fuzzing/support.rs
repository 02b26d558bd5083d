//! What several targets need: a plan, an engine that checks its output, and sound checksums.

use std::sync::Arc;

use super::Example;
use crate::codec::{Batch, Chunk, DecodeOptions, DecodePlan, Decoder, FormatHint, Problem};
use crate::compile::{CompileOptions, Program};
use crate::engine::{Detection, Engine, EngineOptions, Snapshot};
use crate::event::time::SECOND;
use crate::event::{Event, Nanos};
use crate::pipeline::{Consumer, StreamDecoder, deliver_row};
use crate::syntax::Sources;

/// The wall time.
pub const NOW: Nanos = 1_760_000_000 * SECOND;
pub const LIMITS: EngineOptions = EngineOptions { max_rows: 1_000, max_attempts: 200 };
/// The matches of `select any report all` can double with each event.
const MOST_EVENTS: usize = 12;

/// Reminders are left out, since the targets run the clock to its end.
pub fn plan(rules: &[u8], options: DecodeOptions) -> Option<Arc<DecodePlan>> {
    let sources = Sources::one("rules", str::from_utf8(rules).ok()?);
    let program = Program::new(sources, &CompileOptions::default()).ok()?;
    if program.rules.iter().any(|rule| rule.reminds) {
        return None;
    }
    DecodePlan::new(Arc::new(program), options).ok().map(Arc::new)
}

/// The events of a sample, in its own order.
pub fn decode(plan: &Arc<DecodePlan>, sample: &[u8]) -> Box<Batch> {
    let mut batch = Box::<Batch>::default();
    let mut chunk = Chunk::default();
    chunk.set(sample);
    let mut stream = StreamDecoder::needing_times(plan, FormatHint::UNNAMED);
    _ = stream.decode_unstamped(&mut chunk, true, &mut Decoder::new(Arc::clone(plan)), &mut batch, || NOW);
    batch
}

impl Example {
    /// The start of the sample in two parts, for before and after some state is saved. `None` for a table, whose
    /// second part would have no header.
    pub(super) fn halves(&self) -> Option<[String; 2]> {
        let lines: Vec<&str> = self.sample.split_inclusive('\n').take(2 * MOST_EVENTS).collect();
        let (first, second) = lines.split_at(lines.len().div_ceil(2));
        (self.extension != "csv" && !lines.is_empty()).then(|| [first.concat(), second.concat()])
    }
}

pub fn assert_is_json(text: &str) {
    if let Err(error) = serde_json::from_str::<serde::de::IgnoredAny>(text) {
        panic!("invalid JSON was written: {error}: {text}");
    }
}

/// An engine that takes only the first few events.
pub struct Runner {
    pub engine: Engine,
    events: usize,
}

impl Runner {
    pub fn new(engine: Engine) -> Runner {
        Runner { engine, events: 0 }
    }

    pub fn fresh(plan: &DecodePlan) -> Runner {
        Runner::new(Engine::new(Arc::clone(&plan.program), LIMITS))
    }

    pub fn restore(plan: &DecodePlan, snapshot: &Snapshot) -> Option<Runner> {
        Engine::restore(Arc::clone(&plan.program), LIMITS, snapshot).ok().map(|(engine, _)| Runner::new(engine))
    }

    pub fn feed(&mut self, plan: &Arc<DecodePlan>, sample: &[u8]) {
        let batch = decode(plan, sample);
        for index in 0..batch.len().min(MOST_EVENTS) {
            deliver_row(&batch, index, plan.field_count(), self);
        }
    }

    /// Saves it and restores that, which fails only if it was itself restored at the very limit of some count.
    pub fn restarted(&self) -> Option<Runner> {
        let saved = Snapshot::from_bytes(&self.engine.save().to_bytes()).expect("what was just saved decodes");
        Engine::restore(Arc::clone(self.engine.program()), LIMITS, &saved).ok().map(|(engine, _)| Runner::new(engine))
    }

    /// Fires every timer, also after a restart.
    pub fn finish(mut self) {
        if let Some(mut restarted) = self.restarted() {
            restarted.advance(Nanos::MAX);
        }
        self.engine.settle();
        self.engine.tallies();
        self.advance(Nanos::MAX);
    }
}

fn write_out(detection: &Detection<'_>) {
    std::hint::black_box(detection.to_json());
}

impl Consumer for Runner {
    fn event(&mut self, event: &Event<'_>) {
        self.events += 1;
        if self.events <= MOST_EVENTS {
            self.engine.push(event, &mut write_out);
        }
    }

    fn advance(&mut self, time: Nanos) {
        self.engine.advance_to(time, &mut write_out);
    }

    fn problem(&mut self, _: &Problem) {}
}

/// Gives each engine snapshot in `bytes` the right checksum, so that a mutation gets past it.
pub fn with_sound_snapshots(bytes: &[u8]) -> Vec<u8> {
    const HEADER: usize = 16;
    let mut sound = bytes.to_vec();
    for start in memchr::memmem::find_iter(bytes, b"CANTABST") {
        let Some((header, body)) = bytes[start..].split_at_checked(HEADER) else { break };
        if let Some((_, after)) = Snapshot::decode(header[8].into(), body) {
            let checksum = crc32fast::hash(&body[..body.len() - after.len()]);
            sound[start + HEADER - 4..start + HEADER].copy_from_slice(&checksum.to_le_bytes());
        }
    }
    sound
}
