//! Numbers, texts, durations and regular expressions, from their spellings.

use std::borrow::Cow;

use super::checker::Checker;
use crate::compile::expr::{Regex, RegexError, RegexErrorKind};
use crate::event::time::SECOND;
use crate::event::{Nanos, Value};
use crate::syntax::{Span, parse_duration, quote, unquote};

/// How many regular expressions of a list are compiled into one. Many more would be too wide to run as a DFA.
const REGEXES_TOGETHER: usize = 256;

impl<'s> Checker<'s> {
    pub(super) fn number(&mut self, span: Span, sign: &str) -> Option<Value<'static>> {
        let digits = self.sources.snippet(span);
        if let [b'0', b'0'..=b'9', ..] = digits.as_bytes() {
            let help = format!("drop the zero, or write the text {}", quote(&format!("\"{digits}\"")));
            self.error(span, "a number does not start with a zero", help);
            return None;
        }
        Some(Value::from_digits(&[sign, digits].concat()).into_owned())
    }

    pub(super) fn text(&mut self, span: Span) -> Option<Cow<'s, str>> {
        let text = unquote(self.sources.snippet(span));
        if text.is_none() {
            let help = r"use 'single quotes', which have no escapes, or write each backslash as `\\`";
            self.error(span, "this text has an escape that JSON does not have", help);
        }
        text
    }

    pub(super) fn nanos(&mut self, span: Span) -> Option<Nanos> {
        match parse_duration(self.sources.snippet(span)) {
            Ok(nanos) => Some(nanos),
            Err(error) => {
                self.error(span, "this duration is too long", error.to_string());
                None
            }
        }
    }

    /// A duration in an expression, where it is a number of seconds.
    pub(super) fn seconds(&mut self, span: Span) -> Option<Value<'static>> {
        let nanos = self.nanos(span)?;
        Some(if nanos % SECOND == 0 { Value::Int(nanos / SECOND) } else { Value::Float(nanos as f64 / SECOND as f64) })
    }

    /// `span` is where the rule gives the source, which may be a constant's name.
    pub(super) fn regex(&mut self, source: &str, span: Span) -> Option<Regex> {
        if let Some(known) = self.regexes.get(source) {
            return Some(known.clone());
        }
        if self.regex_memory.is_past_limit() || self.diagnostics.is_full() {
            return None;
        }
        let regex = match Regex::new(source, self.regex_memory.tuning()) {
            Ok(regex) => regex,
            Err(error) => {
                // Finding that it is too large takes as long as compiling the largest, so it counts as that.
                if error.kind == RegexErrorKind::TooLarge {
                    self.regex_memory.used += Regex::MAX_SIZE;
                }
                self.regex_error(&error, source, span);
                return None;
            }
        };
        self.charge_regex(&regex, span)?;
        self.regexes.insert(source.to_owned(), regex.clone());
        Some(regex)
    }

    /// As few regular expressions as will find what these do. One with named groups stays apart, to give its fields.
    pub(super) fn regex_list(&mut self, sources: &[(Cow<'_, str>, Span)]) -> Option<Vec<Regex>> {
        let (with_groups, plain): (Vec<_>, Vec<_>) =
            sources.iter().partition(|(source, _)| source.contains("(?<") || source.contains("(?P<"));
        let mut apart = with_groups;
        let mut regexes = Vec::new();
        for chunk in plain.chunks(REGEXES_TOGETHER) {
            let together: Vec<&str> = chunk.iter().map(|(source, _)| &**source).collect();
            let tuning = self.regex_memory.tuning();
            match Some(together)
                .filter(|_| !self.regex_memory.is_past_limit())
                .and_then(|all| Regex::any_of(&all, tuning))
            {
                Some(regex) => {
                    self.charge_regex(&regex, chunk[0].1)?;
                    regexes.push(regex);
                }
                // Compiling each by itself finds the one at fault, if it is not only their number.
                None => apart.extend(chunk),
            }
        }
        for (source, span) in apart {
            regexes.push(self.regex(source, *span)?);
        }
        Some(regexes)
    }

    fn charge_regex(&mut self, regex: &Regex, span: Span) -> Option<()> {
        self.regex_memory.used += regex.compiled.memory_usage();
        if self.regex_memory.is_past_limit() {
            let help = "use smaller counts in `{…}`, or run the rules in several sets";
            let limit = self.regex_memory.limit >> 20;
            self.error(span, format!("the regular expressions together pass the limit of {limit} MiB"), help);
            return None;
        }
        Some(())
    }

    fn regex_error(&mut self, error: &RegexError, source: &str, span: Span) {
        // The error can point inside the quotes only if the source is written there with no escapes.
        let written = self.sources.snippet(span);
        let is_verbatim = written.get(1..written.len().saturating_sub(1)) == Some(source);
        let inside = |offset: usize| span.start + 1 + offset as u32;
        let at = if is_verbatim {
            Span { start: inside(error.place.start), end: inside(error.place.end), ..span }
        } else {
            span
        };
        let help = match error.kind {
            RegexErrorKind::TooLarge => "use smaller counts in `{…}`, or split it into several joined by `or`",
            RegexErrorKind::NeedsBacktracking => "test in two parts, as in `x matches 'a' and x not matches 'b'`",
            RegexErrorKind::Invalid if source.starts_with('*') => "for a wildcard use `like`; here, any text is `.*`",
            RegexErrorKind::Invalid => {
                r"put `\` before a character that should stand for itself; a named group is `(?<name>…)`"
            }
        };
        self.error(at, error.to_string(), help);
    }
}
