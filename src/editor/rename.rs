//! Renames a rule, a table, a declared event, a constant or a label, in every file of the set.

use std::mem::discriminant;

use super::names::{Name, Names, Symbol};
use super::{Analysis, index};
use crate::compile::check::check;
use crate::compile::settings::InputSettings;
use crate::syntax::{Diagnostic, Sources, Span, quote};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RenameError {
    #[error("only a rule, a table, a declared event, a constant or a label can be renamed")]
    NotRenamable,
    #[error("{0} is not defined in these rules, so it is a name that the input has")]
    NotDefined(String),
    #[error("the rules have a syntax error, so some uses could be missed; put that right first")]
    SyntaxError,
    #[error("{0} cannot be such a name; use a plain word, or backticks")]
    NotAName(String),
    #[error("{0} already stands for something else here; choose another name")]
    Taken(String),
    #[error("that name would make an error: {0}")]
    Invalid(String),
}

impl Analysis {
    /// The name that renaming at this place would change.
    pub fn renamable_at(&self, file: u32, offset: u32) -> Result<&Name, RenameError> {
        let name = self.names.at(file, offset).ok_or(RenameError::NotRenamable)?;
        if !matches!(name.symbol, Symbol::Type(_) | Symbol::Constant(_) | Symbol::Label { .. }) {
            return Err(RenameError::NotRenamable);
        }
        if self.has_syntax_errors {
            return Err(RenameError::SyntaxError);
        }
        if !self.names.of(&name.symbol).any(|other| other.is_definition) {
            return Err(RenameError::NotDefined(quote(self.sources.snippet(name.span))));
        }
        Ok(name)
    }

    /// The places to change, and the text for them.
    pub fn rename(&self, file: u32, offset: u32, new_name: &str) -> Result<(Vec<Span>, String), RenameError> {
        let symbol = &self.renamable_at(file, offset)?.symbol;
        let lacks_dollar = matches!(symbol, Symbol::Constant(_)) && !new_name.starts_with('$');
        let new_name = if lacks_dollar { format!("${new_name}") } else { new_name.into() };
        let places: Vec<Span> = self.names.of(symbol).map(|name| name.span).collect();

        // Whether the name is good is decided by reading the result: every name has to stand for what it did.
        let renamed = replaced(&self.sources, &places, &new_name);
        let (_, names, has_syntax_errors) = index(&renamed);
        let first = self.names.all.iter().position(|name| name.symbol == *symbol).expect("it is among the names");
        let new = names.all.get(first).filter(|new| renamed.snippet(new.span) == new_name);
        let Some(new) = new.filter(|_| !has_syntax_errors) else {
            return Err(RenameError::NotAName(quote(&new_name)));
        };
        if names.of(&new.symbol).count() != places.len() || !has_same_kinds(&self.names, &names) {
            return Err(RenameError::Taken(quote(&new_name)));
        }
        let (before, after) = (errors_of(&self.sources), errors_of(&renamed));
        if after.len() > before.len() {
            let new_error = after.iter().find(|error| !before.contains(error)).unwrap_or(&after[0]);
            return Err(RenameError::Invalid(new_error.clone()));
        }
        Ok((places, new_name))
    }
}

fn errors_of(sources: &Sources) -> Vec<String> {
    let (_, diagnostics) = check(sources, &InputSettings::default());
    diagnostics.into_iter().filter(Diagnostic::is_error).map(|error| error.message).collect()
}

/// `places` are in the order of the text.
pub(super) fn replaced(sources: &Sources, places: &[Span], new_text: &str) -> Sources {
    let mut result = Sources::default();
    for (file, (name, text)) in (0..).zip(sources.files()) {
        let mut changed = String::new();
        let mut copied = 0;
        for place in places.iter().filter(|place| place.file == file) {
            changed.extend([&text[copied..place.start as usize], new_text]);
            copied = place.end as usize;
        }
        result.add(name, changed + &text[copied..]);
    }
    result
}

fn has_same_kinds(before: &Names, after: &Names) -> bool {
    let kind = |name: &Name| discriminant(&name.symbol);
    before.all.iter().map(kind).eq(after.all.iter().map(kind))
}
