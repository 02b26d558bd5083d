//! Syslog: RFC 3164, RFC 5424, and what daemons and network equipment really write.

mod decode;
mod header;
mod parse;
mod split;
mod structured_data;

use std::ops::Range;
use std::sync::Arc;

use decode::{REPEATED, SyslogDecoder};
pub use header::{FACILITIES, SEVERITIES};
pub use parse::parse;
pub use split::FrameSplitter;
use split::count_at_start;

use super::log::Log;
use crate::codec::format::{Caches, InputFormat, Layout, add_as_one_line};
use crate::codec::plan::DecodePlan;
use crate::codec::row_builder::RowBuilder;
use crate::compile::settings::Format;

pub struct SyslogFormat;

impl InputFormat for SyslogFormat {
    fn extensions(&self) -> &'static [&'static str] {
        &["syslog"]
    }

    fn recognises(&self, line: &str) -> bool {
        parse(line).is_some_and(|message| {
            message.priority.is_some() || !message.app.is_empty() || message.text.starts_with("CEF:")
        })
    }

    fn line_layout(&self, plan: &DecodePlan) -> Option<Arc<dyn Layout>> {
        Some(Arc::new(Log {
            is_framed_as_syslog: true,
            back_reference: Some(REPEATED),
            ..Log::new(Format::Syslog, plan, decode)
        }))
    }

    /// RFC 5426 has one message in a datagram, so a line feed is part of what was logged.
    fn add_datagram(&self, datagram: &[u8], lines: &mut Vec<u8>) {
        let message = &datagram[count_at_start(datagram).map_or(0, |count| count.length)..];
        let start = lines.len();
        add_as_one_line(message, lines);
        // So is a zero, which would otherwise end it.
        for byte in lines[start..].iter_mut().filter(|byte| **byte == 0) {
            *byte = b' ';
        }
    }
}

fn decode(text: &str, spans: &[Range<usize>], caches: &mut Caches, out: &mut RowBuilder<'_>) {
    let decoder = caches.get_or_insert_with(|| {
        let decoder = SyslogDecoder::new(out.plan);
        out.note_field_names(decoder.names());
        decoder
    });
    // RFC 3164 has its stamps in local time.
    out.has_local_stamps = out.plan.local_zone.is_some();
    decoder.decode(text, spans, out);
}
