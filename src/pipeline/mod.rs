//! The stages from bytes to detections. Nothing here opens a file, starts a thread or reads a clock.
//!
//! ```text
//! decode                 order          match                            merge
//! bytes -> Batch -> Sequencer -> MatchStage -> engine, or partitions -> MergeQueue -> Output
//! ```
//!
//! Every command, the broker, a cluster's workers and the library put these together, with their own sources, sinks
//! and threads.

pub mod admission;
mod checkpoint;
mod consumer;
mod decode;
mod in_memory;
mod matching;
mod merge;
mod order;
mod partition;
mod rewind;
mod sample;
mod table_rows;
#[cfg(test)]
mod tests;

pub use checkpoint::{Bookmark, Checkpoint};
pub use consumer::{Consumer, Verdict, deliver_row, is_tick};
pub use decode::dates::{DateScan, DateState, year_chosen};
pub use decode::file::{Access, Batches, FileInput, FileOptions, Next};
pub use decode::reader::{CHUNK, Content, InputError, Reader, read_towards};
pub use decode::stream::{PAUSE_AFTER_RECORD, StreamDecoder};
#[cfg(feature = "server")]
pub use decode::summary::fields_expected_of_input;
pub use decode::summary::{InputSummary, Mismatch};
pub use decode::years::YearCounter;
pub use in_memory::InMemory;
#[cfg(feature = "server")]
pub use matching::MaybeObserver;
pub use matching::{MatchStage, Output};
pub use merge::MergeQueue;
pub use order::grace::{GracePeriod, LONGEST_GRACE, grace_after};
pub use order::held::{HeldContent, HeldEvent, HeldRecord, Redecoder};
pub use order::hold::HoldState;
pub use order::late::round_up;
pub use order::options::{InputKind, Judgement, Lateness, OrderOptions};
pub use order::partition_watermark::{LookAhead, PartitionWatermark, RecentHistory};
#[cfg(feature = "server")]
pub use order::sequencer::SourceProgress;
pub use order::sequencer::{Need, Sequencer};
pub use order::state::{OrderCheckpoint, OrderState};
pub use order::waits::{ClockWaits, InputChange, InputGap};
pub use partition::{Partition, Rank, Render, Rendered, Texts, Threads, Workers};
pub use rewind::Rewound;
pub use sample::Sample;
pub use table_rows::{LoadedRows, RowLoader, absent_columns};
