//! Batches that the broker is done with, so that decoders can use their buffers again.

use std::sync::Mutex;

use crate::broker::Broker;
use crate::codec::Batch;
use crate::server::tasks::lock;

const MAX_BATCHES: usize = 16;
const MAX_BATCH_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct BatchPool {
    #[expect(clippy::vec_box, reason = "the boxes themselves are used again")]
    batches: Mutex<Vec<Box<Batch>>>,
}

impl BatchPool {
    /// A spare batch, or else a new one.
    pub fn take(&self) -> Box<Batch> {
        lock(&self.batches).pop().unwrap_or_default()
    }

    /// For a batch that was taken and not needed.
    pub fn put_back(&self, batch: Box<Batch>) {
        let mut batches = lock(&self.batches);
        if batches.len() < MAX_BATCHES {
            batches.push(batch);
        }
    }

    pub fn refill_from(&self, broker: &mut Broker) {
        let mut batches = lock(&self.batches);
        while batches.len() < MAX_BATCHES
            && let Some(batch) = broker.spare()
        {
            if batch.size() <= MAX_BATCH_BYTES {
                batches.push(batch);
            }
        }
    }
}
