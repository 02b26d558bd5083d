//! The change to the text that puts a diagnostic right, where that is certain enough for an editor to offer.

use super::lexer::spell_dotted;
use super::{Diagnostic, Sources, Span, nearest, quote};

#[derive(Clone, Debug)]
pub enum Fix {
    Replace(Span, String),
    /// It applies if `wrong` is written just once in the diagnostic's span.
    Respell {
        wrong: String,
        right: String,
    },
}

impl Diagnostic {
    pub fn fix(self, span: Span, text: impl Into<String>) -> Diagnostic {
        Diagnostic { fix: Some(Box::new(Fix::Replace(span, text.into()))), ..self }
    }

    /// The help and the fix are to write `text` in the place of the diagnostic's span.
    pub fn write(self, text: &str) -> Diagnostic {
        let span = self.span;
        self.help(format!("write {}", quote(text))).fix(span, text)
    }

    pub fn remove(self) -> Diagnostic {
        let span = self.span;
        self.help("remove it").fix(span, "")
    }

    /// If `name` is likely a misspelling of one of the candidates, the help and the fix are to write that one.
    pub fn or_respell<'c>(self, name: &str, candidates: impl IntoIterator<Item = &'c str>) -> Diagnostic {
        match nearest(name, candidates) {
            Some(right) => self.respell(name, right),
            None => self,
        }
    }

    pub fn respell(self, wrong: &str, right: &str) -> Diagnostic {
        let fix = Fix::Respell { wrong: wrong.into(), right: right.into() };
        Diagnostic { fix: Some(Box::new(fix)), ..self.help(format!("did you mean {}?", quote(right))) }
    }

    /// The place that the fix changes, and its new text.
    pub fn edit(&self, sources: &Sources) -> Option<(Span, String)> {
        let text = sources.text(self.span.file);
        let touches_word = |span: Span| {
            (text[..span.start as usize].ends_with(is_in_word), text[span.end as usize..].starts_with(is_in_word))
        };
        match self.fix.as_deref()? {
            Fix::Replace(span, new) => {
                // `a&&b` must not become `aandb`.
                let (is_after_word, is_before_word) = touches_word(*span);
                let before = if is_after_word && new.starts_with(is_in_word) { " " } else { "" };
                let after = if is_before_word && new.ends_with(is_in_word) { " " } else { "" };
                let between = if new.is_empty() && is_after_word && is_before_word { " " } else { new };
                Some((*span, format!("{before}{between}{after}")))
            }
            Fix::Respell { wrong, right } => {
                let starts = sources.snippet(self.span).match_indices(wrong).map(|(at, _)| self.span.start + at as u32);
                let places = starts.map(|start| Span { start, end: start + wrong.len() as u32, ..self.span });
                let words: Vec<Span> = places.filter(|&place| touches_word(place) == (false, false)).collect();
                let [place] = words[..] else { return None };
                let needs_no_backticks = right.starts_with('$') || text[..place.start as usize].ends_with('`');
                Some((place, if needs_no_backticks { right.clone() } else { spell_dotted(right) }))
            }
        }
    }
}

fn is_in_word(character: char) -> bool {
    unicode_ident::is_xid_continue(character)
}
