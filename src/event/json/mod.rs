//! Values to and from JSON text. Decoding input, which is the hot path, has its own scanner.

mod read;
mod terminal;
mod write;

pub use read::*;
pub use terminal::safe;
pub use write::{canonical, to_string, write, write_joined, write_text};
