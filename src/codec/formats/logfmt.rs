//! logfmt: `key=value` pairs between spaces. A value with a space is in quotes, and a key alone is `true`.

use std::ops::Range;
use std::sync::Arc;

use super::log::Log;
use crate::codec::escapes::Escapes;
use crate::codec::format::{Caches, InputFormat, Layout};
use crate::codec::pairs::{PairSyntax, add_record};
use crate::codec::plan::DecodePlan;
use crate::codec::raw_field::RawField;
use crate::codec::row_builder::RowBuilder;
use crate::codec::simd::{byte_at, find};
use crate::compile::settings::Format;
use crate::help::{Setting, help};

pub struct LogfmtFormat;

impl InputFormat for LogfmtFormat {
    fn extensions(&self) -> &'static [&'static str] {
        &["logfmt"]
    }

    fn recognises(&self, line: &str) -> bool {
        starts_with_pair(line) && line.split(' ').skip(1).any(starts_with_pair)
    }

    fn line_layout(&self, plan: &DecodePlan) -> Option<Arc<dyn Layout>> {
        Some(Arc::new(Log::new(Format::Logfmt, plan, decode)))
    }
}

fn decode(text: &str, spans: &[Range<usize>], _: &mut Caches, out: &mut RowBuilder<'_>) {
    let mut found = out.empty_fields();
    out.each_log_record(text, spans, |record, out| {
        if !add_record::<Logfmt>(record, &mut found, out) {
            out.reject(record, "it has no `key=value`, so it is not logfmt", help!("check ", Setting::Format));
        }
    });
}

pub fn starts_with_pair(text: &str) -> bool {
    let is_in_key = |letter: char| letter.is_alphanumeric() || "_.-@/".contains(letter);
    !text.starts_with('=') && text.trim_start_matches(is_in_key).starts_with('=')
}

pub struct Logfmt;

impl PairSyntax for Logfmt {
    #[inline(always)]
    fn each_pair<'t>(text: &'t str, mut visit: impl FnMut(&'t str, RawField<'t>)) -> bool {
        let bytes = text.as_bytes();
        if memchr::memchr(b'=', bytes).is_none() {
            return false;
        }
        let mut at = 0;
        while at < bytes.len() {
            let key_end = find(bytes, at, |block| block.any_of([b'=', b' ', b'\t', b'\n']));
            let (value, end) = match (byte_at(bytes, key_end), byte_at(bytes, key_end + 1)) {
                (b'=', b'"') => quoted_value(text, key_end + 2),
                (b'=', _) => {
                    let end = find(bytes, key_end + 1, |block| block.any_of([b' ', b'\t', b'\n']));
                    let value = &text[key_end + 1..end];
                    (if value.is_empty() { RawField::Missing } else { RawField::Group(value) }, end + 1)
                }
                _ => (RawField::Bool(true), key_end + 1),
            };
            if key_end > at {
                visit(&text[at..key_end], value);
            }
            at = end;
        }
        true
    }
}

/// The value that starts just after a quote, and where the next key may start. If it is not closed, it is the rest of
/// the record, as when a logger cuts a long line short.
#[inline(always)]
fn quoted_value(text: &str, start: usize) -> (RawField<'_>, usize) {
    let bytes = text.as_bytes();
    let mut has_escapes = false;
    let mut end = start;
    loop {
        end = find(bytes, end, |block| block.any_of([b'"', b'\\', b'\n']));
        match bytes.get(end) {
            None | Some(b'"') => break,
            Some(b'\\') => {
                has_escapes = true;
                end += 2;
            }
            Some(_) => end += 1,
        }
    }
    let value = &text[start..end.min(text.len())];
    let next = end + if byte_at(bytes, end + 1) == b' ' { 2 } else { 1 };
    (if has_escapes { RawField::Backslashed(value, Escapes::Logfmt) } else { RawField::Text(value) }, next)
}
