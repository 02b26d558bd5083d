//! Publishes one request's body, in one transaction.

use std::sync::Arc;

use axum::body::Bytes;
use tokio::sync::OwnedSemaphorePermit;

use super::session::{MAX_CHUNK, Session};
use super::{Ingest, Publisher, limits};
use crate::broker::{IdempotencyKey, KeyReused, Outcome};
use crate::codec::Chunk;
use crate::help::format_size;
use crate::server::error::{Error, ErrorKind, Result};
use crate::server::tasks::run_blocking;

/// Takes all the records of `body` that can be read, in one transaction, and answers once they are stored.
/// A second call with the same `key` stores nothing, and gets the same answer.
pub async fn publish(
    ingest: &Arc<Ingest>,
    publisher: Publisher,
    body: Bytes,
    key: Option<String>,
) -> Result<Arc<Outcome>> {
    ingest.shared.health.check_available()?;
    let is_small = body.len() <= MAX_CHUNK;
    let moved_ingest = Arc::clone(ingest);
    let mut session = Session::new(ingest, publisher);
    let mut decode_and_submit = move || -> Result<_> {
        let key = key.as_deref().map(|text| IdempotencyKey { text: text.into(), checksum: crc32fast::hash(&body) });
        let memory = decode_body(&moved_ingest, &mut session, &body)?;
        Ok(session.submit(key, Some(memory)))
    };
    let pending = if is_small {
        decode_and_submit()?
    } else {
        let permit = Arc::clone(&ingest.decoding_threads).acquire_owned().await;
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
fn decode_body<'b>(ingest: &Ingest, session: &mut Session, body: &'b [u8]) -> Result<OwnedSemaphorePermit> {
    let mut memory = ingest.reserve_memory(0)?;
    let mut chunk = Chunk::default();
    // No record goes on from the lines that are skipped, or its other lines would be skipped with it.
    let (skipped, rest) = body.split_at(length_of_lines(body, session.publisher.lines_to_skip));
    let size = session.chunk_size();
    let in_pieces = |bytes: &'b [u8]| bytes.chunks(size).zip((0..bytes.len().div_ceil(size)).rev());
    for (piece, pieces_left) in in_pieces(skipped).chain(in_pieces(rest)) {
        chunk.set(piece);
        let batch_size = session.decode(&mut chunk, pieces_left == 0).map_err(Error::invalid)?;
        if session.is_request_too_large() {
            let limit = format_size(limits::ALWAYS_ALLOWED);
            let cause =
                format!("its events take far more room than its text, and over {limit}; send it in smaller parts");
            return Err(Error::new(ErrorKind::TooLarge, cause));
        }
        if let Some(bytes) = batch_size {
            memory.merge(ingest.reserve_memory(bytes)?);
        }
    }
    Ok(memory)
}

/// How long the first `count` lines are. It is zero in UTF-16, which cannot be cut after a byte.
fn length_of_lines(body: &[u8], count: u64) -> usize {
    let last_feed = count.checked_sub(1).and_then(|last| memchr::memchr_iter(b'\n', body).nth(last as usize));
    last_feed.map(|feed| feed + 1).filter(|length| !body[..*length].contains(&0)).unwrap_or(0)
}
