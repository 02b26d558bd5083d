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
use split::{FrameSplitter, count_at_start};

use crate::codec::batch::LayoutId;
use crate::codec::format::{Caches, InputFormat, Layout, Splitter, add_as_one_line};
use crate::codec::multiline::MultilineSplitter;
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
        Some(Arc::new(Syslog { multiline: MultilineSplitter::of(plan) }))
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

struct Syslog {
    multiline: Option<MultilineSplitter>,
}

impl Layout for Syslog {
    fn id(&self) -> LayoutId {
        LayoutId::of(Format::Syslog)
    }

    fn is_log(&self) -> bool {
        true
    }

    fn back_reference(&self) -> Option<&'static str> {
        Some(REPEATED)
    }

    fn splitter(&self) -> Box<dyn Splitter> {
        match &self.multiline {
            Some(multiline) => Box::new(multiline.clone()),
            None => Box::new(FrameSplitter::default()),
        }
    }

    fn decode(&self, text: &str, spans: &[Range<usize>], caches: &mut Caches, out: &mut RowBuilder<'_>) {
        let decoder = caches.get_or_insert_with(|| {
            let decoder = SyslogDecoder::new(out.plan);
            out.note_field_names(decoder.names());
            decoder
        });
        // RFC 3164 has its stamps in local time.
        out.has_local_stamps = out.plan.local_zone.is_some();
        decoder.decode(text, spans, out);
    }
}
