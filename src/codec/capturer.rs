//! Reads the groups of a regular expression as fields.

use regex_automata::util::captures::Captures;
use regex_automata::{Input, meta};

use super::raw_field::RawField;
use crate::compile::expr::Regex;

/// A regular expression with one thread's working space.
pub struct Capturer {
    regex: Regex,
    cache: meta::Cache,
    captures: Captures,
}

impl Capturer {
    pub fn new(regex: &Regex) -> Capturer {
        Capturer {
            regex: regex.clone(),
            cache: regex.compiled.create_cache(),
            captures: regex.compiled.create_captures(),
        }
    }

    pub fn search(&mut self, text: &str) -> bool {
        self.regex.compiled.search_captures_with(&mut self.cache, &Input::new(text), &mut self.captures);
        self.captures.is_match()
    }

    /// A group of the last search, which was of `text`.
    pub fn group<'t>(&self, number: usize, text: &'t str) -> RawField<'t> {
        let span = self.captures.get_group(number).filter(|span| !span.is_empty());
        span.map_or(RawField::Missing, |span| RawField::Group(&text[span.range()]))
    }
}
