//! The stage that turns batches from any number of inputs into one stream of events in time order.

pub mod grace;
pub mod held;
pub mod hold;
pub mod late;
mod leaps;
pub mod options;
pub mod partition_watermark;
mod pipe_pauses;
mod queue;
mod senders_ahead;
pub mod sequencer;
pub mod sort;
mod sort_block;
pub mod state;
pub mod waits;
mod watermark;
