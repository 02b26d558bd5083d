//! What a token may see of the log.

pub mod carried;
pub mod globs;
pub mod viewer;
