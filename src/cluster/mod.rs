//! The same rules on many machines. JetStream stores and replicates; nothing here votes or elects.
//!
//! ```text
//! events -> ingress -> partition 0..N -> egress -> detections
//!                       ^         |
//!                       +---------+  derived events, by their readers' keys
//! ```
//!
//! Each of those is a task with one stream for its inbox. In `tasks`, what a task sends is a pure function of its
//! inbox, so it can be run again from a checkpoint, or twice at once, and its receivers drop what they have had.
//! `nats` runs the tasks on streams, and `assignment` says on which worker.

mod assignment;
mod nats;
pub mod tasks;

pub use nats::{Cluster, ClusterLayout, Names, Overview, TaskStatus, Worker};
pub use tasks::{ClockSettings, RuleCache, RuleSet, TaskError, TaskId, TaskReport};
