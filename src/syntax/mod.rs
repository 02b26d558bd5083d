//! Rule text to a tree with spans, and the diagnostics that point back into the text.

mod diagnostic;
mod habits;
mod lexer;
mod literal;
mod parser;
mod render;
mod sources;
pub mod tree;
mod unexpected;

pub use diagnostic::{Diagnostic, Diagnostics, did_you_mean, nearest, quote};
pub use lexer::lex;
pub use lexer::one_line;
pub use literal::{parse_duration, unquote};
pub use parser::{MAX_NESTING, parse_expression, parse_file, parse_path, too_deep};
pub use render::{printable, render};
pub use sources::Sources;

lalrpop_util::lalrpop_mod!(grammar, "/rules.rs");

/// A stretch of one rule file, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub file: u32,
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// From the start of this to the end of `last`.
    pub fn to(self, last: Span) -> Span {
        Span { end: last.end, ..self }
    }

    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}
