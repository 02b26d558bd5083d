//! Bytes to events in time order. Nothing here opens a file, starts a thread or reads a clock.
//!
//! ```text
//! bytes -> Framer -> Chunk -> Decoder -> Batch -> Resolver -> Sequencer -> Consumer
//!          an input's         a thread's          an input's  one for all
//! ```
//!
//! Only decoding is costly, and chunks can be decoded in any order, on any number of threads.

mod batch;
mod browser;
mod calendar;
mod census;
mod chunk;
mod columns;
mod datagrams;
mod declare;
mod decode;
mod file;
mod finish;
mod frame;
mod intake;
mod json;
mod kinds;
mod lines;
mod logged;
mod memory;
mod numbers;
mod order;
mod plan;
mod problem;
mod raw;
mod reader;
mod record;
mod reread;
mod sample;
pub mod saved;
mod simd;
mod sniff;
mod syslog;
mod table;

pub use batch::Batch;
pub use browser::BrowserCheck;
pub use census::InputSummary;
pub use chunk::Chunk;
pub use datagrams::Datagrams;
pub use decode::Decoder;
pub use file::{Access, Batches, FileInput, FileOptions, Next};
pub use frame::Framer;
pub use intake::Resolver;
pub use logged::{HeldEvent, JsonEvent, Projector};
pub use memory::{Entry, MemoryInput};
pub use numbers::NumberCheck;
pub use order::resume::{GracePeriod, OrderState};
pub use order::{Consumer, InputKind, Need, OrderOptions, Sequencer, round_up};
pub use plan::{DecodeOptions, DecodePlan, HEARTBEAT};
pub use problem::{Problem, ProblemKind, Reason, Unreadable, Warning};
pub use reader::{CHUNK, Content, InputError, Reader, pass_over, read_towards};
pub use sample::Sample;

#[cfg(test)]
mod tests;
