//! The functions of the rule language. A new one is an entry in [`FUNCTIONS`] and the Rust function that it names.
//!
//! A function's result depends only on its arguments and the time zone, so calls with constant arguments are evaluated
//! when the rules are compiled. Anything that reads state is a kind of expression instead.

use std::borrow::Cow;
use std::fmt;
use std::ops::RangeInclusive;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use self::Body::{BinaryTest, OfLocalTime, Unary, UnaryTest, Variadic};
use super::set::Networks;
use crate::event::time::SECOND;
use crate::event::{Arithmetic, Number, Value, json};

/// In the order that error messages list them.
static FUNCTIONS: &[Definition] = &[
    Definition { name: "has", parameters: "x", body: UnaryTest(has) },
    Definition { name: "abs", parameters: "x", body: Unary(abs) },
    Definition { name: "round", parameters: "x, decimals", body: Variadic(1..=2, round) },
    Definition { name: "floor", parameters: "x", body: Unary(floor) },
    Definition { name: "ceil", parameters: "x", body: Unary(ceil) },
    Definition { name: "len", parameters: "x", body: Unary(len) },
    Definition { name: "lower", parameters: "text", body: Unary(lower) },
    Definition { name: "upper", parameters: "text", body: Unary(upper) },
    Definition { name: "contains", parameters: "text, part", body: BinaryTest(contains) },
    Definition { name: Function::STARTS_WITH, parameters: "text, start", body: BinaryTest(starts_with) },
    Definition { name: "ends_with", parameters: "text, end", body: BinaryTest(ends_with) },
    Definition { name: Function::CONCAT, parameters: "a, b, …", body: Variadic(1..=usize::MAX, concat) },
    Definition { name: "number", parameters: "x", body: Unary(number) },
    Definition { name: Function::TEXT, parameters: "x", body: Variadic(1..=1, concat) },
    Definition { name: Function::CIDR, parameters: "ip, \"10.0.0.0/8\"", body: BinaryTest(cidr) },
    Definition { name: "hour", parameters: "time", body: OfLocalTime(hour) },
    Definition { name: "weekday", parameters: "time", body: OfLocalTime(weekday) },
    Definition { name: "distance_km", parameters: "lat1, lon1, lat2, lon2", body: Variadic(4..=4, distance_km) },
];

struct Definition {
    name: &'static str,
    /// As error messages show them.
    parameters: &'static str,
    body: Body,
}

/// What a function takes and gives, and its code. Given a value that it has no use for, a test is false, and any other
/// function gives `None`, which is a missing value.
enum Body {
    UnaryTest(fn(&Value<'_>) -> bool),
    BinaryTest(fn(&Value<'_>, &Value<'_>) -> bool),
    Unary(fn(&Value<'_>) -> Option<Value<'static>>),
    /// With how many arguments it takes.
    Variadic(RangeInclusive<usize>, fn(&[Value<'_>]) -> Option<Value<'static>>),
    /// Takes one time, converted to the rules' time zone.
    OfLocalTime(fn(DateTime) -> Value<'static>),
}

/// A function as a rule calls it.
#[derive(Clone)]
pub struct Function {
    definition: &'static Definition,
    zone: TimeZone,
}

impl Function {
    /// The checker compiles its networks once, if they are constant.
    pub const CIDR: &str = "cidr";
    /// The predicate index can test it.
    pub const STARTS_WITH: &str = "starts_with";
    /// The checker refuses a constant result of either that is too long.
    pub const CONCAT: &str = "concat";
    pub const TEXT: &str = "text";

    pub fn named(name: &str, zone: &TimeZone) -> Option<Function> {
        let definition = FUNCTIONS.iter().find(|definition| definition.name == name)?;
        Some(Function { definition, zone: zone.clone() })
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        FUNCTIONS.iter().map(|definition| definition.name)
    }

    /// The names of those whose results depend on the time zone.
    pub fn names_using_zone() -> impl Iterator<Item = &'static str> {
        FUNCTIONS.iter().filter(|definition| definition.uses_zone()).map(|definition| definition.name)
    }

    pub fn name(&self) -> &'static str {
        self.definition.name
    }

    /// How it is called: `contains(text, part)`.
    pub fn usage(&self) -> String {
        format!("{}({})", self.definition.name, self.definition.parameters)
    }

    pub fn takes(&self, argument_count: usize) -> bool {
        match &self.definition.body {
            UnaryTest(_) | Unary(_) | OfLocalTime(_) => argument_count == 1,
            BinaryTest(_) => argument_count == 2,
            Variadic(counts, _) => counts.contains(&argument_count),
        }
    }

    /// Whether it always gives true or false.
    pub fn is_test(&self) -> bool {
        match self.definition.body {
            UnaryTest(_) | BinaryTest(_) => true,
            Unary(_) | Variadic(..) | OfLocalTime(_) => false,
        }
    }

    /// The checker has made sure that it takes this many arguments.
    #[inline]
    pub fn apply(&self, arguments: &[Value<'_>]) -> Value<'static> {
        match self.definition.body {
            UnaryTest(test) => Value::Bool(test(&arguments[0])),
            BinaryTest(test) => Value::Bool(test(&arguments[0], &arguments[1])),
            Unary(body) => body(&arguments[0]).unwrap_or_default(),
            Variadic(_, body) => body(arguments).unwrap_or_default(),
            OfLocalTime(body) => local_time(&arguments[0], &self.zone).map_or(Value::Missing, body),
        }
    }
}

impl Definition {
    fn uses_zone(&self) -> bool {
        matches!(self.body, OfLocalTime(_))
    }
}

/// A rule's fingerprint includes this, so the zone is shown only where it affects the result.
impl fmt::Debug for Function {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())?;
        if self.definition.uses_zone() {
            write!(out, " in {:?}", self.zone)?;
        }
        Ok(())
    }
}

fn has(value: &Value<'_>) -> bool {
    !value.is_missing()
}

fn abs(value: &Value<'_>) -> Option<Value<'static>> {
    let absolute = match value.number()? {
        Number::Int(integer) => Number::Int(integer.checked_abs()?),
        Number::Float(float) => Number::Float(float.abs()),
    };
    Some(absolute.into_value())
}

fn round(arguments: &[Value<'_>]) -> Option<Value<'static>> {
    match arguments {
        [value] => to_integer(value, f64::round),
        [value, decimals] => round_to(value, decimals),
        _ => None,
    }
}

fn floor(value: &Value<'_>) -> Option<Value<'static>> {
    to_integer(value, f64::floor)
}

fn ceil(value: &Value<'_>) -> Option<Value<'static>> {
    to_integer(value, f64::ceil)
}

fn to_integer(value: &Value<'_>, rounding: fn(f64) -> f64) -> Option<Value<'static>> {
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
            // The point is moved in the decimal text, because 1.005 * 100.0 is just under 100.5 and would round down.
            let shift = |float: f64, places: f64| format!("{float}e{places}").parse::<f64>().ok();
            let shifted = shift(float, decimals)?;
            Number::Float(if shifted.is_finite() { shift(shifted.round(), -decimals)? } else { float })
        }
    };
    Some(rounded.into_value())
}

fn len(value: &Value<'_>) -> Option<Value<'static>> {
    let length = match value {
        Value::Json(text) if text.starts_with('{') => json::members(text)?.len(),
        Value::Json(_) | Value::List(_) => value.items()?.len(),
        _ => value.text()?.chars().count(),
    };
    Some(Value::Int(length as i64))
}

fn lower(value: &Value<'_>) -> Option<Value<'static>> {
    Some(Value::Text(value.text()?.to_lowercase().into()))
}

fn upper(value: &Value<'_>) -> Option<Value<'static>> {
    Some(Value::Text(value.text()?.to_uppercase().into()))
}

fn contains(whole: &Value<'_>, part: &Value<'_>) -> bool {
    test_texts(whole, part, |whole, part| whole.contains(part)) || whole.has_item(part)
}

fn starts_with(text: &Value<'_>, start: &Value<'_>) -> bool {
    test_texts(text, start, |text, start| text.starts_with(start))
}

fn ends_with(text: &Value<'_>, end: &Value<'_>) -> bool {
    test_texts(text, end, |text, end| text.ends_with(end))
}

fn test_texts(first: &Value<'_>, second: &Value<'_>, test: impl Fn(&str, &str) -> bool) -> bool {
    match (first.text(), second.text()) {
        (Some(first), Some(second)) => test(&first, &second),
        _ => false,
    }
}

/// A result that is too long is missing, as a number that overflows is. Each `text([…])` around another can double the
/// escapes, so a short rule could otherwise fill the memory.
fn concat(parts: &[Value<'_>]) -> Option<Value<'static>> {
    const MAX_BYTES: usize = 16 << 20;
    let mut text = String::new();
    for part in parts {
        text += &to_text(part)?;
        if text.len() > MAX_BYTES {
            return None;
        }
    }
    Some(Value::Text(text.into()))
}

fn to_text<'a>(value: &'a Value<'_>) -> Option<Cow<'a, str>> {
    match value {
        Value::Missing => None,
        Value::Json(_) | Value::List(_) => Some(json::to_string(value).into()),
        _ => value.text().or_else(|| Some(value.identity())),
    }
}

/// Accepts more texts than arithmetic does, such as `007`, ` +1 ` and `1e3`.
fn number(value: &Value<'_>) -> Option<Value<'static>> {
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
        Value::Int(_) | Value::Float(_) | Value::Spelled(..) => return Some(value.clone().into_owned()),
        Value::Missing | Value::Json(_) | Value::List(_) => return None,
    };
    Some(number.into_value())
}

fn cidr(address: &Value<'_>, networks: &Value<'_>) -> bool {
    Networks::new(networks).is_ok_and(|networks| networks.contains(address))
}

fn hour(local: DateTime) -> Value<'static> {
    Value::Int(local.hour().into())
}

fn weekday(local: DateTime) -> Value<'static> {
    Value::Int(local.weekday().to_monday_one_offset().into())
}

/// A time, or text in RFC 3339's form, as the clocks of `zone` show it. Text with no offset is local already.
fn local_time(value: &Value<'_>, zone: &TimeZone) -> Option<DateTime> {
    match value {
        Value::Time(time) => Some(zone.to_datetime(Timestamp::from_nanosecond((*time).into()).ok()?)),
        Value::Text(text) => match text.parse::<Timestamp>() {
            Ok(instant) => Some(zone.to_datetime(instant)),
            Err(_) => text.parse::<DateTime>().ok(),
        },
        _ => None,
    }
}

/// The haversine formula, on a sphere of the Earth's mean radius.
fn distance_km(degrees: &[Value<'_>]) -> Option<Value<'static>> {
    const EARTH_RADIUS_KM: f64 = 6371.0088;
    let [lat1, lon1, lat2, lon2] = degrees else { return None };
    let radians = |angle: &Value<'_>| Some(angle.number()?.to_f64().to_radians());
    let lat1 = radians(lat1)?;
    let lon1 = radians(lon1)?;
    let lat2 = radians(lat2)?;
    let lon2 = radians(lon2)?;
    let haversine = |angle: f64| (angle / 2.0).sin().powi(2);
    let between = haversine(lat2 - lat1) + lat1.cos() * lat2.cos() * haversine(lon2 - lon1);
    Some(Number::Float(2.0 * EARTH_RADIUS_KM * between.clamp(0.0, 1.0).sqrt().asin()).into_value())
}
