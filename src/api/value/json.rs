//! Writes the caller's value as one JSON record.

use std::io;
use std::sync::LazyLock;
use std::time::SystemTime;

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use crate::api::instants;
use crate::event::time::format_time;

/// How serde begins a `SystemTime`. Quotes inside JSON text are escaped, so no text can look like this.
static SYSTEM_TIME: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(br#"{"secs_since_epoch":"#));

/// Overwrites `json`. Each `SystemTime` inside the value is written in RFC 3339, which rules and decoders can read.
pub fn write(value: &(impl Serialize + ?Sized), limit: usize, json: &mut Vec<u8>) -> serde_json::Result<()> {
    json.clear();
    serde_json::to_writer(BoundedWriter { bytes: json, limit }, value)?;
    if let Some(rewritten) = rewrite_system_times(json) {
        *json = rewritten;
    }
    Ok(())
}

pub fn has_system_time(json: &[u8]) -> bool {
    SYSTEM_TIME.find(json).is_some()
}

/// `None` if it has none.
fn rewrite_system_times(json: &[u8]) -> Option<Vec<u8>> {
    let mut rewritten = Vec::new();
    let mut copied = 0;
    for start in SYSTEM_TIME.find_iter(json) {
        let Some(end) = memchr::memchr(b'}', &json[start..]).map(|brace| start + brace + 1) else { break };
        if start > copied
            && let Ok(time) = SystemTime::deserialize(&mut serde_json::Deserializer::from_slice(&json[start..end]))
            && let Ok(time) = instants::to_nanos(time)
        {
            rewritten.extend_from_slice(&json[copied..start]);
            rewritten.extend(format!("\"{}\"", format_time(time)).bytes());
            copied = end;
        }
    }
    if copied == 0 {
        return None;
    }
    rewritten.extend_from_slice(&json[copied..]);
    Some(rewritten)
}

/// Stops the serialiser as soon as the event is too long.
pub struct BoundedWriter<'a> {
    pub bytes: &'a mut Vec<u8>,
    pub limit: usize,
}

impl io::Write for BoundedWriter<'_> {
    #[inline]
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        if self.bytes.len() + more.len() > self.limit {
            return Err(io::Error::other("it is longer than the limit of 1 MiB"));
        }
        self.bytes.extend_from_slice(more);
        Ok(more.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
