//! The built-in functions of single values.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::Networks;
use crate::event::time::SECOND;
use crate::event::{Arithmetic, Comparison, Number, Value, json};

#[derive(Clone, Debug)]
pub enum Function {
    Has,
    Abs,
    Round,
    Floor,
    Ceil,
    Len,
    Lower,
    Upper,
    Contains,
    StartsWith,
    EndsWith,
    Concat,
    Number,
    Text,
    Cidr,
    Hour(TimeZone),
    Weekday(TimeZone),
    DistanceKm,
}

impl Function {
    /// How each is called.
    pub const USAGES: &[&str] = &[
        "has(x)",
        "abs(x)",
        "round(x, decimals)",
        "floor(x)",
        "ceil(x)",
        "len(x)",
        "lower(text)",
        "upper(text)",
        "contains(text, part)",
        "starts_with(text, start)",
        "ends_with(text, end)",
        "concat(a, b, …)",
        "number(x)",
        "text(x)",
        "cidr(ip, \"10.0.0.0/8\")",
        "hour(time)",
        "weekday(time)",
        "distance_km(lat1, lon1, lat2, lon2)",
    ];

    /// The function, and how many arguments it takes.
    pub fn named(name: &str, zone: &TimeZone) -> Option<(Function, RangeInclusive<usize>)> {
        Some(match name {
            "has" => (Function::Has, 1..=1),
            "abs" => (Function::Abs, 1..=1),
            "round" => (Function::Round, 1..=2),
            "floor" => (Function::Floor, 1..=1),
            "ceil" => (Function::Ceil, 1..=1),
            "len" => (Function::Len, 1..=1),
            "lower" => (Function::Lower, 1..=1),
            "upper" => (Function::Upper, 1..=1),
            "contains" => (Function::Contains, 2..=2),
            "starts_with" => (Function::StartsWith, 2..=2),
            "ends_with" => (Function::EndsWith, 2..=2),
            "concat" => (Function::Concat, 1..=usize::MAX),
            "number" => (Function::Number, 1..=1),
            "text" => (Function::Text, 1..=1),
            "cidr" => (Function::Cidr, 2..=2),
            "hour" => (Function::Hour(zone.clone()), 1..=1),
            "weekday" => (Function::Weekday(zone.clone()), 1..=1),
            "distance_km" => (Function::DistanceKm, 4..=4),
            _ => return None,
        })
    }

    /// Whether it always gives true or false.
    pub fn is_test(&self) -> bool {
        matches!(self, Function::Has | Function::Contains | Function::StartsWith | Function::EndsWith | Function::Cidr)
    }

    /// Given a value that it has no use for, a test is false and any other function is missing.
    pub fn apply(&self, arguments: &[Value<'_>]) -> Value<'static> {
        let both_texts = |test: fn(&str, &str) -> bool, a: &Value<'_>, b: &Value<'_>| {
            a.text().zip(b.text()).is_some_and(|(a, b)| test(&a, &b))
        };
        let owned = |text: String| Value::Text(text.into());
        let result = match (self, arguments) {
            (Function::Has, [x]) => Some(Value::Bool(!x.is_missing())),
            (Function::Abs, [x]) => x.number().and_then(absolute),
            (Function::Round, [x]) => whole(x, f64::round),
            (Function::Round, [x, decimals]) => round_to(x, decimals),
            (Function::Floor, [x]) => whole(x, f64::floor),
            (Function::Ceil, [x]) => whole(x, f64::ceil),
            (Function::Len, [x]) => length(x).map(|length| Value::Int(length as i64)),
            (Function::Lower, [x]) => x.text().map(|text| owned(text.to_lowercase())),
            (Function::Upper, [x]) => x.text().map(|text| owned(text.to_uppercase())),
            (Function::Contains, [x, part]) => {
                Some(Value::Bool(both_texts(|a, b| a.contains(b), x, part) || has_item(x, part)))
            }
            (Function::StartsWith, [x, start]) => Some(Value::Bool(both_texts(|a, b| a.starts_with(b), x, start))),
            (Function::EndsWith, [x, end]) => Some(Value::Bool(both_texts(|a, b| a.ends_with(b), x, end))),
            (Function::Concat | Function::Text, _) => joined(arguments).map(owned),
            (Function::Number, [x]) => to_number(x),
            (Function::Cidr, [address, networks]) => {
                Some(Value::Bool(Networks::new(networks).is_ok_and(|networks| networks.contains(address))))
            }
            (Function::Hour(zone), [x]) => local_time(x, zone).map(|local| Value::Int(local.hour().into())),
            (Function::Weekday(zone), [x]) => {
                local_time(x, zone).map(|local| Value::Int(local.weekday().to_monday_one_offset().into()))
            }
            (Function::DistanceKm, [lat1, lon1, lat2, lon2]) => distance_km([lat1, lon1, lat2, lon2]),
            _ => None,
        };
        result.unwrap_or_default()
    }
}

pub(super) fn has_item(list: &Value<'_>, wanted: &Value<'_>) -> bool {
    list.items().is_some_and(|items| items.iter().any(|item| wanted.compare(Comparison::Equal, item)))
}

fn absolute(number: Number) -> Option<Value<'static>> {
    Some(match number {
        Number::Int(integer) => Number::Int(integer.checked_abs()?).into_value(),
        Number::Float(float) => Number::Float(float.abs()).into_value(),
    })
}

fn whole(value: &Value<'_>, rounding: fn(f64) -> f64) -> Option<Value<'static>> {
    Some(match value.number()? {
        Number::Float(float) if float.abs() < i64::MAX as f64 => Value::Int(rounding(float) as i64),
        already_whole => already_whole.into_value(),
    })
}

/// Halves go away from zero. Negative `decimals` round to tens, hundreds and so on.
fn round_to(value: &Value<'_>, decimals: &Value<'_>) -> Option<Value<'static>> {
    let decimals = decimals.number()?.to_f64();
    if decimals.fract() != 0.0 {
        return None;
    }
    let rounded = match value.number()? {
        Number::Int(integer) => {
            let unit = 10_i128.checked_pow(-decimals.min(0.0) as u32)?;
            Number::Int(integer.checked_add(integer.signum() * (unit / 2))? / unit * unit)
        }
        Number::Float(float) => {
            // Moving the point in the decimal spelling keeps 1.005 a half, which multiplying would not.
            let shift = |float: f64, places: f64| format!("{float}e{places}").parse::<f64>().ok();
            let shifted = shift(float, decimals)?;
            Number::Float(if shifted.is_finite() { shift(shifted.round(), -decimals)? } else { float })
        }
    };
    Some(rounded.into_value())
}

fn length(value: &Value<'_>) -> Option<usize> {
    match value {
        Value::Json(text) if text.starts_with('{') => json::members(text).map(|members| members.len()),
        Value::Json(_) | Value::List(_) => value.items().map(|items| items.len()),
        _ => value.text().map(|text| text.chars().count()),
    }
}

/// Text overflows as numbers do, since each `text([…])` around another can double its escapes.
fn joined(parts: &[Value<'_>]) -> Option<String> {
    const MAX_BYTES: usize = 16 << 20;
    parts
        .iter()
        .try_fold(String::new(), |text, part| Some(text + &spelling(part)?).filter(|text| text.len() <= MAX_BYTES))
}

fn spelling<'a>(value: &'a Value<'_>) -> Option<Cow<'a, str>> {
    match value {
        Value::Missing => None,
        Value::Json(_) | Value::List(_) => Some(json::to_string(value).into()),
        _ => value.text().or_else(|| Some(value.identity())),
    }
}

/// More willing than arithmetic is: it reads `007`, ` +1 ` and `1e3`.
fn to_number(value: &Value<'_>) -> Option<Value<'static>> {
    let number = match value {
        Value::Bool(truth) => Number::Int((*truth).into()),
        Value::Time(time) => Number::Int((*time).into()).calculate(Arithmetic::Divide, Number::Int(SECOND.into()))?,
        Value::Text(text) => {
            let text = text.trim();
            match text.parse::<i128>() {
                Ok(integer) => return Some(Value::from_digits(&integer.to_string()).into_owned()),
                Err(_) => Number::Float(text.parse().ok()?),
            }
        }
        _ => return value.number().map(|_| value.clone().into_owned()),
    };
    Some(number.into_value())
}

/// A time, or text in RFC 3339's form, as the clocks of `zone` show it.
fn local_time(value: &Value<'_>, zone: &TimeZone) -> Option<DateTime> {
    match value {
        Value::Time(time) => Some(zone.to_datetime(Timestamp::from_nanosecond((*time).into()).ok()?)),
        Value::Text(text) => text.parse().map(|instant| zone.to_datetime(instant)).or_else(|_| text.parse()).ok(),
        _ => None,
    }
}

/// The haversine formula, on a sphere of the Earth's mean radius.
fn distance_km(degrees: [&Value<'_>; 4]) -> Option<Value<'static>> {
    const EARTH_RADIUS_KM: f64 = 6371.0088;
    let [lat1, lon1, lat2, lon2] = degrees.map(|angle| Some(angle.number()?.to_f64().to_radians()));
    let (lat1, lon1, lat2, lon2) = (lat1?, lon1?, lat2?, lon2?);
    let haversine = |angle: f64| (angle / 2.0).sin().powi(2);
    let between = haversine(lat2 - lat1) + lat1.cos() * lat2.cos() * haversine(lon2 - lon1);
    Some(Number::Float(2.0 * EARTH_RADIUS_KM * between.clamp(0.0, 1.0).sqrt().asin()).into_value())
}
