//! Lines of any log, taken apart by the `line` regular expression.

use std::ops::Range;
use std::sync::Arc;

use regex_automata::PatternID;

use super::log::Log;
use crate::codec::capturer::Capturer;
use crate::codec::columns::Columns;
use crate::codec::format::{Caches, InputFormat, Layout};
use crate::codec::plan::DecodePlan;
use crate::codec::raw_field::RawField;
use crate::codec::row_builder::RowBuilder;
use crate::compile::settings::Format;
use crate::help::{Help, Setting, help};

pub struct LinesFormat;

impl InputFormat for LinesFormat {
    fn line_layout(&self, plan: &DecodePlan) -> Option<Arc<dyn Layout>> {
        Some(Arc::new(Log::new(Format::Lines, plan, decode)))
    }
}

fn decode(text: &str, spans: &[Range<usize>], caches: &mut Caches, out: &mut RowBuilder<'_>) {
    let decoder = caches.get_or_insert_with(|| {
        let decoder = LineDecoder::new(out.plan);
        out.note_field_names(&decoder.columns.names);
        decoder
    });
    let mut found = out.empty_fields();
    out.each_log_record(text, spans, |record, out| decoder.decode(record, &mut found, out));
}

struct LineDecoder {
    /// With no regular expression, a line is one field, `message`.
    capturer: Option<Capturer>,
    columns: Columns,
}

impl LineDecoder {
    fn new(plan: &DecodePlan) -> LineDecoder {
        let regex = plan.settings.line.as_ref();
        let names = regex.map_or(vec!["message".into()], |regex| {
            let names = regex.compiled.group_info().pattern_names(PatternID::ZERO);
            names.map(|name| name.unwrap_or_default().into()).collect()
        });
        LineDecoder { capturer: regex.map(Capturer::new), columns: Columns::new(names, false, plan) }
    }

    fn decode<'t>(&mut self, record: &'t str, found: &mut [RawField<'t>], out: &mut RowBuilder<'_>) {
        let Some(capturer) = &mut self.capturer else {
            out.add_columns(&self.columns, &|_| RawField::Text(record), found, record);
            return;
        };
        // Spaces at the end are no part of a field, unless the expression needs them.
        let line = record.trim_start_matches('\u{feff}');
        let trimmed = line.trim_ascii_end();
        if capturer.search(trimmed) || (trimmed.len() < line.len() && capturer.search(line)) {
            out.add_columns(&self.columns, &|number| capturer.group(number, line), found, record);
        } else {
            out.reject(record, "it does not match the `line` regular expression", help_for(record, out.plan));
        }
    }
}

fn help_for(record: &str, plan: &DecodePlan) -> Help {
    if record.contains('\n') {
        "it has several lines: start the expression with `(?s)`, so that `.` matches a line end".into()
    } else if plan.settings.starts.is_none() && record.starts_with([' ', '\t']) {
        help!("if it continues the record before it, say how a record begins with ", Setting::Starts)
    } else {
        help!("widen the expression of ", Setting::Line)
    }
}
