//! The decoders for one set of rules. They learn the shape of records, so they are used again.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use crate::codec::{Batch, DecodePlan, Decoder};
use crate::pipeline::{InputSummary, Mismatch};
use crate::server::tasks::lock;

pub struct DecoderPool {
    pub plan: Arc<DecodePlan>,
    idle: Mutex<Vec<Decoder>>,
    /// Shared by all publishers, so that the operator hears of each field once.
    summary: Mutex<InputSummary>,
    pub first_event_at: OnceLock<Instant>,
}

impl DecoderPool {
    pub fn new(plan: Arc<DecodePlan>) -> DecoderPool {
        let summary = Mutex::new(InputSummary::new(Arc::clone(&plan)));
        DecoderPool { plan, idle: Mutex::default(), summary, first_event_at: OnceLock::new() }
    }

    pub fn with_decoder<T>(&self, work: impl FnOnce(&mut Decoder) -> T) -> T {
        let idle = lock(&self.idle).pop();
        let mut decoder = idle.unwrap_or_else(|| Decoder::new(Arc::clone(&self.plan)));
        let outcome = work(&mut decoder);
        lock(&self.idle).push(decoder);
        outcome
    }

    /// Notes what the batch has, and adds to it the warnings about values that the rules cannot use.
    pub fn observe(&self, batch: &mut Batch) {
        let mut summary = lock(&self.summary);
        summary.observe(batch);
        for warning in summary.take_unsuited() {
            batch.add_problem(warning);
        }
        if !batch.is_empty() {
            self.first_event_at.get_or_init(Instant::now);
        }
    }

    pub fn mismatches(&self) -> Vec<Mismatch> {
        lock(&self.summary).mismatches()
    }
}
