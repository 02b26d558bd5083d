//! Lines of any log, taken apart by the `line` regular expression.

use std::ops::Range;
use std::sync::Arc;

use regex_automata::PatternID;

use crate::codec::batch::LayoutId;
use crate::codec::capturer::Capturer;
use crate::codec::columns::Columns;
use crate::codec::format::{Caches, FoundLayout, InputFormat, InputStart, Layout};
use crate::codec::plan::DecodePlan;
use crate::codec::problem::Unreadable;
use crate::codec::raw_field::RawField;
use crate::codec::row_builder::{RowBuilder, split_lines};
use crate::compile::settings::Format;

pub struct LinesFormat;

impl InputFormat for LinesFormat {
    fn find_layout(&self, _: &InputStart<'_>) -> Result<Option<FoundLayout>, Unreadable> {
        Ok(self.line_layout().map(FoundLayout::from))
    }

    fn line_layout(&self) -> Option<Arc<dyn Layout>> {
        Some(Arc::new(Lines))
    }
}

struct Lines;

impl Layout for Lines {
    fn id(&self) -> LayoutId {
        LayoutId::of(Format::Lines)
    }

    fn decode(&self, text: &str, _: &[Range<usize>], caches: &mut Caches, out: &mut RowBuilder<'_>) {
        let decoder = caches.get_or_insert_with(|| {
            let decoder = LineDecoder::new(out.plan);
            out.note_field_names(&decoder.columns.names);
            decoder
        });
        let mut found = out.empty_fields();
        out.each_record(split_lines(text), |record, out| decoder.decode(record, &mut found, out));
    }
}

struct LineDecoder {
    /// With no regular expression, a line is one field, `message`.
    capturer: Option<Capturer>,
    columns: Columns,
}

impl LineDecoder {
    fn new(plan: &DecodePlan) -> LineDecoder {
        let regex = plan.program.input.line.as_ref();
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
            out.reject(record, "it does not match the `line` regular expression", "widen the expression");
        }
    }
}
