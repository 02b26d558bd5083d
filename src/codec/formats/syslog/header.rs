//! The parts of a header before RFC 5424, which each kind of sender writes in its own way.

use crate::codec::raw_field::all_digits;
use crate::codec::simd::find;
use crate::event::time::is_common_abbreviation;

pub const SEVERITIES: [&str; 8] = ["emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"];
pub const FACILITIES: [&str; 24] = [
    "kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news", "uucp", "cron", "authpriv", "ftp", "ntp",
    "audit", "alert", "clock", "local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7",
];
const WEEKDAYS: [&str; 7] = ["Mon ", "Tue ", "Wed ", "Thu ", "Fri ", "Sat ", "Sun "];

/// Up to the next space, and what follows the spaces.
#[inline(always)]
pub fn word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_at(find(text.as_bytes(), 0, |block| block.any_of([b' ', b'\t', b'\n'])));
    (word, rest.trim_ascii_start())
}

/// The time at the start of `text`, and what follows it.
#[inline(always)]
pub fn stamp(text: &str) -> Option<(&str, &str)> {
    let has_weekday = || WEEKDAYS.iter().any(|day| text.starts_with(day));
    let length = match text.as_bytes() {
        // `Mar 27 13:06:56 host`, which is by far the commonest.
        [
            b'A'..=b'S',
            _,
            _,
            b' ',
            _,
            b'0'..=b'9',
            b' ',
            _,
            _,
            b':',
            _,
            _,
            b':',
            _,
            b'0'..=b'9',
            b' ',
            b'a'..=b'z',
            ..,
        ] => {
            return Some((&text[..15], &text[16..]));
        }
        [b'A'..=b'Z', ..] if has_weekday() => end_of_time_of_day(text, 5)?,
        [b'A'..=b'S', ..]
            if (3..=4).contains(&word(text).0.len()) && word(text).1.starts_with(|it: char| it.is_ascii_digit()) =>
        {
            end_of_time_of_day(text, 4)?
        }
        [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'-', ..] => end_of_time_of_day(text, 2)?,
        // Cisco's NX-OS: `2025 Mar 10 09:00:00`.
        [b'1' | b'2', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b' ', b'A'..=b'S', ..] => end_of_time_of_day(text, 4)?,
        // `journalctl -o short-unix`.
        _ => word(text)
            .0
            .split_once('.')
            .filter(|(seconds, micros)| seconds.len() == 10 && micros.len() == 6 && all_digits(seconds))
            .map(|_| 17)?,
    };
    let mut rest = text[length..].trim_ascii_start();
    let mut end = length;
    // A year and a zone may follow, in either order.
    for _ in 0..2 {
        let (next, after) = word(rest);
        if text[..end].ends_with(':') || !is_part_of_stamp(next, after, has_weekday()) {
            break;
        }
        end = text.len() - rest.len() + next.len();
        rest = after;
    }
    Some((text[..end].trim_end_matches(':'), rest))
}

/// Whether `next`, which follows a time of day, is its year or its zone. It could also be a host or a program.
fn is_part_of_stamp(next: &str, after: &str, has_weekday: bool) -> bool {
    let bare = next.strip_suffix(':').unwrap_or(next);
    let is_year = bare.len() == 4 && all_digits(bare) && matches!(&bare[..2], "19" | "20");
    let is_offset = bare.strip_prefix(['+', '-']).is_some_and(|offset| all_digits(&offset.replacen(':', "", 1)));
    let may_be_zone = (3..=5).contains(&bare.len()) && bare.bytes().all(|byte| byte.is_ascii_uppercase());
    if bare.len() < next.len() {
        return is_year || (may_be_zone && (after.starts_with('%') || is_common_abbreviation(bare)));
    }
    let is_host_next = !word(after).0.ends_with([':', ']']);
    is_offset
        || (has_weekday || is_host_next)
            && (is_year || may_be_zone && (has_weekday && bare.ends_with('T') || is_common_abbreviation(bare)))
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

/// Cisco's `52: sw1: 000123: *Mar 10 09:00:00.123: `, in which any part may be absent. Gives the host, the time and
/// what follows.
pub fn cisco(text: &str) -> Option<(&str, &str, &str)> {
    let mut host = "";
    let mut rest = text;
    for _ in 0..4 {
        // These two say that the clock is not synchronised.
        if let Some((time, after)) = stamp(rest.trim_start_matches(['*', '.'])) {
            let is_cisco = after.starts_with('%')
                || text.starts_with(|first: char| first.is_ascii_digit() || "*.:".contains(first));
            return is_cisco.then_some((host, time, after));
        }
        let (next, after) = word(rest);
        let Some(part) = next.strip_suffix(':') else {
            // IOS XR has the name of a card, as in `RP/0/RSP0/CPU0:Mar 10`.
            let (card, _) = next.split_once(':').filter(|(card, _)| card.contains('/'))?;
            return stamp(&rest[card.len() + 1..]).map(|(time, after)| (host, time, after));
        };
        if part.starts_with('%') {
            return (rest.len() < text.len()).then_some((host, "", rest));
        }
        if !part.is_empty() && !all_digits(part) {
            host = part;
        }
        rest = after;
    }
    None
}

/// The priority that busybox and OpenWrt write as `daemon.warn`.
#[inline(always)]
pub fn named_priority(word: &str) -> Option<u8> {
    let dot = word.bytes().take(9).position(|byte| byte == b'.')?;
    let severity = match &word[dot + 1..] {
        "warn" => "warning",
        "error" => "err",
        "panic" => "emerg",
        other => other,
    };
    let severity = SEVERITIES.iter().position(|name| *name == severity)?;
    let facility = FACILITIES.iter().position(|name| *name == &word[..dot])?;
    Some((facility * 8 + severity) as u8)
}

/// The program, its process and the message, of `sshd[12]: text`.
#[inline(always)]
pub fn tag(text: &str) -> (&str, &str, &str) {
    let (name, after) = text.split_at(find(text.as_bytes(), 0, |block| block.any_of([b' ', b':', b'[', b'\n'])));
    match after.as_bytes() {
        // The mark of CEF or LEEF, with its version.
        [b':', b'0'..=b'9', ..] if name == "CEF" || name == "LEEF" => ("", "", text),
        [b':', ..] => (name, "", &after[1..]),
        [b'[', ..]
            if !name.is_empty()
                && let Some(close) = after.bytes().take(64).position(|byte| byte == b']') =>
        {
            (name, &after[1..close], after[close + 1..].strip_prefix(':').unwrap_or(&after[close + 1..]))
        }
        _ => tag_with_spaces(text).unwrap_or(("", "", text)),
    }
}

/// As in `Photo Editor[4463]: text`. Only the process shows that those words are a name.
fn tag_with_spaces(text: &str) -> Option<(&str, &str, &str)> {
    const LONGEST_NAME: usize = 48;
    let (name, after) = text.split_at(text.bytes().take(LONGEST_NAME).position(|byte| b":[=".contains(&byte))?);
    let (pid, message) = after.strip_prefix('[')?.split_once("]:")?;
    (all_digits(pid) && !name.is_empty() && !name.ends_with(' ')).then_some((name, pid, message))
}
