//! Any spelling of a date that can mean only one thing: its parts are told apart by their shape.

use smallvec::SmallVec;

use super::stamp::Cursor;
use super::{BadTime, Stamp, Zone};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

fn position_among(names: &[&str], word: &[u8]) -> Option<usize> {
    let begins = |name: &&str| name.as_bytes().get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    names.iter().position(begins).filter(|_| word.len() >= 3)
}

pub fn month_named(word: &[u8]) -> Option<u8> {
    position_among(&MONTHS, word).map(|position| position as u8 + 1)
}

#[derive(Clone, Copy)]
enum Part {
    Short(u8),
    Year(i32),
    Month(u8),
}

#[derive(Default)]
struct Parts<'a> {
    date: SmallVec<[Part; 3]>,
    dotted: bool,
    clock: Option<[u32; 3]>,
    nanos: u32,
    offset: Option<i32>,
    zone: Option<&'a str>,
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
        _ => return Err(BadTime::Unreadable),
    };
    let mut stamp = Stamp { year, month, day, unordered, nanos: parts.nanos, ..Stamp::default() };
    let [hour, minute, second] = parts.clock.unwrap_or_default();
    stamp.set_clock(hour, minute, second)?;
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
        match rest.peek() {
            b'0'..=b'9' => read_number(&mut rest, &mut parts)?,
            b'+' | b'-' if !before_clock && parts.offset.is_none() => parts.offset = Some(rest.offset()?),
            b'a'..=b'z' | b'A'..=b'Z' => {
                let in_name = |byte: &&u8| byte.is_ascii_alphabetic() || (!before_clock && b"/_".contains(byte));
                let start = text.len() - rest.0.len();
                let word = &text[start..start + rest.0.iter().take_while(in_name).count()];
                rest.0 = &rest.0[word.len()..];
                read_word(word, &mut parts)?;
            }
            b' ' | b'\t' | b',' | b'[' | b']' | b'(' | b')' => rest.0 = &rest.0[1..],
            separator @ (b'-' | b'/' | b'.' | b':' | b'_' | b'@') if before_clock => {
                parts.dotted |= separator == b'.';
                rest.0 = &rest.0[1..];
            }
            _ => rest.0 = ["\u{a0}", "\u{202f}"].iter().find_map(|space| rest.0.strip_prefix(space.as_bytes()))?,
        }
    }
    Some(parts)
}

fn read_number(rest: &mut Cursor<'_>, parts: &mut Parts<'_>) -> Option<()> {
    match rest.number(5)? {
        (hour, 1 | 2) if rest.peek() == b':' && parts.clock.is_none() => {
            let mut after_colon = || rest.eat(|byte| byte == b':').map(|_| rest.pair());
            let (minute, second) = (after_colon()??, after_colon());
            parts.clock = Some([hour, minute, second.unwrap_or(Some(0))?]);
            parts.nanos = second.map_or(0, |_| rest.fraction());
        }
        _ if parts.date.len() == 3 => return None,
        (short, 1 | 2) => parts.date.push(Part::Short(short as u8)),
        (year, 4) => parts.date.push(Part::Year(year as i32)),
        _ => return None,
    }
    Some(())
}

fn read_word<'a>(word: &'a str, parts: &mut Parts<'a>) -> Option<()> {
    let is = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(word));
    match (month_named(word.as_bytes()), &mut parts.clock) {
        (Some(month), _) if parts.date.len() < 3 => parts.date.push(Part::Month(month)),
        _ if position_among(&WEEKDAYS, word.as_bytes()).is_some() => {}
        (_, None) if is(&["t", "at", "st", "nd", "rd", "th"]) => {}
        (_, Some([hour @ 0..=12, ..])) if is(&["am", "pm"]) => *hour = *hour % 12 + if is(&["pm"]) { 12 } else { 0 },
        _ if parts.zone.is_none() && word.starts_with(|first: char| first.is_uppercase() || word == "z") => {
            parts.zone = Some(word);
        }
        _ if parts.offset.is_some() => {}
        _ => return None,
    }
    Some(())
}
