//! Checks what follows `by`.

use super::checker::Checker;
use super::expression::Place;
use super::labels::Labels;
use super::rule::RESERVED;
use crate::compile::rule::KeyPart;
use crate::event::Path;
use crate::syntax::{Span, tree};

const MAX_PARTS: usize = 64;

/// A checked key, and where a detection has each part.
#[derive(Default)]
pub struct Key {
    pub parts: Vec<KeyPart>,
    pub names: Vec<(Path, Span)>,
}

impl<'s> Checker<'s> {
    pub(super) fn key(&mut self, written: &[tree::KeyPart<'s>], labels: &Labels<'s>) -> Key {
        let mut key = Key::default();
        if let Some(extra) = written.get(MAX_PARTS) {
            self.error(head_and_span(extra).1, "this key has more than the limit of 64 fields", "use fewer");
            return key;
        }
        for written in written {
            let (head, span) = head_and_span(written);
            if RESERVED.contains(&head) {
                let message = format!("`{head}` cannot be a key, because a detection has its own");
                self.error(span, message, format!("give it another name, as in `by event_{head}: {head}`"));
            }
            let Some(part) = self.key_part(written, labels) else { continue };
            let name = part.path(&self.schema);
            if let Some(&(_, first)) = key.names.iter().find(|(earlier, _)| earlier.overlaps(&name)) {
                self.duplicate_error("the key has this field twice", first, span, "keep one");
            }
            key.parts.push(part);
            key.names.push((name, span));
        }
        key
    }

    fn key_part(&mut self, written: &tree::KeyPart<'s>, labels: &Labels<'s>) -> Option<KeyPart> {
        match written {
            tree::KeyPart::Field(path) => {
                let field = self.field_path(path)?;
                Some(KeyPart::Field(self.schema.add_field(&field)))
            }
            tree::KeyPart::Computed(name, value) => {
                let value = self.checked_expression(value, Place::Apart(labels, "a key"))?;
                self.refuse_lookups(&value, "a key");
                Some(KeyPart::Computed(Box::new((name.name().to_owned(), value))))
            }
        }
    }
}

fn head_and_span<'s>(part: &tree::KeyPart<'s>) -> (&'s str, Span) {
    match part {
        tree::KeyPart::Field(path) => (path.head, path.span),
        tree::KeyPart::Computed(name, _) => (name.name(), name.span),
    }
}
