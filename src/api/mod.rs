//! The library's whole public interface. Everything here, once released, has to be kept.

mod detection;
mod diagnostic;
mod engine;
mod error;
#[cfg(feature = "cli")]
mod files;
mod instants;
mod reader;
#[cfg(feature = "cli")]
mod replay;
mod rules;
mod stream;
mod subscribers;
mod tables;
mod value;

pub use detection::Detection;
pub use diagnostic::Diagnostic;
pub use engine::{Engine, RuleChanges};
pub use error::{Error, ErrorKind};
#[cfg(feature = "cli")]
pub use replay::{Explanation, Input, Outcome, Replay};
pub use rules::{Options, Rules};
pub use stream::DetectionStream;
pub use subscribers::Subscription;
pub use tables::Row;

pub use crate::codec::{Field, Frame};
