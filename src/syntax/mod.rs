//! Parses rule text to a tree with spans and comments, and renders the diagnostics that point back into the text.

mod diagnostic;
mod fix;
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

pub use diagnostic::{Diagnostic, Diagnostics, Severity};
#[cfg(feature = "server")]
pub use lexer::spell_name;
pub use lexer::{Lexeme, Token, keyword, lex, lex_with_comments, one_line, spell_dotted};
pub use literal::{parse_duration, unquote};
pub use nesting::{MAX_NESTING, too_deep};
pub use parser::{expected_after, parse_expression, parse_file, parse_path, parse_tree};
pub use recovery::starts_item;
pub use render::{printable, render};
pub use sources::Sources;
pub use span::Span;
pub use wording::{did_you_mean, nearest, quote};

lalrpop_util::lalrpop_mod!(grammar, "/rules.rs");
