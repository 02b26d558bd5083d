//! Takes apart a message of RFC 3164 or RFC 5424, or a line of a file that a daemon wrote.

use super::header::{self, word};
use super::structured_data::read_data;
use crate::codec::formats::logfmt;

/// The last severity of the last facility.
const MAX_PRIORITY: u8 = 191;

/// A part that is absent is empty.
#[derive(Clone, Copy, Default)]
pub struct Message<'t> {
    pub priority: Option<u8>,
    pub time: &'t str,
    /// Fortinet writes these apart from the time of day.
    pub date: &'t str,
    pub zone: &'t str,
    pub host: &'t str,
    pub app: &'t str,
    pub pid: &'t str,
    pub id: &'t str,
    /// RFC 5424's structured data, as it was written.
    pub data: &'t str,
    pub text: &'t str,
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
    if let Some((time, after)) = header::stamp(rest) {
        message.time = time;
        rest = read_host(after, &mut message);
    } else if let Some((host, time, after)) = header::cisco(rest) {
        (message.host, message.time, rest) = (host, time, after);
    } else if message.priority.is_none() {
        return None;
    } else if logfmt::starts_with_pair(rest) {
        return Some(parse_fortinet(rest, message.priority));
    }
    (message.app, message.pid, rest) = header::tag(rest);
    message.text = rest.trim_ascii_start();
    Some(message)
}

/// Takes the host, if there is one, and a priority in words. Gives what follows.
#[inline(always)]
fn read_host<'t>(mut rest: &'t str, message: &mut Message<'t>) -> &'t str {
    // OpenWrt's `logread -t` repeats the time.
    if let Some((seconds, after)) = rest.strip_prefix('[').and_then(|inside| inside.split_once("] "))
        && seconds.parse::<f64>().is_ok()
    {
        rest = after;
    }
    let (host, after) = word(rest);
    // Messages from the same machine come with no host.
    let is_tag = host.ends_with([':', ']']) && !host.ends_with("::") || host.starts_with("CEF:") || host == "---";
    if !is_tag && header::named_priority(host).is_none() {
        message.host = host;
        // Cisco's firewalls have a colon after their names.
        rest = after.strip_prefix(": ").unwrap_or(after);
    } else if after.starts_with('%') && !host.starts_with('%') && !host.contains('[') {
        message.host = host.trim_end_matches(':');
        rest = after;
    }
    // A daemon that relays Cisco's messages puts its own header before theirs.
    if rest.starts_with(|first: char| first.is_ascii_digit() || first == '*')
        && let Some((_, _, after)) = header::cisco(rest).filter(|(_, _, after)| after.starts_with('%'))
    {
        return after;
    }
    let (next, after) = word(rest);
    let Some(priority) = header::named_priority(next) else { return rest };
    message.priority = Some(priority);
    after
}

/// Its header is the first pairs of its message: `date=2025-03-10 time=09:00:00 devname="edge" tz="+0100"`.
fn parse_fortinet(text: &str, priority: Option<u8>) -> Message<'_> {
    let mut message = Message { priority, text, ..Message::default() };
    // They are between spaces or commas, and none of these four has either in it.
    for (key, value) in text.split([' ', ',']).filter_map(|pair| pair.split_once('=')).rev() {
        let value = value.trim_matches('"');
        match key {
            "date" => message.date = value,
            "time" => message.time = value,
            "tz" => message.zone = value,
            "devname" => message.host = value,
            _ => {}
        }
    }
    if message.date.is_empty() { Message { priority, text, ..Message::default() } } else { message }
}

fn parse_rfc5424(mut rest: &str, priority: Option<u8>) -> Option<Message<'_>> {
    if !rest.starts_with("- ") {
        header::stamp(rest)?;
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
    Some(Message { priority, time, host, app, pid, id, data, text, ..Message::default() })
}
