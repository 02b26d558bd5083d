//! The stage that turns one input's bytes into batches whose lines are numbered and whose times are known.
//!
//! A `stream` is handed its bytes as they come. A `file` is read on demand, so it can be looked ahead in and sorted.

pub mod dates;
pub mod field_check;
pub mod file;
mod lookalikes;
pub mod reader;
pub mod resolver;
pub mod stream;
pub mod summary;
pub mod years;
