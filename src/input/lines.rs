//! Lines of any log, taken apart by the `line` regular expression.

use regex_automata::util::captures::Captures;
use regex_automata::{Input, PatternID, meta};

use super::columns::Columns;
use super::plan::DecodePlan;
use super::raw::Raw;
use super::record::Builder;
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
    pub fn group<'t>(&self, number: usize, text: &'t str) -> Raw<'t> {
        let span = self.captures.get_group(number).filter(|span| !span.is_empty());
        span.map_or(Raw::Missing, |span| Raw::Group(&text[span.range()]))
    }
}

pub struct LineDecoder {
    capturer: Option<Capturer>,
    columns: Columns,
}

impl LineDecoder {
    pub fn new(plan: &DecodePlan) -> LineDecoder {
        let regex = plan.program.input.line.as_ref();
        let names = regex.map_or(vec!["message".into()], |regex| {
            let names = regex.compiled.group_info().pattern_names(PatternID::ZERO);
            names.map(|name| name.unwrap_or_default().into()).collect()
        });
        LineDecoder { capturer: regex.map(Capturer::new), columns: Columns::new(names, false, plan) }
    }

    pub fn names(&self) -> &[String] {
        &self.columns.names
    }

    pub fn decode<'t>(&mut self, record: &'t str, found: &mut [Raw<'t>], out: &mut Builder<'_>) {
        let Some(capturer) = &mut self.capturer else {
            out.add_columns(&self.columns, &|_| Raw::Text(record), found, record);
            return;
        };
        // Spaces at the end are no part of a field, unless the expression needs them.
        let line = record.trim_start_matches('\u{feff}');
        let trimmed = line.trim_ascii_end();
        if capturer.search(trimmed) || (trimmed.len() < line.len() && capturer.search(line)) {
            out.add_columns(&self.columns, &|number| capturer.group(number, line), found, record);
        } else {
            out.reject(record, "it does not match the `line` regular expression", "widen the expression");
        }
    }
}
