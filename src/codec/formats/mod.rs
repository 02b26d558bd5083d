//! The input formats, one file or folder each. `registry` lists them.

pub mod cef;
pub mod csv;
mod directives;
pub mod journal;
pub mod json;
pub mod lines;
mod log;
pub mod logfmt;
pub mod otlp;
pub mod syslog;
pub mod w3c;
pub mod zeek;
