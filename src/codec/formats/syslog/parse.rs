//! Takes apart a message of RFC 3164 or RFC 5424, or a line of a file that rsyslog wrote.

use crate::codec::simd::find;
use crate::event::json;

/// The last severity of the last facility.
const MAX_PRIORITY: u8 = 191;

/// A part that is absent is empty.
#[derive(Default)]
pub struct Message<'t> {
    pub priority: Option<u8>,
    pub time: &'t str,
    pub host: &'t str,
    pub app: &'t str,
    pub pid: &'t str,
    pub id: &'t str,
    /// RFC 5424's structured data, as it was written.
    pub data: &'t str,
    pub text: &'t str,
}

/// Up to the next space, and what follows the spaces.
#[inline(always)]
fn word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_at(find(text.as_bytes(), 0, |block| block.any_of([b' ', b'\t', b'\n'])));
    (word, rest.trim_ascii_start())
}

#[inline]
pub fn parse(line: &str) -> Option<Message<'_>> {
    let mut rest = line.trim_start_matches('\u{feff}').trim_ascii().trim_end_matches('\0');
    let mut message = Message::default();
    if let Some(inside) = rest.strip_prefix('<') {
        let (digits, after) = inside.split_once('>')?;
        message.priority = Some(digits.parse().ok().filter(|priority| *priority <= MAX_PRIORITY)?);
        rest = after.trim_ascii_start();
    }
    if let Some(after) = rest.strip_prefix("1 ")
        && let Some(modern) = parse_rfc5424(after, message.priority)
    {
        return Some(modern);
    }
    match stamp_length(rest) {
        Some(length) => {
            message.time = rest[..length].trim_end_matches(':');
            rest = rest[length..].trim_ascii_start();
            // Messages from the same machine come with no host.
            let (host, after) = word(rest);
            if !host.ends_with([':', ']']) || host.ends_with("::") {
                message.host = host;
                rest = after;
            }
        }
        None if message.priority.is_some() => {}
        None => return None,
    }
    let (tag, after) = rest.split_at(find(rest.as_bytes(), 0, |block| block.any_of([b' ', b':', b'[', b'\n'])));
    (message.app, message.pid, rest) = match after.as_bytes().first() {
        Some(b':') => (tag, "", &after[1..]),
        Some(b'[')
            if !tag.is_empty()
                && let Some(close) = after.bytes().take(64).position(|byte| byte == b']') =>
        {
            (tag, &after[1..close], after[close + 1..].strip_prefix(':').unwrap_or(&after[close + 1..]))
        }
        _ => ("", "", rest),
    };
    message.text = rest.trim_ascii_start();
    Some(message)
}

/// How long the time at the start of `text` is.
fn stamp_length(text: &str) -> Option<usize> {
    match text.as_bytes() {
        // `Mar 27 13:06:56 `, which is by far the commonest.
        [b'A'..=b'S', _, _, b' ', _, b'0'..=b'9', b' ', _, _, b':', _, _, b':', _, b'0'..=b'9', b' ', ..] => Some(15),
        [b'A'..=b'S', b'a'..=b'z', b'a'..=b'z', b' ', b' ' | b'0'..=b'9', ..] => end_of_time_of_day(text, 4),
        [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'-', ..] => end_of_time_of_day(text, 2),
        _ => None,
    }
}

/// Where the first word with a time of day ends, if it is among the first `max_words`.
fn end_of_time_of_day(text: &str, max_words: usize) -> Option<usize> {
    let mut rest = text;
    for _ in 0..max_words {
        let (next, after) = word(rest);
        if next.starts_with(|first: char| first.is_ascii_digit()) && next.contains(':') {
            return Some(text.len() - rest.len() + next.len());
        }
        rest = after;
    }
    None
}

fn parse_rfc5424(mut rest: &str, priority: Option<u8>) -> Option<Message<'_>> {
    if !rest.starts_with("- ") {
        stamp_length(rest)?;
    }
    let [time, host, app, pid, id] = [(); 5].map(|()| {
        let (part, after) = word(rest);
        rest = after;
        if part == "-" { "" } else { part }
    });
    let (data, text) = match word(rest) {
        ("-", text) => ("", text),
        _ => rest.split_at(read_data(rest, |_, _| {})),
    };
    let text = text.trim_ascii_start().trim_start_matches('\u{feff}');
    Some(Message { priority, time, host, app, pid, id, data, text })
}

/// Visits each `[id name="value" …]` at the start of `text`, and says how long they are together.
fn read_data<'t>(text: &'t str, mut visit: impl FnMut(&'t str, &[(&'t str, &'t str)])) -> usize {
    let mut element = |text: &'t str| {
        let inside = text.strip_prefix('[')?;
        let (id, mut rest) = inside.split_at(inside.find([' ', ']'])?);
        let mut parameters = smallvec::SmallVec::<[_; 8]>::new();
        while !rest.starts_with(']') {
            let (name, value) = rest.trim_ascii_start().split_once("=\"")?;
            let mut escaped = false;
            let length = value.bytes().position(|byte| {
                let closes = !escaped && byte == b'"';
                escaped = !escaped && byte == b'\\';
                closes
            })?;
            parameters.push((name, &value[..length]));
            rest = value[length + 1..].trim_ascii_start();
        }
        visit(id, &parameters);
        Some(&rest[1..])
    };
    let mut rest = text;
    while let Some(after) = element(rest) {
        rest = after;
    }
    text.len() - rest.len()
}

pub fn data_as_json(data: &str) -> String {
    let mut out = String::from("{");
    read_data(data, |id, parameters| {
        out += if out.len() > 1 { "," } else { "" };
        json::write_text(id, &mut out);
        out.push(':');
        json::write_joined(['{', '}'], parameters, &mut out, |(name, value), out| {
            json::write_text(name, out);
            out.push(':');
            let pieces: Vec<String> =
                value.split("\\\\").map(|piece| piece.replace("\\\"", "\"").replace("\\]", "]")).collect();
            json::write_text(&pieces.join("\\"), out);
        });
    });
    out + "}"
}
