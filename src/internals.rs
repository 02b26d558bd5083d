//! What the benchmarks reach for. It is no part of the library's interface, and may change at any time.

use std::sync::Arc;

use crate::compile::{CompileOptions, Program};
use crate::input::{Batch, Chunk, DecodeOptions, Decoder, Framer, Intake, Plan};
use crate::optimisations::Optimisations;
use crate::syntax::Sources;

/// Bytes to settled events on one thread, with no ordering and no engine.
pub struct Decoding {
    plan: Arc<Plan>,
    decoder: Decoder,
    chunk: Chunk,
    batch: Batch,
}

impl Decoding {
    /// The rules say which format and which fields. `without` is as `CANTAB_WITHOUT`.
    pub fn new(rules: &str, without: &str) -> Decoding {
        let optimisations = Optimisations::all_but(without).expect("known optimisations");
        let options = CompileOptions { optimisations, ..CompileOptions::default() };
        let program = Program::new(Sources::one("rules", rules), &options).expect("valid rules");
        let plan = Arc::new(Plan::new(Arc::new(program), DecodeOptions::default()).expect("valid settings"));
        Decoding { decoder: Decoder::new(Arc::clone(&plan)), plan, chunk: Chunk::default(), batch: Batch::default() }
    }

    /// How many events `bytes` hold. They must end in a line feed.
    pub fn count(&mut self, bytes: &[u8]) -> usize {
        let mut framer = Framer::new(Arc::clone(&self.plan), "", true);
        let mut intake = Intake::new(Arc::clone(&self.plan), false);
        let each = bytes.chunks(256 << 10).map(|piece| {
            self.chunk.set(piece);
            framer.frame(&mut self.chunk, false).expect("readable input");
            self.decoder.decode(&self.chunk, &mut self.batch);
            intake.settle(&mut self.batch, i64::MAX);
            self.batch.len()
        });
        each.sum()
    }
}
