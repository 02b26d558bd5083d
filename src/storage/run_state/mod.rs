//! The folder of `run --state`. `docs/state.md` describes it.

pub mod file;
mod folder;
mod format;
pub mod journal;
mod v1;

pub use folder::{FolderError, StateFolder};
