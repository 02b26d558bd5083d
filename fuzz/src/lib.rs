//! What the targets share.

mod memory;
mod mutate;
mod seeds;

pub use mutate::mutate_numbers;
pub use seeds::{fixture, seed, write};
