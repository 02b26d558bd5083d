//! Parses a date and time in any unambiguous spelling. Each number or word is recognised by its own form.

use smallvec::SmallVec;

use super::cursor::Cursor;
use super::month_names::{is_weekday, month_named};
use super::{BadTime, Stamp, Zone};

const JOINING_WORDS: [&str; 8] = ["t", "at", "st", "nd", "rd", "th", "de", "um"];

#[derive(Clone, Copy)]
enum Part {
    /// One or two digits: a day, a month or a year.
    Short(u8),
    Year(i32),
    Month(u8),
}

#[derive(Default)]
struct Parts<'a> {
    date: SmallVec<[Part; 3]>,
    dotted: bool,
    clock: Option<TimeOfDay>,
    offset: Option<i32>,
    zone: Option<&'a str>,
}

#[derive(Clone, Copy, Default)]
struct TimeOfDay {
    hour: u32,
    minute: u32,
    second: u32,
    nanos: u32,
}

pub fn read(text: &str, zone: &Zone) -> Result<Stamp, BadTime> {
    use Part::{Month, Short, Year};
    let parts = split(text).ok_or(BadTime::Unreadable)?;
    let (year, month, day, unordered) = match parts.date[..] {
        [Year(year), Short(month) | Month(month), Short(day)]
        | [Short(day), Month(month), Year(year)]
        | [Month(month), Short(day), Year(year)] => (Some(year), month, day, false),
        // Nobody writes the month first between dots.
        [Short(day), Short(month), Year(year)] => (Some(year), month, day, !parts.dotted && day != month),
        [Short(day), Month(month), Short(year)] | [Month(month), Short(day), Short(year)] => {
            (Some(i32::from(year) + if year < 70 { 2000 } else { 1900 }), month, day, false)
        }
        [Month(month), Short(day)] | [Short(day), Month(month)] if parts.clock.is_some() => (None, month, day, false),
        [] if parts.clock.is_some() => return Err(BadTime::NoDate),
        _ => return Err(BadTime::Unreadable),
    };
    let TimeOfDay { hour, minute, second, nanos } = parts.clock.unwrap_or_default();
    let mut stamp = Stamp { year, month, day, unordered, ..Stamp::default() };
    stamp.set_clock(hour, minute, second, nanos)?;
    stamp.offset = match (parts.offset, parts.zone) {
        (None, Some(name)) => Some(zone.offset_named(name, &stamp)?),
        (offset, _) => offset,
    };
    Ok(stamp)
}

fn split(text: &str) -> Option<Parts<'_>> {
    let mut parts = Parts::default();
    let mut rest = Cursor(text.as_bytes());
    while !rest.0.is_empty() {
        let before_clock = parts.clock.is_none();
        let unread = &text[text.len() - rest.0.len()..];
        match rest.peek() {
            b'0'..=b'9' => read_number(&mut rest, &mut parts)?,
            b'+' | b'-' if !before_clock && parts.offset.is_none() => parts.offset = Some(rest.offset()?),
            _ if let Some((half, length)) = dotted_half_of_day(unread) => {
                rest.0 = &rest.0[length..];
                read_word(half, &mut parts)?;
            }
            _ if unread.starts_with(char::is_alphabetic) => {
                let in_name = |letter: char| letter.is_alphabetic() || (!before_clock && matches!(letter, '/' | '_'));
                let word = &unread[..unread.find(|letter| !in_name(letter)).unwrap_or(unread.len())];
                rest.0 = &rest.0[word.len()..];
                read_word(word, &mut parts)?;
            }
            b' ' | b'\t' | b',' | b'[' | b']' | b'(' | b')' => rest.0 = &rest.0[1..],
            separator @ (b'-' | b'/' | b'.' | b':' | b'_' | b'@') if before_clock => {
                parts.dotted |= separator == b'.';
                rest.0 = &rest.0[1..];
            }
            // Only a no-break space is allowed.
            _ => rest.0 = ["\u{a0}", "\u{202f}"].iter().find_map(|space| rest.0.strip_prefix(space.as_bytes()))?,
        }
    }
    Some(parts)
}

/// `am` or `pm`, and its length, if `text` starts with `a.m.`, `p. m.` or the like.
fn dotted_half_of_day(text: &str) -> Option<(&'static str, usize)> {
    let half = match text.as_bytes() {
        [b'a' | b'A', b'.', ..] => "am",
        [b'p' | b'P', b'.', ..] => "pm",
        _ => return None,
    };
    let rest = text[2..].trim_start().strip_prefix(['m', 'M'])?;
    Some((half, text.len() - rest.strip_prefix('.').unwrap_or(rest).len()))
}

fn read_number(rest: &mut Cursor<'_>, parts: &mut Parts<'_>) -> Option<()> {
    match rest.number(9)? {
        (hour, 1 | 2) if rest.peek() == b':' && parts.clock.is_none() => {
            rest.eat(|byte| byte == b':');
            let mut clock = TimeOfDay { hour, minute: rest.pair()?, ..TimeOfDay::default() };
            if rest.eat(|byte| byte == b':').is_some() {
                clock.second = rest.pair()?;
                clock.nanos = rest.fraction();
            }
            parts.clock = Some(clock);
        }
        _ if parts.date.len() == 3 => return None,
        (short, 1 | 2) => parts.date.push(Part::Short(short as u8)),
        (date, 8) if parts.date.is_empty() => {
            parts.date.extend([
                Part::Year(date as i32 / 10_000),
                Part::Short((date / 100 % 100) as u8),
                Part::Short((date % 100) as u8),
            ]);
        }
        (year, 4) => parts.date.push(Part::Year(year as i32)),
        _ => return None,
    }
    Some(())
}

fn read_word<'a>(word: &'a str, parts: &mut Parts<'a>) -> Option<()> {
    let is_one_of = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(word));
    if let Some(month) = month_named(word)
        && parts.date.len() < 3
    {
        parts.date.push(Part::Month(month));
    } else if is_weekday(word.as_bytes()) || (parts.clock.is_none() && is_one_of(&JOINING_WORDS)) {
        // It adds nothing to the date.
    } else if let Some(clock) = &mut parts.clock
        && clock.hour <= 12
        && is_one_of(&["am", "pm"])
    {
        clock.hour = clock.hour % 12 + if is_one_of(&["pm"]) { 12 } else { 0 };
    } else if parts.zone.is_none() && (word.starts_with(char::is_uppercase) || word == "z") {
        parts.zone = Some(word);
    } else if parts.offset.is_none() {
        // Other words are allowed only after an offset, as in `+0100 (Central European Time)`.
        return None;
    }
    Some(())
}
