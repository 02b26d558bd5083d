//! Bytes to records.

pub use crate::input::{
    Batch, BrowserCheck, Chunk, Datagrams, DecodeOptions, DecodePlan, Decoder, Framer, HEARTBEAT, JsonEvent, Problem,
    ProblemKind, Projector, Reason, Resolver, Unreadable, Warning,
};
