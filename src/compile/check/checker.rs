//! The state that checking shares. Each of the files beside this one adds the methods for one part of the language.

use std::sync::Arc;

use foldhash::HashMap;

use crate::compile::expr::wildcard::Case;
use crate::compile::expr::{ConstantSet, Named, Networks, Regex, RegexMemory, TextPatterns, TimeSettings};
use crate::compile::settings::InputSettings;
use crate::compile::table::{OtherTables, TableShape};
use crate::event::{Schema, Value};
use crate::syntax::{Diagnostic, Diagnostics, Sources, Span};

/// A method that returns `None` has reported an error.
pub struct Checker<'s> {
    pub sources: &'s Sources,
    pub diagnostics: Diagnostics,
    pub schema: Schema,
    pub times: Arc<TimeSettings>,
    pub constants: Constants<'s>,
    /// By source, so that each is compiled once.
    pub regexes: HashMap<String, Regex>,
    pub regex_memory: RegexMemory,
    /// All that a lookup may name.
    pub tables: HashMap<String, TableShape>,
    /// See [`OtherTables::may_have_changed`].
    pub tables_may_have_changed: bool,
}

/// The `let` constants by name, and what has been compiled from them for all their uses to share.
#[derive(Default)]
pub struct Constants<'s> {
    /// `None` for one whose own error has been reported.
    pub values: HashMap<&'s str, Option<Definition<'s>>>,
    pub sets: HashMap<&'s str, Arc<ConstantSet>>,
    pub networks: HashMap<&'s str, Arc<Networks>>,
    pub wildcards: HashMap<(&'s str, Case), Arc<TextPatterns>>,
    pub regexes: HashMap<&'s str, Arc<[Regex]>>,
    pub bytes_copied: usize,
    /// How many of them read an event.
    pub named_count: usize,
    /// While a `let` is checked, the words that its paths have before their first dot.
    pub path_heads: Option<Vec<&'s str>>,
}

/// What a `let` has named.
#[derive(Clone)]
pub enum Definition<'s> {
    Value(Value<'static>),
    /// With [`Constants::path_heads`], since a rule that has one of those as a label cannot use it.
    Expression(Arc<Named>, Arc<[&'s str]>),
}

impl<'s> Checker<'s> {
    pub fn new(
        sources: &'s Sources,
        schema: Schema,
        input: &InputSettings,
        other_tables: &OtherTables,
        regex_memory: RegexMemory,
    ) -> Checker<'s> {
        Checker {
            sources,
            diagnostics: Diagnostics::default(),
            schema,
            times: Arc::new(TimeSettings::of(input)),
            constants: Constants::default(),
            regexes: HashMap::default(),
            regex_memory,
            tables: other_tables.shapes.iter().map(|shape| (shape.name.clone(), shape.clone())).collect(),
            tables_may_have_changed: other_tables.may_have_changed,
        }
    }

    pub fn error(&mut self, span: Span, message: impl Into<String>, help: impl Into<String>) {
        self.diagnostics.push(Diagnostic::error(message, span).help(help));
    }

    pub fn warning(&mut self, span: Span, message: impl Into<String>, help: impl Into<String>) {
        self.diagnostics.push(Diagnostic::warning(message, span).help(help));
    }

    pub fn duplicate_error(&mut self, message: impl Into<String>, first: Span, again: Span, help: &str) {
        self.diagnostics.push(Diagnostic::duplicate(message, first, again).help(help));
    }
}
