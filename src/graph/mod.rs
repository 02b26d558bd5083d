//! A rule's automaton, or the cascade, as a picture. No I/O.
//!
//! `automaton` and `cascade` say what is in a diagram; `dot`, `mermaid` and `svg` write it out.

mod automaton;
mod cascade;
mod diagram;
mod dot;
mod layout;
mod mermaid;
mod svg;
#[cfg(test)]
mod tests;
mod wording;

pub use automaton::automaton;
pub use cascade::cascade;
pub use svg::STYLE;
