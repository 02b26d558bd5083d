//! When each run or key next needs a look: for a timer of its pattern, or for the end of a window.
//!
//! The engine has one `TimerQueue`, from which entries are never withdrawn. `Alarms` says which entry each run or key
//! still wants, and a table has one alarm of its own. The others are skipped when their time comes, or swept out once they could be half of all.

mod alarms;
mod queue;

pub use alarms::Alarms;
pub use queue::{NEVER, Timer, TimerQueue};
