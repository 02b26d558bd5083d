//! What a runner is to read, and how.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, SystemTime};

use crate::connectors::{Address, InputStyle, Reporter, input_style};
use crate::event::Nanos;
use crate::pipeline::{Checkpoint, OrderOptions};
use crate::storage::run_state::journal::Journal;

/// An input, before it is opened. A file or a pipe with no path is standard input.
#[derive(Clone)]
pub enum InputSpec {
    File {
        path: Option<PathBuf>,
        size: u64,
    },
    Pipe(Option<PathBuf>),
    /// A socket or a broker.
    Network(Box<Address>),
}

impl InputSpec {
    pub fn is_socket(&self) -> bool {
        matches!(self, InputSpec::Network(_))
    }

    /// Whether it is a socket or a broker, and has no end.
    pub fn is_live(&self) -> bool {
        matches!(self, InputSpec::Network(address) if input_style(address) != InputStyle::PartitionedToEnd)
    }

    pub fn file_path(&self) -> Option<&Path> {
        match self {
            InputSpec::File { path, .. } => path.as_deref(),
            _ => None,
        }
    }

    pub fn name(&self) -> String {
        match self {
            InputSpec::File { path, .. } | InputSpec::Pipe(path) => {
                path.as_ref().map_or("stdin".into(), |path| path.display().to_string())
            }
            InputSpec::Network(address) => address.to_string(),
        }
    }
}

pub struct RunOptions {
    pub order: OrderOptions,
    /// Pipes are read as their bytes come. It has to be set if any input is a socket or is followed.
    pub is_live: bool,
    pub sorts: bool,
    pub follows: bool,
    pub from_end: bool,
    pub until: Option<Until>,
    pub max_connections: usize,
    pub threads: usize,
    pub reporter: Reporter,
    /// It stops the run in the place of Ctrl-C, which is then not caught.
    pub stop: Option<Arc<AtomicBool>>,
}

/// Where the clock goes when the input ends.
#[derive(Clone, Copy)]
pub enum Until {
    Time(Nanos),
    /// This long after the last event.
    After(Nanos),
}

/// For a run whose state is kept.
pub struct SavedRun {
    /// `None` for the first run.
    pub checkpoint: Option<Checkpoint>,
    /// By the clock that stamps files.
    pub saved_at: Option<SystemTime>,
    pub journal: Journal,
    /// The time between checkpoints.
    pub interval: Duration,
}
