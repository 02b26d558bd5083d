//! The limit on nesting, which keeps every recursive walk of a tree within the stack.

use super::{Diagnostic, Span};

/// How deep a pattern may nest, and how deep an expression.
pub const MAX_NESTING: usize = 64;

/// The parser met brackets so deep that even dropping their tree could overflow the stack.
pub struct TooDeep;

pub fn too_deep(what: &str, span: Span) -> Diagnostic {
    Diagnostic::error(format!("this {what} is nested deeper than the limit of {MAX_NESTING}"), span)
        .help("drop the brackets that it does not need, or split the rule into a `private rule` and one that reads it")
}
