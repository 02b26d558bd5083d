//! Parses rule text to a tree with spans and comments, and renders the diagnostics that point back into the text.

mod diagnostic;
mod lexer;
mod literal;
mod nesting;
mod parser;
mod recovery;
mod render;
mod source_file;
mod sources;
mod span;
#[cfg(test)]
mod tests;
pub mod tree;
mod wording;

pub use diagnostic::{Diagnostic, Diagnostics};
#[cfg(feature = "server")]
pub use lexer::spell_name;
pub use lexer::{lex, one_line};
pub use literal::{parse_duration, unquote};
pub use nesting::{MAX_NESTING, too_deep};
pub use parser::{parse_expression, parse_file, parse_path};
pub use render::{printable, render};
pub use sources::Sources;
pub use span::Span;
pub use wording::{did_you_mean, nearest, quote};

lalrpop_util::lalrpop_mod!(grammar, "/rules.rs");
