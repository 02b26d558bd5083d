//! The decoders for one set of rules. They learn the shape of records, so they are used again.

use std::sync::{Arc, Mutex};

use crate::codec::{Batch, DecodePlan, Decoder};
use crate::pipeline::FieldCheck;
use crate::server::tasks::lock;

pub struct DecoderPool {
    pub plan: Arc<DecodePlan>,
    idle: Mutex<Vec<Decoder>>,
    /// Shared by all publishers, so that the operator hears of each field once.
    field_check: Mutex<FieldCheck>,
}

impl DecoderPool {
    pub fn new(plan: Arc<DecodePlan>) -> DecoderPool {
        DecoderPool { field_check: Mutex::new(FieldCheck::new(&plan.program)), plan, idle: Mutex::default() }
    }

    pub fn with_decoder<T>(&self, work: impl FnOnce(&mut Decoder) -> T) -> T {
        let idle = lock(&self.idle).pop();
        let mut decoder = idle.unwrap_or_else(|| Decoder::new(Arc::clone(&self.plan)));
        let outcome = work(&mut decoder);
        lock(&self.idle).push(decoder);
        outcome
    }

    /// Adds the warnings of [`FieldCheck`] to the batch.
    pub fn check_fields(&self, batch: &mut Batch) {
        for warning in lock(&self.field_check).check(batch) {
            batch.add_problem(warning);
        }
    }
}
