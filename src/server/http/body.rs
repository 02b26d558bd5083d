//! Reads a request's body, within the limits on its size, on its pace, and on the memory of all bodies together.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::{HeaderMap, StatusCode, header};
use http_body_util::BodyExt;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout_at};

use crate::help::format_size;
use crate::server::client::describe;
use crate::server::error::{Error, Result};
use crate::server::handle::{Handle, off_thread};

/// Each so many bytes earn a body one more second.
const SLOWEST_PACE: f64 = 16_384.0;

/// The most bytes, and how to send more.
#[derive(Clone, Copy)]
pub struct Limit(pub usize, pub &'static str);

impl Limit {
    fn check(self, length: u64) -> Result<()> {
        let cause = || format!("the body is larger than the limit of {}; {}", format_size(self.0), self.1);
        if length > self.0 as u64 { Err(Error::new(StatusCode::PAYLOAD_TOO_LARGE, cause())) } else { Ok(()) }
    }
}

/// Bytes that count against the memory for bodies while they last.
struct Counted(Vec<u8>, OwnedSemaphorePermit);

impl Counted {
    fn new(handle: &Handle) -> Result<Counted> {
        Ok(Counted(Vec::new(), Arc::clone(&handle.body_room).try_acquire_many_owned(0).map_err(|_| busy())?))
    }

    fn extend(&mut self, bytes: &[u8], limit: Limit) -> Result<()> {
        let length = self.0.len() + bytes.len();
        limit.check(length as u64)?;
        let more = (length / 1024 - self.1.num_permits()) as u32;
        self.1.merge(Arc::clone(self.1.semaphore()).try_acquire_many_owned(more).map_err(|_| busy())?);
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn busy() -> Error {
    Error::unavailable("too many large requests are being read at once; try again")
}

pub async fn read(handle: &Handle, headers: &HeaderMap, body: Body, limit: Limit) -> Result<Bytes> {
    Ok(read_sized(handle, headers, body, limit).await?.0)
}

/// With its size before it was unzipped.
pub async fn read_sized(handle: &Handle, headers: &HeaderMap, mut body: Body, limit: Limit) -> Result<(Bytes, usize)> {
    let is_zipped = match headers.get(header::CONTENT_ENCODING).map(|value| value.as_bytes()) {
        None | Some(b"identity") => false,
        Some(b"gzip") => true,
        Some(_) => return Err(Error::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "the only Content-Encoding is gzip")),
    };
    limit.check(body.size_hint().lower())?;
    let (mut read, started, patience) = (Counted::new(handle)?, Instant::now(), handle.config.limits.timeout);
    read.0.reserve(body.size_hint().lower().min(1 << 20) as usize);
    loop {
        let earned = Duration::from_secs_f64(read.0.len() as f64 / SLOWEST_PACE);
        match timeout_at(Instant::now().min(started + earned) + patience, body.frame()).await {
            Err(_) => return Err(Error::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly; see --timeout")),
            Ok(None) => break,
            Ok(Some(Err(error))) => return Err(Error::invalid(format!("the body is cut short: {}", describe(&error)))),
            Ok(Some(Ok(frame))) => read.extend(frame.data_ref().map_or(&[], |data| data), limit)?,
        }
    }
    let size = read.0.len();
    if is_zipped {
        let plain = Counted::new(handle)?;
        read = off_thread(move || unzip(&read.0, plain, limit)).await??;
    }
    Ok((Bytes::from_owner(read), size))
}

fn unzip(zipped: &[u8], mut plain: Counted, limit: Limit) -> Result<Counted> {
    let (mut decoder, mut piece) = (flate2::bufread::MultiGzDecoder::new(zipped), vec![0; 64 << 10]);
    loop {
        match decoder
            .read(&mut piece)
            .map_err(|error| Error::invalid(format!("the body is not sound gzip: {error}")))?
        {
            0 => return Ok(plain),
            length => plain.extend(&piece[..length], limit)?,
        }
    }
}
