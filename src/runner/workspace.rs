//! What one thread needs to decode any input.

use std::sync::Arc;

use crate::clock::wall_clock;
use crate::codec::{Batch, Chunk, DecodePlan, Decoder, Unreadable};
use crate::pipeline::StreamDecoder;

pub struct Workspace {
    pub chunk: Chunk,
    pub decoder: Decoder,
}

impl Workspace {
    pub fn new(plan: &Arc<DecodePlan>) -> Workspace {
        Workspace { chunk: Chunk::default(), decoder: Decoder::new(Arc::clone(plan)) }
    }

    /// The records of `stream` that the bytes in the chunk complete, written over `batch`. There may be none.
    pub fn decode(
        &mut self,
        stream: &mut StreamDecoder,
        has_ended: bool,
        mut batch: Box<Batch>,
    ) -> Result<Box<Batch>, Unreadable> {
        stream.decode(&mut self.chunk, has_ended, &mut self.decoder, &mut batch, wall_clock())?;
        Ok(batch)
    }
}
