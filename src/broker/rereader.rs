//! Feeds an engine from the log's text.

use super::segment::Class;
use crate::codec::{JsonEvent, Projector};
use crate::compile::Program;
use crate::compile::rule::Select;
use crate::engine::{Engine, Sink};
use crate::event::{Event, TypeId};

pub struct Rereader {
    projector: Projector,
    reads_every_input: bool,
}

impl Rereader {
    pub fn new(program: &Program) -> Rereader {
        let reads_every_input = (program.rules.iter())
            .any(|rule| rule.select == Select::Strict || rule.atoms.iter().any(|atom| atom.kind.is_none()));
        let projector = Projector::new(program.schema.paths(), program.input.type_field.as_ref());
        Rereader { projector, reads_every_input }
    }

    pub fn push(&mut self, engine: &mut Engine, record: &JsonEvent<'_>, class: &Class, sink: Sink<'_>) {
        if let Some(event) = self.event(engine.program(), record, class) {
            engine.push(&event, sink);
        }
    }

    /// Whether the program has any use for events of this kind.
    #[inline]
    pub fn reads(&self, program: &Program, name: &str, class: &Class) -> bool {
        let is_named = || program.schema.type_id(name) != TypeId::OTHER;
        match class {
            Class::Input => self.reads_every_input || is_named(),
            Class::Report | Class::Derived => is_named(),
            Class::Notice | Class::Match(_) => false,
        }
    }

    /// `None` if the program has no use for it.
    #[inline]
    pub fn event(&mut self, program: &Program, record: &JsonEvent<'_>, class: &Class) -> Option<Event<'_>> {
        let is_read = self.reads(program, record.name, class);
        is_read.then(|| self.projector.event(record, program.schema.type_id(record.name), *class != Class::Input))
    }
}
