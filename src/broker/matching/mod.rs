//! The broker's own thread: orders published events, runs the rules and patterns on them, and writes the log.

pub mod broker;
pub mod checkpoint;
mod detectors;
mod linked;
mod log_writer;
mod oldest_held;
pub mod options;
pub mod recovery;
mod routed;
pub mod status;
