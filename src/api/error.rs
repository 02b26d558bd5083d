//! The library's one error.

use std::fmt;

use super::Diagnostic;
use crate::compile::CompileError;
use crate::syntax;

/// Why a call failed. A call that fails changes nothing in the [`Engine`](super::Engine)'s attempts or its clock.
///
/// Its text gives the cause and the remedy, and may be reworded. Programs should go by [`Error::kind`].
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    diagnostics: Vec<Diagnostic>,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The rules do not compile. The text has every error, each with its line.
    InvalidRules,
    /// An event could not be serialised, is not an object, or lacks a type or a readable time.
    BadEvent,
    /// An event's time is before the engine's clock.
    Late,
    /// A time is outside the years 1677 to 2262.
    BadTime,
    /// A subscription names no rule that makes public detections, or there is no such rule to explain.
    UnknownRule,
    /// A [`DetectionStream`](super::DetectionStream) is full. Await [`Engine::ready`](super::Engine::ready), and try again.
    Full,
    /// A detection does not have the shape of the type that it was read into.
    Mismatch,
    /// Saved state is damaged, or comes from a newer version.
    BadState,
    /// The rules have no such table, or it is not of the kind that the call needs.
    UnknownTable,
    /// A row or a key could not be serialised, or does not fit its table.
    BadRow,
    /// A file of rules, of a table or of events could not be read.
    File,
    /// A replay was told to stop.
    Stopped,
}

impl Error {
    pub(super) fn new(kind: ErrorKind, message: impl fmt::Display) -> Error {
        Error { kind, message: message.to_string(), diagnostics: Vec::new() }
    }

    pub(super) fn of_rules(CompileError { sources, diagnostics }: &CompileError) -> Error {
        let message = syntax::render(diagnostics, sources, false).trim_end().into();
        let diagnostics = diagnostics.iter().map(|found| Diagnostic::new(found, sources)).collect();
        Error { kind: ErrorKind::InvalidRules, message, diagnostics }
    }

    /// The errors and warnings of rules that do not compile, each with its place. Any other error has none.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    /// What went wrong, for a program to act on.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

/// This is what `unwrap` and a failing `main` print, so the lines of a diagnostic stay lines.
impl fmt::Debug for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.message.contains('\n') { "\n" } else { " " };
        write!(out, "{:?}:{separator}{}", self.kind, self.message)
    }
}

impl std::error::Error for Error {}
