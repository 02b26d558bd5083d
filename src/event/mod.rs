//! Values, events and time: the vocabulary of every other layer.

pub mod json;
mod number;
mod record;
mod schema;
pub mod time;
mod value;

pub use number::{Arithmetic, Number};
pub use record::{Cell, Event, Header, Origin, OwnedEvent, TextRange};
pub use schema::{FieldId, INPUT_NAME, Path, PathStep, Schema, TypeId};
pub use time::Nanos;
pub use value::{Comparison, Value};
