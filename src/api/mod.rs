//! The library's whole public interface. Everything here, once released, has to be kept.

mod detection;
mod engine;
mod error;
mod instants;
mod reader;
mod rules;
mod stream;
mod subscribers;
mod tables;
mod value;

pub use detection::Detection;
pub use engine::{Engine, RuleChanges};
pub use error::{Error, ErrorKind};
pub use rules::{Options, Rules};
pub use stream::DetectionStream;
pub use subscribers::Subscription;
pub use tables::Row;
