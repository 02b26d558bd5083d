//! The stages from bytes to detections.

mod matching;
mod merge;
mod partition;

pub use crate::input::{
    Access, Batches, CHUNK, Consumer, Content, Entry, FileInput, FileOptions, GracePeriod, HeldEvent, InputError,
    InputKind, InputSummary, MemoryInput, Need, Next, NumberCheck, OrderOptions, OrderState, Reader, Sample, Sequencer,
    pass_over, read_towards, round_up,
};
pub use matching::{MatchStage, Output};
pub use merge::MergeQueue;
pub use partition::{Partition, Partitions, Render, Workers};
