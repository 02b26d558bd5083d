//! `like` and `ilike`: `*` is any run of characters, and `?` is any one.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Case {
    Matters,
    Ignored,
}

impl Case {
    /// If case is ignored, this is the same for texts that differ only in it. Each character stays one character.
    #[inline]
    pub fn fold(self, text: &str) -> Cow<'_, str> {
        match self {
            Case::Matters => text.into(),
            Case::Ignored if text.is_ascii() => text.to_ascii_lowercase().into(),
            Case::Ignored => text.chars().map(fold_character).collect(),
        }
    }
}

/// Going by way of the capital makes one letter of `σ` and `ς`, and of the Turkish `ı`, `İ` and `i`.
fn fold_character(character: char) -> char {
    let mut capitals = character.to_uppercase();
    let capital = if capitals.len() == 1 { capitals.next() } else { None };
    capital.unwrap_or(character).to_lowercase().next().unwrap_or(character)
}

/// Whether the whole of `text` fits `pattern`.
pub fn fits(text: &str, pattern: &str) -> bool {
    let Some((mut text, pattern)) = strip_head(text, pattern) else { return false };
    let Some(pattern) = pattern.strip_prefix('*') else { return text.is_empty() };
    let (middle, tail) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    // The leftmost place for each piece leaves the most text for the others, so nothing is retried.
    for piece in middle.split('*') {
        match skip_past(text, piece) {
            Some(rest) => text = rest,
            None => return false,
        }
    }
    let mut from_the_end = text.chars().rev();
    tail.chars().rev().all(|wanted| from_the_end.next().is_some_and(|found| wanted == '?' || wanted == found))
}

/// The most that [`fits`] costs. A piece with a `?` in it is tried at every place in the text.
pub fn steps_to_fit(text: &str, pattern: &str) -> usize {
    let longest_tried = pattern.split('*').skip(1).filter(|piece| piece.contains('?')).map(str::len).max();
    (pattern.len() + text.len().saturating_mul(longest_tried.unwrap_or(1))) / 8
}

/// What is left of both once the pattern up to its first `*` has been matched.
fn strip_head<'t, 'p>(text: &'t str, pattern: &'p str) -> Option<(&'t str, &'p str)> {
    let mut characters = text.chars();
    for (at, wanted) in pattern.char_indices() {
        if wanted == '*' {
            return Some((characters.as_str(), &pattern[at..]));
        }
        let found = characters.next()?;
        if wanted != '?' && wanted != found {
            return None;
        }
    }
    Some((characters.as_str(), ""))
}

/// The text after the first place where `piece`, which has no `*`, fits.
fn skip_past<'t>(text: &'t str, piece: &str) -> Option<&'t str> {
    if piece.contains('?') {
        text.char_indices().find_map(|(at, _)| strip_head(&text[at..], piece)).map(|(rest, _)| rest)
    } else {
        memchr::memmem::find(text.as_bytes(), piece.as_bytes()).map(|at| &text[at + piece.len()..])
    }
}
