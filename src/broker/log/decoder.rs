//! Turns logged events back into the fields that a program reads.

use std::sync::Arc;

use super::segment::Class;
use crate::codec::{JsonEvent, Projector};
use crate::compile::Program;
use crate::compile::rule::{Rule, Select};
use crate::event::{Event, TypeId};

pub struct LogDecoder {
    program: Arc<Program>,
    projector: Projector,
    reads_every_input: bool,
}

impl LogDecoder {
    pub fn new(program: &Arc<Program>) -> LogDecoder {
        let reads_any_type =
            |rule: &Rule| rule.select == Select::Strict || rule.atoms.iter().any(|atom| atom.kind.is_none());
        LogDecoder {
            program: Arc::clone(program),
            projector: Projector::new(program.schema.paths(), program.input.type_field.as_ref()),
            reads_every_input: program.rules.iter().any(reads_any_type),
        }
    }

    /// Whether the program has any use for events of this kind.
    #[inline]
    pub fn reads(&self, name: &str, class: &Class) -> bool {
        let is_named = || self.program.schema.type_id(name) != TypeId::OTHER;
        match class {
            Class::Input => self.reads_every_input || is_named(),
            Class::Report | Class::Derived | Class::Change => is_named(),
            Class::Notice | Class::Match(_) => false,
        }
    }

    /// `None` if the program has no use for it.
    #[inline]
    pub fn decode(&mut self, record: &JsonEvent<'_>, class: &Class) -> Option<Event<'_>> {
        if !self.reads(record.name, class) {
            return None;
        }
        Some(self.projector.event(record, self.program.schema.type_id(record.name), *class != Class::Input))
    }
}
