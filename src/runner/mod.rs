//! Runs the pipeline on threads, over files, pipes, followed files, partitions and live sources. `run`, `explain` and
//! the library's replays use it.

mod checkpoints;
mod dropped;
mod error;
#[cfg(feature = "server")]
mod file_set;
mod followed;
mod hold_up;
mod inputs;
mod interrupt;
mod journal_replay;
mod live;
mod main_loop;
mod open;
mod options;
mod partitions;
mod pool;
mod pulled;
mod rotated_years;
mod unmatched;
mod workspace;

use std::time::Duration;

pub use dropped::dropped_warning;
pub use error::{ReadError, RunError};
#[cfg(feature = "server")]
pub use file_set::{BookmarkRows, FileBatch, FileSet, PatternState};
pub use main_loop::{Finished, Progress, RunOutput, Runner};
pub use open::open;
pub use options::{InputSpec, RunOptions, SavedRun, Until};
#[cfg(feature = "server")]
pub use partitions::{PartitionReader, Uncommitted};
pub use pool::{PartitionWorkers, Pool, default_thread_count};

/// The longest that anything waits before the clock, the followed files and Ctrl-C are looked at again.
const TICK: Duration = Duration::from_millis(10);
