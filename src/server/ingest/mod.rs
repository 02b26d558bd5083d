//! Bytes from publishers to batches for the broker. Decoding happens here, away from the broker's thread.

mod decoder_pool;
mod limits;
mod session;
mod sockets;

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use self::decoder_pool::DecoderPool;
use self::session::{MAX_CHUNK, Session};
pub use self::sockets::{SocketKind, serve_socket};
use super::error::{Error, ErrorKind, Result};
use super::state::Shared;
use super::tasks::{lock, run_blocking};
use crate::broker::{Globs, IdempotencyKey, KeyReused, Outcome};
use crate::codec::Chunk;
use crate::compile::settings::Format;
use crate::help::format_size;

/// How many large requests are decoded at once.
const CONCURRENT_DECODES: usize = 4;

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

impl Publisher {
    /// One that the operator has set up, and that may publish any type.
    pub fn trusted(name: &str, format: Option<Format>) -> Publisher {
        Publisher { name: name.into(), format, permitted: Globs::all(), request_size: None }
    }
}

/// Takes publishers' bytes in, within the limits on the memory and the threads for decoding.
pub struct Ingest {
    pub shared: Arc<Shared>,
    /// For the rules that were running when it was last asked for.
    decoders: Mutex<Arc<DecoderPool>>,
    /// A permit for each KiB that requests have decoded to.
    decoded_memory: Arc<Semaphore>,
    decoding_threads: Arc<Semaphore>,
}

impl Ingest {
    pub fn new(shared: Arc<Shared>) -> Ingest {
        let decoded_kib = limits::max_decoded(shared.config.limits.body_for_budgets(), None) / 1024;
        Ingest {
            decoders: Mutex::new(Arc::new(DecoderPool::new(shared.plan.get()))),
            decoded_memory: Arc::new(Semaphore::new(decoded_kib)),
            decoding_threads: Arc::new(Semaphore::new(CONCURRENT_DECODES)),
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
        let is_small = body.len() <= MAX_CHUNK;
        let ingest = Arc::clone(self);
        let mut session = Session::new(self, publisher);
        let mut decode_and_submit = move || -> Result<_> {
            let key = key.as_deref().map(|text| IdempotencyKey { text: text.into(), checksum: crc32fast::hash(&body) });
            let memory = ingest.decode_body(&mut session, &body)?;
            Ok(session.submit(key, Some(memory)))
        };
        let pending = if is_small {
            decode_and_submit()?
        } else {
            let permit = Arc::clone(&self.decoding_threads).acquire_owned().await;
            // The thread has the permit, so that it is held even if the client goes away.
            let work = move || {
                let _permit = permit;
                decode_and_submit()
            };
            run_blocking(work).await??
        };
        pending.stored().await?.map_err(|KeyReused| {
            let cause = "the Idempotency-Key was used before, for another body; use a new key for new events";
            Error::new(ErrorKind::Unprocessable, cause)
        })
    }

    /// Returns the batches' share of [`Ingest::decoded_memory`].
    fn decode_body(&self, session: &mut Session, body: &[u8]) -> Result<OwnedSemaphorePermit> {
        let mut memory = self.reserve_memory(0)?;
        let mut chunk = Chunk::default();
        let mut pieces = body.chunks(session.chunk_size()).peekable();
        while let Some(piece) = pieces.next() {
            chunk.set(piece);
            let is_last = pieces.peek().is_none();
            let batch_size = session.decode(&mut chunk, is_last).map_err(Error::invalid)?;
            if session.is_request_too_large() {
                let limit = format_size(limits::ALWAYS_ALLOWED);
                let cause =
                    format!("its events take far more room than its text, and over {limit}; send it in smaller parts");
                return Err(Error::new(ErrorKind::TooLarge, cause));
            }
            if let Some(bytes) = batch_size {
                memory.merge(self.reserve_memory(bytes)?);
            }
        }
        Ok(memory)
    }

    fn reserve_memory(&self, bytes: usize) -> Result<OwnedSemaphorePermit> {
        let kib = u32::try_from(bytes / 1024).unwrap_or(u32::MAX);
        let reserved = Arc::clone(&self.decoded_memory).try_acquire_many_owned(kib);
        reserved.map_err(|_| Error::unavailable("too many large requests are being decoded at once; try again"))
    }

    /// Those for the rules that are running.
    fn decoders(&self) -> Arc<DecoderPool> {
        let mut decoders = lock(&self.decoders);
        let plan = self.shared.plan.get();
        if !Arc::ptr_eq(&decoders.plan, &plan) {
            *decoders = Arc::new(DecoderPool::new(plan));
        }
        Arc::clone(&decoders)
    }
}
