//! RFC 6587's framings. A message follows its length and a space, or ends in a line feed or a zero. Each message may
//! have its own.

use std::ops::Range;

use memchr::{memchr, memchr_iter, memchr2_iter};

use crate::codec::format::{LineSplitter, Splitter, Taken};

/// The `57 ` before a message.
pub struct Count {
    /// How many bytes the count itself takes.
    pub length: usize,
    message_length: usize,
}

pub fn count_at_start(bytes: &[u8]) -> Option<Count> {
    let digits = bytes.iter().take(9).take_while(|byte| byte.is_ascii_digit()).count();
    if !matches!(bytes[digits..], [b' ', b'<', b'0'..=b'9', ..] | [b' ', b'C', b'E', b'F', b':', ..]) {
        return None;
    }
    let message_length = str::from_utf8(&bytes[..digits]).ok()?.parse().ok()?;
    Some(Count { length: digits + 1, message_length })
}

/// Just after the end of a message that has no count. A zero inside a line of text does not end it.
fn end_of_uncounted(bytes: &[u8]) -> Option<usize> {
    memchr2_iter(b'\n', 0, bytes).find_map(|at| match &bytes[at..] {
        [0, b'\n', ..] => Some(at + 2),
        [b'\n', ..] | [0] | [0, 0 | b'<', ..] | [0, b'C', b'E', b'F', b':', ..] => Some(at + 1),
        [_, after @ ..] if after.iter().take(10).all(u8::is_ascii_digit) || count_at_start(after).is_some() => {
            Some(at + 1)
        }
        _ => None,
    })
}

fn has_only_lines(bytes: &[u8]) -> bool {
    let mut line_starts = std::iter::once(0).chain(memchr_iter(b'\n', bytes).map(|feed| feed + 1));
    memchr(0, bytes).is_none() && line_starts.all(|start| count_at_start(&bytes[start..]).is_none())
}

#[derive(Default)]
pub struct FrameSplitter {
    /// What is still to come of a message that was too long.
    bytes_to_skip: usize,
    /// What was left by the last call is too long to start with a count that is not yet whole, and has none.
    is_in_long_line: bool,
}

impl Splitter for FrameSplitter {
    fn may_end_record(&self, new_bytes: &[u8]) -> bool {
        !self.is_in_long_line || memchr2_iter(b'\n', 0, new_bytes).next().is_some()
    }

    fn split(&mut self, bytes: &[u8], has_ended: bool, max_record: usize, spans: &mut Vec<Range<usize>>) -> Taken {
        let taken = self.take(bytes, has_ended, max_record, spans);
        let rest = &bytes[taken.length..];
        self.is_in_long_line = rest.len() > 16 && count_at_start(rest).is_none();
        taken
    }
}

impl FrameSplitter {
    fn take(&mut self, bytes: &[u8], has_ended: bool, max_record: usize, spans: &mut Vec<Range<usize>>) -> Taken {
        if self.bytes_to_skip == 0 && has_only_lines(bytes) {
            return LineSplitter.split(bytes, has_ended, max_record, spans);
        }
        let mut at = self.bytes_to_skip.min(bytes.len());
        self.bytes_to_skip -= at;
        // An empty span still says that the lines are not the records.
        spans.push(at..at);
        while at < bytes.len() {
            if bytes[at] == 0 {
                at += 1;
                continue;
            }
            let (start, end) = match count_at_start(&bytes[at..]) {
                Some(count) => (at + count.length, Some(at + count.length + count.message_length)),
                None => (at, end_of_uncounted(&bytes[at..]).map(|length| at + length)),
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
