//! What linked brokers have to work out, apart from their connections.

mod clocks;
mod origins;
mod reader;
mod tree;

pub use self::clocks::{LinkClock, LinkClocks};
pub use self::origins::{OriginMark, Origins};
pub use self::reader::LinkReader;
pub use self::tree::{Conflict, KnownBroker, Tree};
