//! What an editor asks about a set of rules, which may be half written. Places are byte offsets in [`Sources`].

mod completion;
mod definitions;
mod highlight;
mod hover;
mod keywords;
mod names;
mod positions;
mod rename;
#[cfg(test)]
mod tests;

pub use completion::{Completion, CompletionKind};
use foldhash::HashMap;
pub use highlight::Highlight;
pub use positions::{LineIndex, Position};

use self::definitions::Definitions;
use self::names::{Names, Symbol};
use crate::compile::check::{describe_bound, unbounded_state};
use crate::compile::{CompileOptions, Program, costly_parts};
use crate::syntax::{Diagnostic, Diagnostics, Sources, Span, parse_tree};

pub struct Analysis {
    pub sources: Sources,
    /// Those that `cantab check` gives for the text.
    pub diagnostics: Vec<Diagnostic>,
    has_syntax_errors: bool,
    definitions: Definitions,
    names: Names,
    /// What bounds the state of each rule and table. It is empty if there is an error.
    bounds: HashMap<String, String>,
}

impl Analysis {
    pub fn new(sources: Sources) -> Analysis {
        let (sources, diagnostics, bounds) = match Program::new(sources, &CompileOptions::default()) {
            Ok(program) => {
                let bounds = program.rules.iter().map(|rule| (rule.name.clone(), describe_bound(rule))).collect();
                let diagnostics = [program.warnings.clone(), unbounded_state(&program.rules), costly_parts(&program)];
                (program.sources, diagnostics.concat(), bounds)
            }
            Err(refusal) => (refusal.sources, refusal.diagnostics, HashMap::default()),
        };
        let (definitions, names, has_syntax_errors) = index(&sources);
        Analysis { sources, diagnostics, has_syntax_errors, definitions, names, bounds }
    }

    /// Where the name at this place is defined. A label can have several such places, and so can a declared event.
    pub fn definitions_at(&self, file: u32, offset: u32) -> Vec<Span> {
        let Some(name) = self.names.at(file, offset) else { return Vec::new() };
        match &name.symbol {
            Symbol::Field { producer: Some(producer), name } => self.definitions.places_of_field(producer, name),
            symbol => self.names.of(symbol).filter(|other| other.is_definition).map(|other| other.span).collect(),
        }
    }
}

/// The last part says whether there is a syntax error.
fn index(sources: &Sources) -> (Definitions, Names, bool) {
    let mut errors = Diagnostics::default();
    let trees = (0..).zip(sources.files()).map(|(file, (_, text))| parse_tree(file, text, &mut errors));
    let items: Vec<_> = trees.flat_map(|tree| tree.items).collect();
    let definitions = Definitions::of(sources, &items);
    let names = Names::of_items(sources, &definitions, &items);
    (definitions, names, errors.error_count() > 0)
}
