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
use crate::codec::simd::positions;
use crate::compile::settings::Format;

const MARK: &str = "CEF:";
/// Those after the version of the format.
const HEADER: [&str; 6] = ["device_vendor", "device_product", "device_version", "signature_id", "name", "severity"];
const DEVICE_VERSION: usize = 2;

pub struct CefFormat;

impl InputFormat for CefFormat {
    fn extensions(&self) -> &'static [&'static str] {
        &["cef"]
    }

    fn recognises(&self, line: &str) -> bool {
        Cef::each_pair(line, |_, _| {})
    }

    fn line_layout(&self, plan: &DecodePlan) -> Option<Arc<dyn Layout>> {
        Some(Arc::new(Log { is_framed_as_syslog: true, ..Log::new(Format::Cef, plan, decode) }))
    }

    fn add_datagram(&self, datagram: &[u8], lines: &mut Vec<u8>) {
        for record in datagram.split(|byte| *byte == b'\n') {
            syslog::SyslogFormat.add_datagram(record, lines);
        }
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
        // The first of these that it has is its time.
        let mut times = [RawField::Missing; 3];
        let is_cef = Cef::each_pair(
            &text[start..],
            #[inline(always)]
            |key, value| {
                match key {
                    "rt" => times[0] = value,
                    "end" => times[1] = value,
                    "start" => times[2] = value,
                    _ => {}
                }
                visit(key, value);
            },
        );
        if !is_cef {
            return false;
        }
        let mut time = times.into_iter().find(|time| !time.is_missing());
        if start > 0
            && let Some(header) = syslog::parse(&text[..start])
        {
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
        let Some(Header { fields, has_escapes, extension }) = Header::of(text) else { return false };
        for (position, field) in fields.into_iter().enumerate() {
            let field = match field_of(field.trim_ascii(), has_escapes && field.contains('\\')) {
                // Version 1.10 is not 1.1.
                RawField::Group(version) if position == DEVICE_VERSION => RawField::Text(version),
                other => other,
            };
            visit(HEADER[position], field);
        }
        each_in_extension(extension.trim_ascii(), visit);
        true
    }
}

struct Header<'t> {
    fields: [&'t str; HEADER.len()],
    has_escapes: bool,
    /// All that follows it.
    extension: &'t str,
}

impl Header<'_> {
    #[inline(always)]
    fn of(text: &str) -> Option<Header<'_>> {
        text.strip_prefix(MARK)?;
        let mut header = Header { fields: [""; HEADER.len()], has_escapes: false, extension: "" };
        let mut bars = 0;
        let mut start = 0;
        let mut escaped = 0;
        for at in positions(text.as_bytes(), [b'|', b'\\']) {
            if at == escaped {
                continue;
            } else if text.as_bytes()[at] == b'\\' {
                header.has_escapes = true;
                escaped = at + 1;
                continue;
            }
            if bars > 0 {
                header.fields[bars - 1] = &text[start..at];
            }
            start = at + 1;
            bars += 1;
            if bars > HEADER.len() {
                return Some(Header { extension: &text[start..], ..header });
            }
        }
        // With no extension, some writers leave out the last bar.
        header.fields[HEADER.len() - 1] = &text[start..];
        (bars == HEADER.len() && start < text.len()).then_some(header)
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
    for at in positions(bytes, [b'=', b'\\']) {
        if bytes[at] == b'\\' {
            has_escapes = true;
            continue;
        }
        // An escaped `=` follows a backslash, and so has no key.
        let key_start = at - bytes[..at].iter().rev().take_while(is_in_key).count();
        if key_start < at && (key_start == 0 || bytes[key_start - 1] == b' ') {
            if let Some((key, start)) = open {
                visit(key, field_of(text[start..key_start].trim_ascii_end(), has_escapes));
            }
            open = Some((&text[key_start..at], at + 1));
            has_escapes = false;
        }
    }
    if let Some((key, start)) = open {
        visit(key, field_of(&text[start..], has_escapes));
    }
}

#[inline(always)]
fn field_of(text: &str, has_escapes: bool) -> RawField<'_> {
    match text {
        "" => RawField::Missing,
        _ if has_escapes => RawField::Backslashed(text, Escapes::Cef),
        _ => RawField::Group(text),
    }
}
