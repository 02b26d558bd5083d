//! An error or a warning about rule text, in parts.

use crate::syntax::{self, Sources};

/// One of the messages of an [`ErrorKind::InvalidRules`](super::ErrorKind::InvalidRules).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// Otherwise it is a warning.
    pub is_error: bool,
    /// The name of the text that it is in.
    pub file: String,
    /// From 1.
    pub line: usize,
    /// From 1, in characters.
    pub column: usize,
    /// What is wrong.
    pub message: String,
    /// How to put it right.
    pub help: Option<String>,
}

impl Diagnostic {
    pub(super) fn new(found: &syntax::Diagnostic, sources: &Sources) -> Diagnostic {
        let (file, line, column) = sources.place(found.span);
        let (message, help) = (found.message.clone(), found.help.clone());
        Diagnostic { is_error: found.is_error(), file: file.into(), line, column, message, help }
    }
}
