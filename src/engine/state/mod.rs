//! What the engine remembers between events, whichever matcher a rule uses.
//!
//! A rule has a `RuleState` of its own, and shares a `Store` with the rules of the same shape. Records lie in slabs
//! and refer to each other by id.

pub mod bounds;
pub mod events;
pub mod history;
pub mod ids;
pub mod key_text;
pub mod key_times;
pub mod keys;
pub mod loops;
pub mod periods;
pub mod progress;
pub mod rank;
pub mod rule;
pub mod sequences;
pub mod slab;
pub mod store;
pub mod totals;
pub mod wait_state;
