//! The layout of the formats whose records are lines of text, or several lines if the settings have `starts`.

use std::ops::Range;

use super::syslog::FrameSplitter;
use crate::codec::batch::LayoutId;
use crate::codec::format::{Caches, Layout, LineSplitter, Splitter};
use crate::codec::multiline::MultilineSplitter;
use crate::codec::plan::DecodePlan;
use crate::codec::row_builder::RowBuilder;
use crate::compile::settings::Format;

/// As [`Layout::decode`].
type Decode = fn(&str, &[Range<usize>], &mut Caches, &mut RowBuilder<'_>);

pub struct Log {
    pub format: Format,
    pub multiline: Option<MultilineSplitter>,
    /// A record may also follow its length, or end in a zero.
    pub is_framed_as_syslog: bool,
    /// See [`Layout::back_reference`].
    pub back_reference: Option<&'static str>,
    pub decode: Decode,
}

impl Log {
    pub fn new(format: Format, plan: &DecodePlan, decode: Decode) -> Log {
        Log { format, multiline: MultilineSplitter::of(plan), is_framed_as_syslog: false, back_reference: None, decode }
    }
}

impl Layout for Log {
    fn id(&self) -> LayoutId {
        LayoutId::of(self.format)
    }

    fn is_log(&self) -> bool {
        true
    }

    fn back_reference(&self) -> Option<&'static str> {
        self.back_reference
    }

    fn splitter(&self) -> Box<dyn Splitter> {
        match &self.multiline {
            Some(multiline) => Box::new(multiline.clone()),
            None if self.is_framed_as_syslog => Box::new(FrameSplitter::default()),
            None => Box::new(LineSplitter),
        }
    }

    fn decode(&self, text: &str, spans: &[Range<usize>], caches: &mut Caches, out: &mut RowBuilder<'_>) {
        (self.decode)(text, spans, caches, out);
    }
}
