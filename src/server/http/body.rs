//! Reads a request's body, within the limits on its size, on its pace, and on the memory of all bodies together.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::{HeaderMap, header};
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use crate::connectors::file::gunzip;
use crate::help::format_size;
use crate::http_client::describe;
use crate::server::config::Limits;
use crate::server::error::{Error, ErrorKind, Result};
use crate::server::tasks::run_blocking;

/// How many of the largest bodies may be in memory at once.
const BODIES_AT_ONCE: usize = 4;
/// A body may fall behind this pace by no more than `--timeout`.
const SLOWEST_BYTES_A_SECOND: f64 = 16_384.0;
/// The most that is allocated on the word of a `Content-Length`.
const MAX_RESERVED: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub struct SizeLimit {
    pub bytes: usize,
    /// What to do about a larger body.
    pub help: &'static str,
}

impl SizeLimit {
    fn check(self, length: u64) -> Result<()> {
        if length > self.bytes as u64 {
            let cause = format!("the body is larger than the limit of {}; {}", format_size(self.bytes), self.help);
            return Err(Error::new(ErrorKind::TooLarge, cause));
        }
        Ok(())
    }
}

pub struct Received {
    /// Unzipped, if it was zipped.
    pub bytes: Bytes,
    /// Its size as it was sent.
    pub sent_size: usize,
}

pub struct BodyReader {
    /// A permit for each KiB.
    memory: Arc<Semaphore>,
    timeout: Duration,
}

impl BodyReader {
    pub fn new(limits: &Limits) -> BodyReader {
        let kib = BODIES_AT_ONCE * limits.body_for_budgets() / 1024;
        BodyReader { memory: Arc::new(Semaphore::new(kib)), timeout: limits.timeout }
    }

    pub async fn read(&self, headers: &HeaderMap, body: Body, limit: SizeLimit) -> Result<Received> {
        let is_zipped =
            match headers.get(header::CONTENT_ENCODING).map(|value| value.as_bytes().to_ascii_lowercase()).as_deref() {
                None | Some(b"" | b"identity") => false,
                Some(b"gzip" | b"x-gzip") => true,
                Some(_) => {
                    return Err(Error::new(ErrorKind::UnsupportedMediaType, "the only Content-Encoding is gzip"));
                }
            };
        let mut buffer = self.read_as_sent(body, limit).await?;
        let sent_size = buffer.bytes.len();
        if is_zipped {
            let plain = Buffer::new(&self.memory, limit)?;
            buffer = run_blocking(move || unzip(&buffer, plain)).await??;
        }
        Ok(Received { bytes: Bytes::from_owner(buffer), sent_size })
    }

    async fn read_as_sent(&self, mut body: Body, limit: SizeLimit) -> Result<Buffer> {
        let announced = body.size_hint().lower();
        limit.check(announced)?;
        let mut buffer = Buffer::new(&self.memory, limit)?;
        buffer.bytes.reserve(announced.min(MAX_RESERVED) as usize);
        let started = Instant::now();
        loop {
            let due_at_slowest = started + Duration::from_secs_f64(buffer.bytes.len() as f64 / SLOWEST_BYTES_A_SECOND);
            let deadline = Instant::now().min(due_at_slowest) + self.timeout;
            let Ok(next) = timeout_at(deadline, body.frame()).await else {
                return Err(Error::new(ErrorKind::TooSlow, "the body came too slowly; see --timeout"));
            };
            let Some(frame) = next else { return Ok(buffer) };
            let frame =
                frame.map_err(|error| Error::invalid(format!("the body is cut short: {}", describe(&error))))?;
            if let Some(data) = frame.data_ref() {
                buffer.extend(data)?;
            }
        }
    }
}

/// Bytes that count against the memory for bodies until they are dropped.
struct Buffer {
    bytes: Vec<u8>,
    permits: OwnedSemaphorePermit,
    limit: SizeLimit,
}

impl Buffer {
    fn new(memory: &Arc<Semaphore>, limit: SizeLimit) -> Result<Buffer> {
        Ok(Buffer { bytes: Vec::new(), permits: reserve(memory, 0)?, limit })
    }

    fn extend(&mut self, bytes: &[u8]) -> Result<()> {
        let length = self.bytes.len() + bytes.len();
        self.limit.check(length as u64)?;
        let more = reserve(self.permits.semaphore(), length / 1024 - self.permits.num_permits())?;
        self.permits.merge(more);
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

fn reserve(memory: &Arc<Semaphore>, kib: usize) -> Result<OwnedSemaphorePermit> {
    Arc::clone(memory)
        .try_acquire_many_owned(kib as u32)
        .map_err(|_| Error::unavailable("too many large requests are being read at once; try again"))
}

fn unzip(zipped: &Buffer, mut plain: Buffer) -> Result<Buffer> {
    let mut decoder = gunzip(&zipped.bytes[..]);
    let mut piece = vec![0; 64 << 10];
    loop {
        match decoder.read(&mut piece) {
            Ok(0) => return Ok(plain),
            Ok(length) => plain.extend(&piece[..length])?,
            Err(error) => return Err(Error::invalid(format!("the body is not sound gzip: {error}"))),
        }
    }
}
