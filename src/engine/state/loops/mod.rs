//! The events of shared loops, and running aggregates over them.
//!
//! Only the shared-loop matcher makes these. They are here because lists of taken events point into them.

mod aggregates;
mod distinct;
mod ends;
mod events;
mod range_extremes;
mod where_bounds;

pub use events::{LoopEvents, LoopIndex, LoopRange};
pub use where_bounds::WhereBounds;
