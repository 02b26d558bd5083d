//! Decodes a saved event's record again, so that edited rules find the types and fields that only they name.

use std::sync::Arc;

use super::batch::{Batch, Row};
use super::chunk::{Chunk, Layout};
use super::declare::Classifier;
use super::finish::finish;
use super::saved::{SavedEvent, SavedLayout};
use super::table::header;
use super::{DecodePlan, Decoder};

impl Layout {
    pub(super) fn save(&self) -> SavedLayout {
        match self {
            Layout::JsonLines => SavedLayout::JsonLines,
            Layout::JsonDocuments => SavedLayout::JsonDocuments,
            Layout::Table(table) => SavedLayout::Table { separator: table.separator(), header: table.header().into() },
            Layout::Syslog => SavedLayout::Syslog,
            Layout::CountedSyslog => SavedLayout::CountedSyslog,
            Layout::Lines => SavedLayout::Lines,
        }
    }

    /// `None` if a table's header cannot be read.
    pub(super) fn restore(saved: &SavedLayout, plan: &DecodePlan) -> Option<Layout> {
        Some(match saved {
            SavedLayout::JsonLines => Layout::JsonLines,
            SavedLayout::JsonDocuments => Layout::JsonDocuments,
            SavedLayout::Table { separator, header } => {
                Layout::Table(Arc::new(header::read_again(header, *separator, plan)?))
            }
            SavedLayout::Syslog => Layout::Syslog,
            SavedLayout::CountedSyslog => Layout::CountedSyslog,
            SavedLayout::Lines => Layout::Lines,
        })
    }
}

pub struct Rereader {
    plan: Arc<DecodePlan>,
    decoder: Decoder,
    classifier: Option<Classifier>,
    chunk: Chunk,
    batch: Batch,
}

impl Rereader {
    pub fn new(plan: &Arc<DecodePlan>) -> Rereader {
        Rereader {
            plan: Arc::clone(plan),
            decoder: Decoder::new(Arc::clone(plan)),
            classifier: None,
            chunk: Chunk::default(),
            batch: Batch::default(),
        }
    }

    /// A batch of the one event, which keeps the times that it was put in order by. `None` if the record cannot be
    /// read with the settings that there are now.
    pub(super) fn read(&mut self, saved: &SavedEvent, record: &str, layout: &Layout) -> Option<&Batch> {
        self.chunk.set(record.as_bytes());
        self.chunk.layout = layout.clone();
        self.chunk.spans.clear();
        self.chunk.spans.push(0..record.len());
        self.chunk.arrival = Some(saved.time);
        self.decoder.decode_records(&self.chunk, &mut self.batch);
        let [row] = &mut self.batch.rows[..] else { return None };
        let SavedEvent { began, time, copies, .. } = *saved;
        *row = Row { began, time, copies, line: 0, source: 0, stamped: false, ..*row };
        finish(&mut self.batch, &mut self.classifier, &self.plan);
        Some(&self.batch)
    }
}
