//! Tries a client's rules on its sample.
//!
//! One event can keep an engine busy for hours, and nothing can stop a thread or cap its memory. So each trial is a
//! process of its own: this same binary, which reads a [`Trial`] and writes a [`Verdict`].

mod child;
mod parent;
mod protocol;
mod report;
mod work;

pub use self::child::run_as_child;
pub use self::parent::Trials;
pub use self::protocol::{CHILD_ARGUMENTS, Trial, TrialFile, Verdict};
pub use self::report::TrialReport;
