//! ArcSight's Common Event Format: `CEF:0|vendor|product|version|id|name|severity|key=value …`.

use std::ops::Range;
use std::sync::Arc;

use super::log::Log;
use super::syslog;
use crate::codec::escapes::Escapes;
use crate::codec::format::{Caches, InputFormat, Layout};
use crate::codec::pairs::{PairSyntax, add_record};
use crate::codec::plan::DecodePlan;
use crate::codec::raw_field::RawField;
use crate::codec::row_builder::RowBuilder;
use crate::codec::simd::find;
use crate::compile::settings::Format;

const MARK: &str = "CEF:";
/// Those after the version of the format.
const HEADER: [&str; 6] = ["device_vendor", "device_product", "device_version", "signature_id", "name", "severity"];
/// The first of these that a record has is its time.
const TIME_KEYS: [&str; 3] = ["rt", "end", "start"];

pub struct CefFormat;

impl InputFormat for CefFormat {
    fn extensions(&self) -> &'static [&'static str] {
        &["cef"]
    }

    fn recognises(&self, line: &str) -> bool {
        Cef::each_pair(line, |_, _| {})
    }

    fn line_layout(&self, plan: &DecodePlan) -> Option<Arc<dyn Layout>> {
        Log::layout(Format::Cef, plan, decode)
    }
}

fn decode(text: &str, spans: &[Range<usize>], _: &mut Caches, out: &mut RowBuilder<'_>) {
    out.has_local_stamps = out.plan.local_zone.is_some();
    let mut found = out.empty_fields();
    out.each_log_record(text, spans, |record, out| {
        if !add_record::<CefLine>(record, &mut found, out) {
            out.reject(record, "it is not CEF", "a record has `CEF:0|`, and then six fields that end in `|`");
        }
    });
}

/// A whole record, which may stand behind syslog's header. It has a `time`, and that header's `host`.
struct CefLine;

impl PairSyntax for CefLine {
    #[inline(always)]
    fn each_pair<'t>(text: &'t str, mut visit: impl FnMut(&'t str, RawField<'t>)) -> bool {
        let Some(start) = (if text.starts_with(MARK) { Some(0) } else { text.find(MARK) }) else { return false };
        let mut times = [RawField::Missing; TIME_KEYS.len()];
        let is_cef = Cef::each_pair(&text[start..], |key, value| {
            if let Some(rank) = TIME_KEYS.iter().position(|known| *known == key) {
                times[rank] = value;
            }
            visit(key, value);
        });
        if !is_cef {
            return false;
        }
        let mut time = times.into_iter().find(|time| !time.is_missing());
        if let Some(header) = syslog::parse(&text[..start]) {
            if !header.host.is_empty() {
                visit("host", RawField::Text(header.host));
            }
            time = time.or(Some(header.time).filter(|stamp| !stamp.is_empty()).map(RawField::Text));
        }
        if let Some(time) = time {
            visit("time", time);
        }
        true
    }
}

/// From `CEF:` on.
pub struct Cef;

impl PairSyntax for Cef {
    #[inline(always)]
    fn each_pair<'t>(text: &'t str, mut visit: impl FnMut(&'t str, RawField<'t>)) -> bool {
        let Some((_, mut rest)) = text.strip_prefix(MARK).and_then(header_field) else { return false };
        let mut header = [""; HEADER.len()];
        for (position, field) in header.iter_mut().enumerate() {
            // With no extension, some writers leave out the last bar.
            let unended = (position + 1 == HEADER.len() && !rest.is_empty()).then_some((rest, ""));
            let Some(parts) = header_field(rest).or(unended) else { return false };
            (*field, rest) = parts;
        }
        for (name, text) in HEADER.into_iter().zip(header) {
            let field = value(text.trim_ascii());
            // Version 1.10 is not 1.1.
            visit(
                name,
                if name == "device_version" && field == RawField::Group(text) { RawField::Text(text) } else { field },
            );
        }
        each_in_extension(rest.trim_ascii(), visit);
        true
    }
}

/// The text up to the next bar that is not escaped, and what follows that.
#[inline(always)]
fn header_field(text: &str) -> Option<(&str, &str)> {
    let mut at = 0;
    loop {
        at = find(text.as_bytes(), at, |block| block.any_of([b'|', b'\\', b'\n']));
        match text.as_bytes().get(at)? {
            b'|' => return Some((&text[..at], &text[at + 1..])),
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}

/// A value may have spaces, so it ends only at the next key. That is a word between a space and an `=`.
#[inline(always)]
fn each_in_extension<'t>(text: &'t str, mut visit: impl FnMut(&'t str, RawField<'t>)) {
    let bytes = text.as_bytes();
    let is_in_key = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-' | b'[' | b']');
    // Its key, and where its value starts.
    let mut open: Option<(&str, usize)> = None;
    let mut has_escapes = false;
    let mut at = 0;
    while at < bytes.len() {
        at = find(bytes, at, |block| block.any_of([b'=', b'\\', b'\n']));
        match bytes.get(at) {
            Some(b'\\') => {
                has_escapes = true;
                at += 1;
            }
            Some(b'=') => {
                let key_start = at - bytes[..at].iter().rev().take_while(is_in_key).count();
                if key_start < at && (key_start == 0 || bytes[key_start - 1] == b' ') {
                    if let Some((key, start)) = open {
                        visit(key, field_of(text[start..key_start].trim_ascii_end(), has_escapes));
                    }
                    open = Some((&text[key_start..at], at + 1));
                    has_escapes = false;
                }
            }
            _ => {}
        }
        at += 1;
    }
    if let Some((key, start)) = open {
        visit(key, field_of(&text[start..], has_escapes));
    }
}

#[inline(always)]
fn value(text: &str) -> RawField<'_> {
    field_of(text, text.as_bytes().contains(&b'\\'))
}

#[inline(always)]
fn field_of(text: &str, has_escapes: bool) -> RawField<'_> {
    match text {
        "" => RawField::Missing,
        _ if has_escapes => RawField::Backslashed(text, Escapes::Cef),
        _ => RawField::Group(text),
    }
}
