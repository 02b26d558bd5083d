//! Syslog: RFC 3164, RFC 5424, and the files that rsyslog writes.

mod decode;
mod parse;
mod split;

use std::ops::Range;
use std::sync::Arc;

use decode::SyslogDecoder;
use split::{CountedSplitter, count_at_start};

use crate::codec::batch::LayoutId;
use crate::codec::format::{
    Caches, FoundLayout, InputFormat, InputStart, Layout, LineSplitter, Splitter, add_as_one_line,
};
use crate::codec::plan::DecodePlan;
use crate::codec::problem::Unreadable;
use crate::codec::row_builder::{RowBuilder, slice, split_lines};
use crate::compile::settings::Format;

pub struct SyslogFormat;

impl InputFormat for SyslogFormat {
    fn extensions(&self) -> &'static [&'static str] {
        &["syslog"]
    }

    fn recognises(&self, line: &str) -> bool {
        parse::parse(line).is_some_and(|message| message.priority.is_some() || !message.app.is_empty())
    }

    fn find_layout(&self, start: &InputStart<'_>) -> Result<Option<FoundLayout>, Unreadable> {
        let is_counted = count_at_start(start.bytes.trim_ascii_start()).is_some();
        if !is_counted && start.first_line().is_none() {
            return Ok(None);
        }
        let layout: Arc<dyn Layout> = Arc::new(Syslog { is_counted });
        Ok(Some(layout.into()))
    }

    fn line_layout(&self) -> Option<Arc<dyn Layout>> {
        Some(Arc::new(Syslog { is_counted: false }))
    }

    /// A counted message may hold line feeds, so a saved one is read by its span.
    fn restore_layout(&self, _: &str, _: &DecodePlan) -> Option<Arc<dyn Layout>> {
        Some(Arc::new(Syslog { is_counted: true }))
    }

    /// RFC 5426 has one message in a datagram, so a line feed is part of what was logged.
    fn add_datagram(&self, datagram: &[u8], lines: &mut Vec<u8>) {
        let start = count_at_start(datagram).map_or(0, |count| count.length);
        add_as_one_line(&datagram[start..], lines);
    }
}

struct Syslog {
    /// Each message follows its length, and not a line end.
    is_counted: bool,
}

impl Layout for Syslog {
    fn id(&self) -> LayoutId {
        LayoutId::of(Format::Syslog)
    }

    fn splitter(&self) -> Box<dyn Splitter> {
        if self.is_counted { Box::new(CountedSplitter::default()) } else { Box::new(LineSplitter) }
    }

    fn decode(&self, text: &str, spans: &[Range<usize>], caches: &mut Caches, out: &mut RowBuilder<'_>) {
        let decoder = caches.get_or_insert_with(|| {
            let decoder = SyslogDecoder::new(out.plan);
            out.note_field_names(decoder.names());
            decoder
        });
        // RFC 3164 has its stamps in local time.
        out.has_local_stamps = out.plan.local_zone.is_some();
        let mut found = out.empty_fields();
        let decode = |record, out: &mut RowBuilder<'_>| decoder.decode(record, &mut found, out);
        if self.is_counted {
            out.each_record(spans.iter().map(|span| slice(text, span).trim_end_matches('\n')), decode);
        } else {
            out.each_record(split_lines(text), decode);
        }
    }
}
