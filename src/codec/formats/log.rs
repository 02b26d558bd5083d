//! The layout of the formats whose records are lines of text, or several lines if the settings have `starts`.

use std::ops::Range;
use std::sync::Arc;

use crate::codec::batch::LayoutId;
use crate::codec::format::{Caches, Layout, LineSplitter, Splitter};
use crate::codec::multiline::MultilineSplitter;
use crate::codec::plan::DecodePlan;
use crate::codec::row_builder::RowBuilder;
use crate::compile::settings::Format;

/// As [`Layout::decode`].
type Decode = fn(&str, &[Range<usize>], &mut Caches, &mut RowBuilder<'_>);

pub struct Log {
    format: Format,
    multiline: Option<MultilineSplitter>,
    decode: Decode,
}

impl Log {
    pub fn layout(format: Format, plan: &DecodePlan, decode: Decode) -> Option<Arc<dyn Layout>> {
        Some(Arc::new(Log { format, multiline: MultilineSplitter::of(plan), decode }))
    }
}

impl Layout for Log {
    fn id(&self) -> LayoutId {
        LayoutId::of(self.format)
    }

    fn is_log(&self) -> bool {
        true
    }

    fn splitter(&self) -> Box<dyn Splitter> {
        match &self.multiline {
            Some(multiline) => Box::new(multiline.clone()),
            None => Box::new(LineSplitter),
        }
    }

    fn decode(&self, text: &str, spans: &[Range<usize>], caches: &mut Caches, out: &mut RowBuilder<'_>) {
        (self.decode)(text, spans, caches, out);
    }
}
