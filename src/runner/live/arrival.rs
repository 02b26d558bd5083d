//! What the engine's thread receives from the others.

use tokio::sync::oneshot;

use crate::codec::Batch;
use crate::pipeline::InputChange;
use crate::runner::error::ReadError;

pub enum Arrival {
    Batch(Box<Batch>),
    Ended(u32, Option<ReadError>),
    Changed(u32, InputChange),
    /// It is to be answered once the batches before it are taken.
    Receipt(oneshot::Sender<()>),
}
