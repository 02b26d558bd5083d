//! An engine's state as a value: to store, or to carry over to changed rules.

#[cfg(feature = "server")]
mod adopt;
mod changes;
mod edit;
mod format;
mod parts;
mod restore;
mod restore_runs;
mod rewind;
mod save;
mod save_runs;
mod solver;
mod table_format;
mod table_totals;
mod tables;
#[cfg(test)]
mod tests;
mod totals;
mod validate;

#[cfg(feature = "server")]
pub use adopt::{Adopted, adopt};
pub use changes::{Changes, Finishing};
pub use edit::EditError;
pub use format::{Snapshot, SnapshotError};
pub use parts::{HasState, Place, join, save_joined, split};
pub use restore::restore;
pub use save::save;
