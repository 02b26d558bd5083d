//! What to show for the token under the pointer.

use super::definitions::DefinitionKind;
use super::names::Symbol;
use super::{Analysis, keywords};
use crate::compile::check::known_functions;
use crate::syntax::{Span, lex, quote};

const MOST_LINES: usize = 20;
const MOST_BYTES: usize = 2000;

impl Analysis {
    /// The token, and Markdown about it.
    pub fn hover(&self, file: u32, offset: u32) -> Option<(Span, String)> {
        let tokens = lex(self.sources.text(file));
        let &(start, token, end) = tokens.iter().find(|&&(start, _, end)| (start..end).contains(&offset))?;
        let span = Span { file, start, end };
        let Some(name) = self.names.of_token(span) else {
            return Some((span, keywords::meaning(token, self.names.is_in_expression(span))?.into()));
        };
        let text = match &name.symbol {
            Symbol::Type(name) | Symbol::Constant(name) => self.about_definition(name)?,
            Symbol::Function(name) => {
                let function = known_functions().find(|function| function.name == name)?;
                format!("{}\n\n{}", code_block(&function.usage), function.summary)
            }
            Symbol::Field { producer: Some(producer), name } => {
                let place = *self.definitions.places_of_field(producer, name).first()?;
                format!("{}\n\nA field of {}.", code_block(self.sources.snippet(place)), quote(producer))
            }
            Symbol::Label { name, .. } => {
                format!("A label. {} reads the latest event that carries it.", quote(&format!("{name}.field")))
            }
            Symbol::Field { producer: None, .. } | Symbol::Word => return None,
        };
        Some((name.span, text))
    }

    /// Its text, with the comment above it, and what bounds its state.
    fn about_definition(&self, name: &str) -> Option<String> {
        let definition = self.definitions.named(name).first()?;
        let mut text = code_block(self.sources.snippet(self.with_comment_above(definition.item)));
        if let Some(bound) = self.bounds.get(name).filter(|_| definition.kind != DefinitionKind::Event) {
            text += &format!("\n\nState: {}.", escaped(bound));
        }
        Some(text)
    }

    fn with_comment_above(&self, item: Span) -> Span {
        let before = &self.sources.text(item.file)[..item.start as usize];
        let comment = before.split_inclusive('\n').rev().take_while(|line| line.starts_with('#'));
        Span { start: item.start - comment.map(|line| line.len() as u32).sum::<u32>(), ..item }
    }
}

/// Its fence is longer than any run of backticks in the text, so that the text cannot end it.
fn code_block(text: &str) -> String {
    let shown: String = text[..text.floor_char_boundary(MOST_BYTES)].split_inclusive('\n').take(MOST_LINES).collect();
    let rest = if shown.len() < text.len() { "…" } else { "" };
    let longest_run = shown.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}cantab\n{shown}{rest}\n{fence}")
}

/// A bound can have the name of a file in it.
fn escaped(text: &str) -> String {
    let escape =
        |character: char| if r"\[]<>*_".contains(character) { format!(r"\{character}") } else { character.into() };
    text.chars().map(escape).collect::<String>()
}
