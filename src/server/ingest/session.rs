//! Decodes the bytes of one request or connection, checks its records, and submits them to the broker.

use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

use super::decoder_pool::DecoderPool;
use super::{Ingest, Publisher, limits};
use crate::broker::{IdempotencyKey, KeyReused, Outcome, Publication};
use crate::clock::wall_clock;
use crate::codec::{Batch, Chunk, DecodePlan, FormatHint, HEARTBEAT, Unreadable};
use crate::compile::settings::Format;
use crate::pipeline::StreamDecoder;
use crate::pipeline::admission::{self, Refusal};
use crate::server::state::Pending;
use crate::syntax::quote;

pub const MAX_CHUNK: usize = 256 << 10;
const MIN_CHUNK: usize = 4 << 10;
/// Rules that read more fields than this get smaller chunks, since each record has a cell for every field.
const FIELDS_AT_MAX_CHUNK: usize = 16;
/// The bytes that a rejected record counts as, once there are too many to list.
const UNLISTED_REJECTION_BYTES: usize = 64;

pub type Submitted = Pending<Result<Arc<Outcome>, KeyReused>>;

pub struct Session {
    ingest: Arc<Ingest>,
    pub publisher: Publisher,
    decoders: Arc<DecoderPool>,
    stream: StreamDecoder,
    unsubmitted: Unsubmitted,
}

/// All that has been decoded since the last submission.
struct Unsubmitted {
    #[expect(clippy::vec_box, reason = "the boxes themselves are used again")]
    batches: Vec<Box<Batch>>,
    /// How many more rejections can be listed, and how many have been only counted.
    listable_rejections: usize,
    unlisted_rejections: u64,
    input_bytes: usize,
    decoded_bytes: usize,
}

impl Default for Unsubmitted {
    fn default() -> Unsubmitted {
        Unsubmitted {
            batches: Vec::new(),
            listable_rejections: Outcome::MAX_LISTED,
            unlisted_rejections: 0,
            input_bytes: 0,
            decoded_bytes: 0,
        }
    }
}

impl Session {
    pub fn new(ingest: &Arc<Ingest>, publisher: Publisher) -> Session {
        let decoders = ingest.decoders();
        let hint = publisher.format.map_or(FormatHint::Publisher, FormatHint::Stated);
        let mut stream = StreamDecoder::named(&decoders.plan, 0, &publisher.name_for_block(), hint);
        if let Some(encoding) = publisher.encoding {
            stream.set_encoding(encoding);
        }
        Session { ingest: Arc::clone(ingest), publisher, decoders, stream, unsubmitted: Unsubmitted::default() }
    }

    /// For chunks of datagrams in this format.
    pub fn of_datagrams(ingest: &Arc<Ingest>, publisher: Publisher, format: Format) -> Session {
        let mut session = Session::new(ingest, publisher);
        let plan = &session.decoders.plan;
        session.stream = StreamDecoder::of_datagrams(plan, 0, &session.publisher.name_for_block(), format);
        session
    }

    /// The most bytes to decode at once.
    pub fn chunk_size(&self) -> usize {
        let fields = self.decoders.plan.program.schema.paths().len();
        (MAX_CHUNK * FIELDS_AT_MAX_CHUNK / fields.max(FIELDS_AT_MAX_CHUNK)).max(MIN_CHUNK)
    }

    /// A connection calls this before it decodes more.
    pub fn follow_rule_changes(&mut self) {
        let current = self.ingest.decoders();
        if !Arc::ptr_eq(&current, &self.decoders) {
            self.stream.change_plan(&current.plan);
            self.decoders = current;
        }
    }

    /// It goes by the bytes decoded so far, so that a request which decodes to far too much is refused early.
    pub fn is_request_too_large(&self) -> bool {
        self.publisher.request_size.is_some() && self.unsubmitted.decoded_bytes > self.max_decoded()
    }

    fn max_decoded(&self) -> usize {
        limits::max_decoded(self.unsubmitted.input_bytes, self.publisher.request_size)
    }

    /// Decodes the records that `chunk` completes. If there were any, it returns the size of their batch in bytes.
    pub fn decode(&mut self, chunk: &mut Chunk, ends_record: bool) -> Result<Option<usize>, Unreadable> {
        self.unsubmitted.input_bytes += chunk.bytes().len();
        let room = self.max_decoded().saturating_sub(self.unsubmitted.decoded_bytes);
        chunk.max_text = Some(room);
        chunk.input_name = Some(self.publisher.input_name());
        chunk.sender = self.publisher.address.or(chunk.sender);
        let mut batch = self.ingest.shared.spare_batches.take();
        let decode = |decoder: &mut _| self.stream.decode(chunk, ends_record, decoder, &mut batch, wall_clock());
        let has_records = self.decoders.with_decoder(decode)?;
        if !has_records {
            self.ingest.shared.spare_batches.put_back(batch);
            return Ok(None);
        }
        self.admit(&mut batch, room);
        let size = batch.size();
        self.unsubmitted.batches.push(batch);
        Ok(Some(size))
    }

    /// For a batch that was decoded elsewhere, for `plan`. Says whether that is still the running one, and so it is taken.
    pub fn add_batch(&mut self, mut batch: Box<Batch>, plan: &Arc<DecodePlan>) -> bool {
        if !Arc::ptr_eq(plan, &self.decoders.plan) {
            return false;
        }
        // To the broker, all publishers are one input.
        (batch.input, batch.tie_break) = (0, 0);
        self.admit(&mut batch, self.max_decoded());
        self.unsubmitted.batches.push(batch);
        true
    }

    /// Rejects the records that this publisher may not send, and counts what is left. That may take `room` bytes.
    fn admit(&mut self, batch: &mut Batch, room: usize) {
        let plan = &self.decoders.plan;
        admission::drop_first_lines(batch, self.publisher.lines_to_skip);
        admission::write_arrival_times(batch, plan);
        // This comes first, so that a refusal does not show which hidden types are rules.
        refuse_forbidden_types(batch, plan, &self.publisher);
        admission::refuse_rule_names(batch, plan);
        if self.publisher.request_size.is_none() {
            admission::refuse_repeats_beyond(batch, plan, room);
        }
        self.decoders.observe(batch);
        self.publisher.input.note_batch(batch, wall_clock());
        let unlisted = admission::limit_rejections(batch, &mut self.unsubmitted.listable_rejections);
        self.unsubmitted.unlisted_rejections += unlisted;
        self.unsubmitted.decoded_bytes += admission::size_with_repeats(batch, plan);
        self.unsubmitted.decoded_bytes += UNLISTED_REJECTION_BYTES * unlisted as usize;
    }

    /// What its batches are decoded for.
    pub fn plan(&self) -> &Arc<DecodePlan> {
        &self.decoders.plan
    }

    pub fn stream(&self) -> &StreamDecoder {
        &self.stream
    }

    pub fn has_unsubmitted_batches(&self) -> bool {
        !self.unsubmitted.batches.is_empty()
    }

    /// Hands the broker all that has been decoded. `memory` is held until it has that, even if the client has gone.
    pub fn submit(&mut self, key: Option<IdempotencyKey>, memory: Option<OwnedSemaphorePermit>) -> Submitted {
        let publication = self.take_publication(key);
        self.ingest.shared.jobs.submit(move |transaction| {
            let outcome = transaction.publish(publication);
            drop(memory);
            outcome
        })
    }

    pub fn take_publication(&mut self, key: Option<IdempotencyKey>) -> Publication {
        let unsubmitted = std::mem::take(&mut self.unsubmitted);
        Publication {
            input: Arc::clone(&self.publisher.name),
            plan: Arc::clone(&self.decoders.plan),
            batches: unsubmitted.batches,
            unlisted: unsubmitted.unlisted_rejections,
            key,
            cloudevents_of: self.publisher.token.clone().filter(|_| self.publisher.sends_cloudevents),
        }
    }
}

/// Each cause must start with `the token may not publish`, by which the data folder recognises a stored refusal.
fn refuse_forbidden_types(batch: &mut Batch, plan: &DecodePlan, publisher: &Publisher) {
    if publisher.permitted.is_all() {
        return;
    }
    let own_source = publisher.token.as_deref().and_then(|token| plan.sources.get(token));
    admission::refuse_forbidden_types(batch, plan, |row, name| {
        if publisher.permitted.permit(name) {
            return None;
        }
        if name == HEARTBEAT {
            // The clock follows the slowest source, so a source's own heartbeat cannot take it past another's events.
            if own_source == Some(&row.source) {
                return None;
            }
            return Some(Refusal {
                cause: "the token may not publish a heartbeat that speaks for others".into(),
                help: "give the token's name as its source and in --wait-for, or add sys.Heartbeat to the token's types",
            });
        }
        // A declaration may have given it the type, and the token is not to learn the declarations' names.
        let may_name_type = plan.program.declarations.is_empty();
        let kind = if may_name_type { format!("the type {}", quote(name)) } else { "this record's type".into() };
        Some(Refusal { cause: format!("the token may not publish {kind}"), help: "ask for a token that may" })
    });
}
