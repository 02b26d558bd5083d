//! Parses durations and quoted texts.

use std::borrow::Cow;

use crate::event::Nanos;
use crate::event::time::UNITS;

/// Each run of digits and the word after it: `1h30min` is `1`, `h` and `30`, `min`.
fn amounts(mut text: &str) -> impl Iterator<Item = (&str, &str)> {
    let numeric = |character: char| character.is_ascii_digit() || character == '.';
    std::iter::from_fn(move || {
        if text.is_empty() {
            return None;
        }
        let (amount, after_amount) = text.split_at(text.find(|character| !numeric(character)).unwrap_or(text.len()));
        let (unit, rest) = after_amount.split_at(after_amount.find(numeric).unwrap_or(after_amount.len()));
        text = rest;
        Some((amount, unit))
    })
}

/// One number and its unit, such as `1.5h`.
struct DurationPart<'t> {
    whole: &'t str,
    decimals: &'t str,
    unit: Nanos,
}

impl<'t> DurationPart<'t> {
    fn new(amount: &'t str, unit: &str) -> Option<DurationPart<'t>> {
        let (whole, decimals) = amount.split_once('.').unwrap_or((amount, "0"));
        if whole.is_empty() || decimals.is_empty() || decimals.contains('.') {
            return None;
        }
        let &(_, unit) = UNITS.iter().find(|&&(name, _)| name == unit)?;
        Some(DurationPart { whole, decimals, unit })
    }

    /// `None` on overflow.
    fn nanos(&self) -> Option<Nanos> {
        let decimals = &self.decimals[..self.decimals.len().min(20)];
        let scale = 10_i128.pow(decimals.len() as u32);
        let fraction = (decimals.parse::<i128>().ok()? * i128::from(self.unit) + scale / 2) / scale;
        self.whole.parse::<Nanos>().ok()?.checked_mul(self.unit)?.checked_add(fraction as Nanos)
    }
}

/// Whether it has the form of a duration, however long.
pub(super) fn is_duration(text: &str) -> bool {
    !text.is_empty() && amounts(text).all(|(amount, unit)| DurationPart::new(amount, unit).is_some())
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DurationError {
    #[error("{}", duration_help(.0))]
    Misspelt(String),
    #[error("the longest duration is 106751d, about 292 years")]
    TooLong,
}

/// `250ms`, `1.5s` or `1h30m`, to the nearest nanosecond. Zero is allowed, also as `0`.
pub fn parse_duration(text: &str) -> Result<Nanos, DurationError> {
    if text == "0" {
        return Ok(0);
    }
    if !is_duration(text) {
        return Err(DurationError::Misspelt(text.into()));
    }
    let mut parts = amounts(text).filter_map(|(amount, unit)| DurationPart::new(amount, unit));
    let total = parts.try_fold(0, |total: Nanos, part| total.checked_add(part.nanos()?));
    total.ok_or(DurationError::TooLong)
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
        if amount.parse::<f64>().is_ok() { Some(format!("{amount}{unit}")) } else { None }
    };
    amounts(text).map(respell).collect::<Option<String>>().filter(|duration| (1..40).contains(&duration.len()))
}

/// The text between the quotes, or `None` if it has an escape that JSON does not.
pub fn unquote(quoted: &str) -> Option<Cow<'_, str>> {
    let mut inside = quoted.chars();
    let quote = inside.next()?;
    inside.next_back();
    if quote != '"' || !quoted.contains('\\') {
        return Some(inside.as_str().into());
    }
    serde_json::from_str::<String>(&quoted.replace('\t', "\\t")).ok().map(Cow::Owned)
}
