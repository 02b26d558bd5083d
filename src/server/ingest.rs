//! Bytes from publishers to batches for the broker. Decoding happens here, away from the broker's thread.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::error::{Error, ErrorKind, Result};
use super::state::{Pending, Shared};
use super::tasks::{lock, run_blocking};
use crate::broker::{Globs, Key, KeyReused, Outcome, Publication};
use crate::clock::wall_clock;
use crate::codec::{Batch, Chunk, Datagrams, DecodePlan, Decoder, FormatHint, HEARTBEAT, Unreadable};
use crate::compile::settings::Format;
use crate::help::format_size;
use crate::pipeline::admission::{self, Refusal};
use crate::pipeline::{NumberCheck, StreamDecoder};
use crate::syntax::quote;

/// The most that is decoded in one piece.
const CHUNK: usize = 256 << 10;
/// How many large requests are decoded at once.
const DECODES_AT_ONCE: usize = 4;
/// What a record that is rejected counts as, once there are too many to list.
const UNLISTED_BYTES: usize = 64;

/// Any publisher's bytes may decode to this much, in memory or in the log.
const ALWAYS_DECODED: usize = 64 << 20;
/// And to so much more for each byte, since a table's rows gain their columns' names.
const DECODED_A_BYTE: usize = 16;
/// But to no more than this for each byte that was sent, however well those were compressed.
const DECODED_A_BYTE_SENT: usize = 500;

fn most_decoded(bytes: usize) -> usize {
    ALWAYS_DECODED + DECODED_A_BYTE * bytes
}

/// Takes publishers' bytes in, within the limits on the memory and the threads for decoding.
pub struct Ingest {
    pub shared: Arc<Shared>,
    /// For the rules that were running when these were last asked for.
    decoders: Mutex<Arc<Decoders>>,
    /// A permit for each KiB that requests have decoded to.
    decoded_memory: Arc<Semaphore>,
    decoding_threads: Arc<Semaphore>,
}

impl Ingest {
    pub fn new(shared: Arc<Shared>) -> Ingest {
        Ingest {
            decoders: Mutex::new(Decoders::new(shared.plan.get())),
            decoded_memory: Arc::new(Semaphore::new(most_decoded(shared.config.limits.body_for_budgets()) / 1024)),
            decoding_threads: Arc::new(Semaphore::new(DECODES_AT_ONCE)),
            shared,
        }
    }

    /// Takes all the records of `body` that can be read, in one transaction, and answers once they are stored.
    /// A second call with the same `key` stores nothing, and gets the same answer.
    pub async fn publish(
        self: &Arc<Self>,
        publisher: Publisher,
        body: Bytes,
        key: Option<String>,
    ) -> Result<Arc<Outcome>> {
        self.shared.health.check_available()?;
        let mut inlet = Inlet::new(self, publisher);
        let is_small = body.len() <= CHUNK;
        let thread = if is_small { None } else { Arc::clone(&self.decoding_threads).acquire_owned().await.ok() };
        let send = move || {
            let _thread = thread;
            let key = key.as_deref().map(|text| Key { text: text.into(), checksum: crc32fast::hash(&body) });
            inlet.decode_all(&body).map(|memory| inlet.send(key, Some(memory)))
        };
        let pending = if is_small { send()? } else { run_blocking(send).await?? };
        pending.stored().await?.map_err(|KeyReused| {
            let cause = "the Idempotency-Key was used before, for another body; use a new key for new events";
            Error::new(ErrorKind::Unprocessable, cause)
        })
    }

    /// Those for the rules that are running.
    fn decoders(&self) -> Arc<Decoders> {
        let mut decoders = lock(&self.decoders);
        let plan = self.shared.plan.get();
        if !Arc::ptr_eq(&decoders.plan, &plan) {
            *decoders = Decoders::new(plan);
        }
        Arc::clone(&decoders)
    }
}

/// Decoders for one set of rules. They learn the shape of records, so they are used again.
struct Decoders {
    plan: Arc<DecodePlan>,
    idle: Mutex<Vec<Decoder>>,
    /// Shared by all publishers, so that the operator hears of each field once.
    numbers: Mutex<NumberCheck>,
}

impl Decoders {
    fn new(plan: Arc<DecodePlan>) -> Arc<Decoders> {
        Arc::new(Decoders { numbers: Mutex::new(NumberCheck::new(&plan.program)), plan, idle: Mutex::default() })
    }
}

/// Who is publishing, and in what form.
#[derive(Clone)]
pub struct Publisher {
    /// For reports.
    pub name: Arc<str>,
    /// `None` is JSON if it starts as JSON does, and otherwise what the rules' `input` block says.
    pub format: Option<Format>,
    pub permitted: Globs,
    /// A request's size before it was unzipped. A request that decodes to too much is refused whole. Any other
    /// publisher cannot be told to send less, so its excess records are rejected one by one.
    pub request_size: Option<usize>,
}

/// One stream of bytes.
pub struct Inlet {
    ingest: Arc<Ingest>,
    publisher: Publisher,
    decoders: Arc<Decoders>,
    stream: StreamDecoder,
    /// For the caller to fill before each `decode`.
    pub chunk: Chunk,
    #[expect(clippy::vec_box, reason = "the boxes themselves are used again")]
    batches: Vec<Box<Batch>>,
    unlisted: u64,
    rejection_room: usize,
    /// The bytes taken since the last `send`, and what they have decoded to.
    taken: usize,
    decoded: usize,
}

impl Inlet {
    pub fn new(ingest: &Arc<Ingest>, publisher: Publisher) -> Inlet {
        let decoders = ingest.decoders();
        let hint = publisher.format.map_or(FormatHint::Publisher, FormatHint::Stated);
        Inlet {
            ingest: Arc::clone(ingest),
            publisher,
            stream: StreamDecoder::new(&decoders.plan, 0, hint),
            decoders,
            chunk: Chunk::default(),
            batches: Vec::new(),
            unlisted: 0,
            rejection_room: Outcome::MOST_LISTED,
            taken: 0,
            decoded: 0,
        }
    }

    /// For the chunks that `datagrams` fills.
    pub fn of_datagrams(ingest: &Arc<Ingest>, publisher: Publisher, datagrams: &Datagrams) -> Inlet {
        let inlet = Inlet::new(ingest, publisher);
        Inlet { stream: StreamDecoder::of_datagrams(&inlet.decoders.plan, 0, datagrams), ..inlet }
    }

    /// The most bytes to put in `chunk` at once. Each record has a cell for every field that the rules read.
    pub fn piece_size(&self) -> usize {
        let fields = self.decoders.plan.program.schema.paths().len();
        (CHUNK * 16 / fields.max(16)).max(4 << 10)
    }

    /// For a stream that lasts, before it decodes more. Its format cannot be a table, whose header depends on the rules.
    pub fn follow_rules(&mut self) {
        let current = self.ingest.decoders();
        if !Arc::ptr_eq(&current, &self.decoders) {
            self.stream.change_plan(&current.plan);
            self.decoders = current;
        }
    }

    /// For the bytes taken so far, so that a request which decodes to far too much is refused early.
    fn decoding_limit(&self) -> usize {
        let by_size_sent =
            self.publisher.request_size.map_or(usize::MAX, |sent| ALWAYS_DECODED + DECODED_A_BYTE_SENT * sent);
        most_decoded(self.taken).min(by_size_sent)
    }

    /// Decodes the records that `chunk` completes, and says whether there were any.
    pub fn decode(&mut self, ended: bool) -> Result<bool, Unreadable> {
        self.taken += self.chunk.bytes().len();
        let room = self.decoding_limit().saturating_sub(self.decoded);
        let Decoders { plan, idle, numbers } = &*self.decoders;
        self.chunk.max_text = Some(room);
        let mut batch = self.ingest.shared.spare_batches.take();
        let decoder = lock(idle).pop();
        let mut decoder = decoder.unwrap_or_else(|| Decoder::new(Arc::clone(plan)));
        let has_records = self.stream.decode(&mut self.chunk, ended, &mut decoder, &mut batch, wall_clock());
        lock(idle).push(decoder);
        if !has_records? {
            self.ingest.shared.spare_batches.put_back(batch);
            return Ok(false);
        }
        admission::write_arrival_times(&mut batch, plan);
        // This comes first, so that a refusal does not show which hidden types are rules.
        refuse_forbidden_types(&mut batch, plan, &self.publisher.permitted);
        admission::refuse_rule_names(&mut batch, plan);
        if self.publisher.request_size.is_none() {
            admission::refuse_repeats_beyond(&mut batch, plan, room);
        }
        for warning in lock(numbers).check(&batch) {
            batch.add_problem(warning);
        }
        let unlisted = admission::limit_rejections(&mut batch, &mut self.rejection_room);
        self.unlisted += unlisted;
        self.decoded += admission::size_with_repeats(&batch, plan) + UNLISTED_BYTES * unlisted as usize;
        self.batches.push(batch);
        Ok(true)
    }

    /// Hands the broker all that has been decoded. `memory` is held until it has that, even if the client has gone.
    pub fn send(
        &mut self,
        key: Option<Key>,
        memory: Option<OwnedSemaphorePermit>,
    ) -> Pending<Result<Arc<Outcome>, KeyReused>> {
        (self.rejection_room, self.taken, self.decoded) = (Outcome::MOST_LISTED, 0, 0);
        let (batches, unlisted) = (std::mem::take(&mut self.batches), std::mem::take(&mut self.unlisted));
        let (input, plan) = (Arc::clone(&self.publisher.name), Arc::clone(&self.decoders.plan));
        self.ingest.shared.jobs.submit(move |transaction| {
            let before = transaction.broker.totals().accepted;
            let outcome =
                transaction.broker.publish(Publication { input, plan, batches, unlisted, key }, transaction.now);
            drop(memory);
            if transaction.broker.totals().accepted > before {
                transaction.effects.has_published = true;
            }
            outcome
        })
    }

    /// Gives the batches' share of the memory for all that requests have decoded to.
    fn decode_all(&mut self, body: &[u8]) -> Result<OwnedSemaphorePermit> {
        let room = Arc::clone(&self.ingest.decoded_memory);
        let take_room = |kib: usize| {
            let busy = |_| Error::unavailable("too many large requests are being decoded at once; try again");
            Arc::clone(&room).try_acquire_many_owned(kib.try_into().unwrap_or(u32::MAX)).map_err(busy)
        };
        let mut memory = take_room(0)?;
        let mut pieces = body.chunks(self.piece_size()).peekable();
        while let Some(piece) = pieces.next() {
            self.chunk.set(piece);
            let is_last = pieces.peek().is_none();
            let has_batch = self.decode(is_last).map_err(|unreadable| Error::invalid(unreadable.to_string()))?;
            if self.publisher.request_size.is_some() && self.decoded > self.decoding_limit() {
                let cause = format!(
                    "its events take far more room than its text, and over {}; send it in smaller parts",
                    format_size(ALWAYS_DECODED)
                );
                return Err(Error::new(ErrorKind::TooLarge, cause));
            }
            if let Some(batch) = self.batches.last().filter(|_| has_batch) {
                memory.merge(take_room(batch.size() / 1024)?);
            }
        }
        Ok(memory)
    }
}

fn refuse_forbidden_types(batch: &mut Batch, plan: &DecodePlan, permitted: &Globs) {
    if permitted.is_all() {
        return;
    }
    admission::refuse_forbidden_types(batch, plan, |name| {
        if name == HEARTBEAT || permitted.permit(name) {
            return None;
        }
        // A declaration may have given it the type, and the token is not to learn the declarations' names.
        let is_own = plan.program.declarations.is_empty();
        let kind = if is_own { format!("the type {}", quote(name)) } else { "this record's type".into() };
        // The data folder knows a stored refusal by its first words, so those cannot change.
        Some(Refusal { cause: format!("the token may not publish {kind}"), help: "ask for a token that may" })
    });
}
