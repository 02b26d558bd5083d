//! Fast parsers for the times that nearly every record has, whose parts are at fixed offsets.

use super::cursor::Cursor;
use super::month_names::english_month;
use super::stamp::Stamp;
use super::{Nanos, SECOND};

/// `2024-03-25T10:00:00.250+01:00`, with a `T` or a space, and with or without the fraction and the offset.
#[inline(always)]
pub fn read_rfc3339(text: &[u8]) -> Option<Stamp> {
    let (head, tail) = text.split_first_chunk::<19>()?;
    let [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', _, _, b':', _, _, b':', _, _] = head else { return None };
    let pair = |at: usize| Cursor(&head[at..]).pair();
    let year = Some((pair(0)? * 100 + pair(2)?) as i32);
    let mut stamp = Stamp { year, month: pair(5)? as u8, day: pair(8)? as u8, ..Stamp::default() };
    let mut rest = Cursor(tail);
    stamp.set_clock(pair(11)?, pair(14)?, pair(17)?, rest.fraction()).ok()?;
    stamp.offset = match rest.0 {
        [] => return Some(stamp),
        [b'Z'] => return Some(Stamp { offset: Some(0), ..stamp }),
        _ => Some(rest.offset()?),
    };
    if rest.0.is_empty() { Some(stamp) } else { None }
}

/// `Mar  5 10:00:00`.
#[inline(always)]
pub fn read_rfc3164(text: &[u8]) -> Option<Stamp> {
    let [_, _, _, b' ', tens, units, b' ', _, _, b':', _, _, b':', _, _] = *text else { return None };
    let pair = |at: usize| Cursor(&text[at..]).pair();
    let day = Cursor(&[if tens == b' ' { b'0' } else { tens }, units]).pair()? as u8;
    let mut stamp = Stamp { month: english_month(&text[..3])?, day, ..Stamp::default() };
    stamp.set_clock(pair(7)?, pair(10)?, pair(13)?, 0).ok()?;
    Some(stamp)
}

/// `20240325T100000Z`, `20240325-100000` or `20240325100000`.
pub fn read_compact(text: &[u8]) -> Option<Stamp> {
    let mut rest = Cursor(text);
    let year = Some((rest.pair()? * 100 + rest.pair()?) as i32);
    let mut stamp = Stamp { year, month: rest.pair()? as u8, day: rest.pair()? as u8, ..Stamp::default() };
    rest.eat(|byte| b"T-_ ".contains(&byte));
    stamp.set_clock(rest.pair()?, rest.pair()?, rest.pair()?, rest.fraction()).ok()?;
    stamp.offset = match rest.0 {
        [] => None,
        [b'Z'] => return Some(Stamp { offset: Some(0), ..stamp }),
        _ => Some(rest.offset()?),
    };
    if rest.0.is_empty() { Some(stamp) } else { None }
}

/// How long after midnight `10:00`, `10:00:05` or `10:00:05.25` is.
#[inline(always)]
pub fn nanos_of_day(text: &str) -> Option<Nanos> {
    let mut rest = Cursor(text.as_bytes());
    let hour = rest.pair()?;
    rest.eat(|byte| byte == b':')?;
    let minute = rest.pair()?;
    let second = if rest.eat(|byte| byte == b':').is_some() { rest.pair()? } else { 0 };
    let mut stamp = Stamp::default();
    stamp.set_clock(hour, minute, second, rest.fraction()).ok()?;
    rest.0.is_empty().then(|| Nanos::from(stamp.second_of_day) * SECOND + Nanos::from(stamp.nanos))
}
