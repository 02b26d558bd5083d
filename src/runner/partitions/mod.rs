//! Inputs whose records are in partitions. `run` and `serve` share the reader.

mod input;
mod reader;
mod uncommitted;

pub use self::input::PartitionedInput;
pub use self::reader::{PartitionReader, Step};
#[cfg(feature = "server")]
pub use self::uncommitted::Uncommitted;
