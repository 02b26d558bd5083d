//! Reads the caller's Rust values through serde.

mod field;
mod fields;
pub mod json;
mod record;

pub use fields::Fields;
pub use record::read_fields;
