//! An engine's state as a value: to store, or to carry over to changed rules.

mod changes;
mod format;
mod restore;
mod restore_runs;
mod save;
mod solver;
#[cfg(test)]
mod tests;
mod validate;

pub use changes::Changes;
pub use format::{Snapshot, SnapshotError};
pub use restore::{copy_rules, restore};
pub use save::save;
