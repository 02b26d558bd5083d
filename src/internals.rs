//! What the benchmarks reach for. It is no part of the library's interface, and may change at any time.

use std::sync::Arc;

use crate::codec::{Batch, Chunk, DecodeOptions, DecodePlan, Decoder, FormatHint};
use crate::compile::{CompileOptions, Program};
use crate::engine::{Engine, EngineOptions};
use crate::event::{Header, Origin, OwnedEvent, json};
pub use crate::hash_table::HashTable;
use crate::optimisations::Optimisations;
use crate::pipeline::StreamDecoder;
use crate::syntax::Sources;

/// `without` is as `CANTAB_WITHOUT`.
fn compile(rules: &str, without: &str) -> Arc<Program> {
    let optimisations = Optimisations::all_but(without).expect("known optimisations");
    let options = CompileOptions { optimisations, ..CompileOptions::default() };
    Arc::new(Program::new(Sources::one("rules", rules), &options).expect("valid rules"))
}

/// Events that are decoded already, to detections.
pub struct Matching {
    program: Arc<Program>,
    events: Vec<OwnedEvent>,
}

impl Matching {
    /// Each event is its type, its time in nanoseconds, and a JSON object of its fields.
    pub fn new<'a>(rules: &str, without: &str, events: impl Iterator<Item = (&'a str, i64, String)>) -> Matching {
        let program = compile(rules, without);
        let events = events.map(|(kind, time, fields)| {
            let (kind, origin) = (program.schema.type_id(kind), Origin::default());
            let values = program.schema.paths().iter().map(|path| json::find(&json::parse(&fields), &path.0));
            OwnedEvent::new(Header { kind, began: time, time, derived: false, origin }, values)
        });
        Matching { events: events.collect(), program }
    }

    /// How many detections a new engine makes.
    pub fn count(&self) -> usize {
        let mut engine = Engine::new(Arc::clone(&self.program), EngineOptions::default());
        let mut count = 0;
        for event in &self.events {
            engine.push(&event.view(), &mut |_| count += 1);
        }
        count
    }
}

/// Bytes to resolved events on one thread, with no ordering and no engine.
pub struct Decoding {
    plan: Arc<DecodePlan>,
    decoder: Decoder,
    chunk: Chunk,
    batch: Batch,
}

impl Decoding {
    /// The rules say which format and which fields.
    pub fn new(rules: &str, without: &str) -> Decoding {
        let plan =
            Arc::new(DecodePlan::new(compile(rules, without), DecodeOptions::default()).expect("valid settings"));
        Decoding { decoder: Decoder::new(Arc::clone(&plan)), plan, chunk: Chunk::default(), batch: Batch::default() }
    }

    /// How many events `bytes` hold. They must end in a line feed.
    pub fn count(&mut self, bytes: &[u8]) -> usize {
        let mut stream = StreamDecoder::needing_times(&self.plan, FormatHint::UNNAMED);
        let mut count = 0;
        for piece in bytes.chunks(crate::pipeline::CHUNK) {
            self.chunk.set(piece);
            let decoded =
                stream.decode_unstamped(&mut self.chunk, false, &mut self.decoder, &mut self.batch, || i64::MAX);
            decoded.expect("readable input");
            count += self.batch.len();
        }
        count
    }
}
