//! The input formats, one file or folder each. `registry` lists them.

pub mod csv;
pub mod json;
pub mod lines;
pub mod syslog;
