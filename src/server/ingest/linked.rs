//! Makes publications of the events that a linked broker sends.

use std::sync::Arc;

use super::Ingest;
use super::decoder_pool::DecoderPool;
use crate::broker::{Globs, Outcome, Publication, Seq};
use crate::codec::{Batch, FromLink, JsonEvent, LinkDecoder};
use crate::pipeline::admission;

pub struct LinkIntake {
    ingest: Arc<Ingest>,
    /// For reports.
    name: Arc<str>,
    permitted: Globs,
    decoders: Arc<DecoderPool>,
    decoder: LinkDecoder,
    #[expect(clippy::vec_box, reason = "the boxes themselves are used again")]
    batches: Vec<Box<Batch>>,
}

impl LinkIntake {
    pub fn new(ingest: &Arc<Ingest>, name: Arc<str>, permitted: Globs) -> LinkIntake {
        let decoders = ingest.decoders();
        let decoder = LinkDecoder::new(Arc::clone(&decoders.plan));
        LinkIntake { ingest: Arc::clone(ingest), name, permitted, decoders, decoder, batches: Vec::new() }
    }

    /// Each event comes with its number at its origin.
    pub fn add<'e>(&mut self, link: FromLink, events: impl Iterator<Item = (Seq, JsonEvent<'e>)>) {
        if self.batches.is_empty() && !Arc::ptr_eq(&self.decoder.plan, &self.ingest.shared.plan.get()) {
            self.decoders = self.ingest.decoders();
            self.decoder = LinkDecoder::new(Arc::clone(&self.decoders.plan));
        }
        let mut batch = self.ingest.shared.spare_batches.take();
        self.decoder.begin(&mut batch, link);
        let permits_all = self.permitted.is_all();
        for (number, record) in events {
            self.decoder.add(&mut batch, &record, number, |name| permits_all || self.permitted.permit(name));
        }
        self.decoder.finish(&mut batch);
        self.decoders.observe(&mut batch);
        self.batches.push(batch);
    }

    /// `None` if nothing has been added since the last.
    pub fn take_publication(&mut self) -> Option<Publication> {
        let mut batches = Some(std::mem::take(&mut self.batches)).filter(|batches| !batches.is_empty())?;
        let mut listable = Outcome::MAX_LISTED;
        let unlisted = batches.iter_mut().map(|batch| admission::limit_rejections(batch, &mut listable)).sum();
        let (input, plan) = (Arc::clone(&self.name), Arc::clone(&self.decoder.plan));
        Some(Publication { input, plan, batches, unlisted, key: None, cloudevents_of: None })
    }
}
