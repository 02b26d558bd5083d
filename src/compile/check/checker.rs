//! The state that checking shares. Each of the files beside this one adds the methods for one part of the language.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::tz::TimeZone;

use crate::compile::expr::{ConstantSet, Networks, Regex, RegexMemory};
use crate::event::{Schema, Value};
use crate::syntax::{Diagnostic, Diagnostics, Sources, Span};

/// A method that returns `None` has reported an error.
pub struct Checker<'s> {
    pub sources: &'s Sources,
    pub diagnostics: Diagnostics,
    pub schema: Schema,
    pub zone: TimeZone,
    pub constants: Constants<'s>,
    /// By source, so that each is compiled once.
    pub regexes: HashMap<String, Regex>,
    pub regex_memory: RegexMemory,
}

/// The `let` constants by name, and what has been compiled from them for all their uses to share.
#[derive(Default)]
pub struct Constants<'s> {
    /// `None` for one whose own error has been reported.
    pub values: HashMap<&'s str, Option<Value<'static>>>,
    pub sets: HashMap<&'s str, Arc<ConstantSet>>,
    pub networks: HashMap<&'s str, Arc<Networks>>,
    pub bytes_copied: usize,
}

impl<'s> Checker<'s> {
    pub fn new(sources: &'s Sources, schema: Schema, regex_memory: RegexMemory) -> Checker<'s> {
        Checker {
            sources,
            diagnostics: Diagnostics::default(),
            schema,
            zone: TimeZone::UTC,
            constants: Constants::default(),
            regexes: HashMap::default(),
            regex_memory,
        }
    }

    pub fn error(&mut self, span: Span, message: impl Into<String>, help: impl Into<String>) {
        self.diagnostics.push(Diagnostic::error(message, span).help(help));
    }

    pub fn duplicate_error(&mut self, message: impl Into<String>, first: Span, again: Span, help: &str) {
        self.diagnostics.push(Diagnostic::duplicate(message, first, again).help(help));
    }
}
