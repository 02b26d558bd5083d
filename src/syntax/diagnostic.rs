//! Errors and warnings about rule text: where each is, what is wrong, and how to put it right.

use foldhash::HashSet;

use super::Span;
use super::fix::Fix;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
    /// Nothing is wrong, but something could be better.
    Note,
}

#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    pub span: Span,
    /// Written beside `span`.
    pub label: Option<String>,
    /// Other places that bear on it.
    pub related: Vec<(Span, String)>,
    pub help: Option<String>,
    pub(super) fix: Option<Box<Fix>>,
}

impl Diagnostic {
    pub fn error(message: impl Into<String>, span: Span) -> Diagnostic {
        let message = message.into();
        Diagnostic { severity: Severity::Error, message, span, label: None, related: Vec::new(), help: None, fix: None }
    }

    pub fn warning(message: impl Into<String>, span: Span) -> Diagnostic {
        Diagnostic { severity: Severity::Warning, ..Diagnostic::error(message, span) }
    }

    pub fn note(message: impl Into<String>, span: Span) -> Diagnostic {
        Diagnostic { severity: Severity::Note, ..Diagnostic::error(message, span) }
    }

    /// An error for something that is given twice.
    pub fn duplicate(message: impl Into<String>, first: Span, again: Span) -> Diagnostic {
        Diagnostic::error(message, again).label("again here").also(first, "first here")
    }

    pub fn label(self, label: impl Into<String>) -> Diagnostic {
        Diagnostic { label: Some(label.into()), ..self }
    }

    pub fn also(mut self, span: Span, label: impl Into<String>) -> Diagnostic {
        self.related.push((span, label.into()));
        self
    }

    pub fn help(self, help: impl Into<String>) -> Diagnostic {
        Diagnostic { help: Some(help.into()), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// Collects diagnostics, up to a limit, with at most one error for each span.
#[derive(Default)]
pub struct Diagnostics {
    kept: Vec<Diagnostic>,
    places: HashSet<Span>,
    errors: usize,
    warnings: usize,
}

impl Diagnostics {
    /// The most errors that are kept, and the most warnings.
    pub const MOST: usize = 100;

    pub fn push(&mut self, diagnostic: Diagnostic) {
        let count = if diagnostic.is_error() { &mut self.errors } else { &mut self.warnings };
        *count += 1;
        // The checker would otherwise report again a bad token that the parser has reported and repaired.
        if *count <= Self::MOST && (!diagnostic.is_error() || self.places.insert(diagnostic.span)) {
            self.kept.push(diagnostic);
        }
    }

    pub fn error_count(&self) -> usize {
        self.errors
    }

    /// Whether further errors would be dropped, so that looking for them is wasted.
    pub fn is_full(&self) -> bool {
        self.errors >= Self::MOST
    }

    pub fn wants_warnings(&self) -> bool {
        self.warnings < Self::MOST
    }

    /// In the order of the text.
    pub fn finish(mut self) -> Vec<Diagnostic> {
        self.kept.sort_by_key(|diagnostic| (diagnostic.span.file, diagnostic.span.start));
        self.kept
    }
}
