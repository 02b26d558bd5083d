//! Who outside the rules reads a table. A table that nobody reads costs the broker nothing.
//!
//! Subscribers that name it get its changes through the log. Readers of its rows share a [`Mirror`], which is a copy
//! that other threads can read.

pub mod feed;
pub mod mirror;
pub mod readers;
