//! What durations and quoted texts mean.

use std::borrow::Cow;

use crate::event::Nanos;
use crate::event::time::SECOND;

const UNITS: [(&str, Nanos); 7] = [
    ("ns", 1),
    ("us", 1_000),
    ("ms", 1_000_000),
    ("s", SECOND),
    ("m", 60 * SECOND),
    ("h", 3_600 * SECOND),
    ("d", 86_400 * SECOND),
];

/// Each run of digits and the word after it: `1h30min` is `1`, `h` and `30`, `min`.
fn amounts(mut text: &str) -> impl Iterator<Item = (&str, &str)> {
    let numeric = |character: char| character.is_ascii_digit() || character == '.';
    std::iter::from_fn(move || {
        let (amount, rest) = text.split_at(text.find(|character| !numeric(character)).unwrap_or(text.len()));
        let unit;
        (unit, text) = rest.split_at(rest.find(numeric).unwrap_or(rest.len()));
        Some((amount, unit)).filter(|&part| part != ("", ""))
    })
}

/// Each part's whole digits, decimals and unit, or `None` where it is not a part of a duration.
pub(super) fn duration_parts(text: &str) -> impl Iterator<Item = Option<(&str, &str, Nanos)>> {
    amounts(text).map(|(amount, unit)| {
        let (whole, decimals) = amount.split_once('.').unwrap_or((amount, "0"));
        let &(_, size) = UNITS.iter().find(|&&(known, _)| known == unit)?;
        (!whole.is_empty() && !decimals.is_empty() && !decimals.contains('.')).then_some((whole, decimals, size))
    })
}

/// `250ms`, `1.5s` or `1h30m`, to the nearest nanosecond. Zero is allowed, also as `0`. The error is the remedy.
pub fn parse_duration(text: &str) -> Result<Nanos, String> {
    if text == "0" {
        return Ok(0);
    }
    if text.is_empty() || duration_parts(text).any(|part| part.is_none()) {
        return Err(duration_help(text));
    }
    let total = duration_parts(text).flatten().try_fold(0, |total: Nanos, (whole, decimals, size)| {
        let decimals = &decimals[..decimals.len().min(20)];
        let scale = 10_i128.pow(decimals.len() as u32);
        let fraction = (decimals.parse::<i128>().ok()? * i128::from(size) + scale / 2) / scale;
        total.checked_add(whole.parse::<Nanos>().ok()?.checked_mul(size)?)?.checked_add(fraction as Nanos)
    });
    total.ok_or_else(|| "the longest duration is 106751d, about 292 years".into())
}

pub(super) fn duration_help(text: &str) -> String {
    match respelled_duration(text) {
        Some(duration) => format!("write `{duration}`"),
        None => "a duration is a number and a unit (ns, us, ms, s, m, h or d), as in `30s`, `1.5h` or `1h30m`".into(),
    }
}

/// `5min` or `2 Hours` as a rule spells it.
pub(super) fn respelled_duration(text: &str) -> Option<String> {
    let respell = |(amount, unit): (&str, &str)| {
        let unit = match unit.trim().to_lowercase().as_str() {
            "ns" | "nanos" | "nanosecond" | "nanoseconds" => "ns",
            "us" | "µs" | "μs" | "micros" | "microsecond" | "microseconds" => "us",
            "ms" | "msec" | "millis" | "millisecond" | "milliseconds" => "ms",
            "s" | "sec" | "secs" | "second" | "seconds" => "s",
            "m" | "min" | "mins" | "minute" | "minutes" => "m",
            "h" | "hr" | "hrs" | "hour" | "hours" => "h",
            "d" | "day" | "days" => "d",
            "w" | "week" | "weeks" => return Some(format!("{}d", amount.parse::<f64>().ok()? * 7.0)),
            _ => return None,
        };
        amount.parse::<f64>().ok().map(|_| format!("{amount}{unit}"))
    };
    amounts(text).map(respell).collect::<Option<String>>().filter(|duration| (1..40).contains(&duration.len()))
}

/// The text between the quotes, or `None` if it has an escape that JSON does not.
pub fn unquote(quoted: &str) -> Option<Cow<'_, str>> {
    let mut inside = quoted.chars();
    let (quote, _) = (inside.next()?, inside.next_back());
    if quote != '"' || !quoted.contains('\\') {
        return Some(inside.as_str().into());
    }
    serde_json::from_str::<String>(&quoted.replace('\t', "\\t")).ok().map(Cow::Owned)
}
