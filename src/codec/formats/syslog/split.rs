//! RFC 6587's octet counting, in which each message follows its length and a space.

use std::ops::Range;

use memchr::memchr;

use crate::codec::format::{Splitter, Taken};

/// The `57 ` before a message.
pub struct Count {
    /// How many bytes the count itself takes.
    pub length: usize,
    message_length: usize,
}

pub fn count_at_start(bytes: &[u8]) -> Option<Count> {
    let digits = bytes.iter().take(9).take_while(|byte| byte.is_ascii_digit()).count();
    if !bytes[digits..].starts_with(b" <") {
        return None;
    }
    let message_length = str::from_utf8(&bytes[..digits]).ok()?.parse().ok()?;
    Some(Count { length: digits + 1, message_length })
}

/// A message with no count ends with its line.
#[derive(Default)]
pub struct CountedSplitter {
    /// What is still to come of a message that was too long.
    bytes_to_skip: usize,
}

impl Splitter for CountedSplitter {
    fn may_end_record(&self, _: &[u8]) -> bool {
        true
    }

    fn split(&mut self, bytes: &[u8], has_ended: bool, max_record: usize, spans: &mut Vec<Range<usize>>) -> Taken {
        let mut at = self.bytes_to_skip.min(bytes.len());
        self.bytes_to_skip -= at;
        while at < bytes.len() {
            let (start, end) = match count_at_start(&bytes[at..]) {
                Some(count) => (at + count.length, Some(at + count.length + count.message_length)),
                None => (at, memchr(b'\n', &bytes[at..]).map(|feed| at + feed + 1)),
            };
            if let Some(end) = end.filter(|end| *end <= bytes.len()) {
                spans.push(start..end);
                at = end;
            } else if has_ended || bytes.len() - start > max_record {
                spans.push(start..bytes.len());
                self.bytes_to_skip = end.map_or(0, |end| end - bytes.len());
                return Taken { skips_rest_of_line: end.is_none(), ..Taken::bytes(bytes.len()) };
            } else {
                break;
            }
        }
        Taken::bytes(at)
    }
}
