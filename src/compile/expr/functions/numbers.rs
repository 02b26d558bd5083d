//! The functions on numbers.

use std::cmp::Ordering;

use crate::event::time::{SECOND, Zone};
use crate::event::{Arithmetic, Comparison, Number, Value};

pub fn abs(value: &Value<'_>) -> Option<Value<'static>> {
    let absolute = match value.number()? {
        Number::Int(integer) => Number::Int(integer.checked_abs()?),
        Number::Float(float) => Number::Float(float.abs()),
    };
    Some(absolute.into_value())
}

pub fn round(arguments: &[Value<'_>]) -> Option<Value<'static>> {
    match arguments {
        [value] => to_integer(value, f64::round),
        [value, decimals] => round_to(value, decimals),
        _ => None,
    }
}

pub fn floor(value: &Value<'_>) -> Option<Value<'static>> {
    to_integer(value, f64::floor)
}

pub fn ceil(value: &Value<'_>) -> Option<Value<'static>> {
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

pub fn sqrt(value: &Value<'_>) -> Option<Value<'static>> {
    Some(Number::Float(value.number()?.to_f64().sqrt()).into_value())
}

pub fn ln(value: &Value<'_>) -> Option<Value<'static>> {
    Some(Number::Float(value.number()?.to_f64().ln()).into_value())
}

/// A whole power of an integer is exact if it fits in 64 bits.
pub fn pow(arguments: &[Value<'_>]) -> Option<Value<'static>> {
    let (base, exponent) = (arguments[0].number()?, arguments[1].number()?);
    if let (Number::Int(base), Number::Int(exponent)) = (base, exponent)
        && let Some(exact) = u32::try_from(exponent).ok().and_then(|exponent| base.checked_pow(exponent))
        && let exact = Number::Int(exact).into_value()
        && !exact.is_missing()
    {
        return Some(exact);
    }
    Some(Number::Float(base.to_f64().powf(exponent.to_f64())).into_value())
}

/// The least or the greatest of some numbers, or of some times.
pub fn extreme(values: &[Value<'_>], wanted: Ordering, zone: &Zone) -> Option<Value<'static>> {
    if values.iter().all(|value| value.number().is_some()) {
        let beats = if wanted.is_lt() { Comparison::Less } else { Comparison::Greater };
        return number(values.iter().reduce(|best, value| if value.compare(beats, best) { value } else { best })?);
    }
    let instants: Vec<_> = values.iter().map(|value| value.instant(zone)).collect::<Option<_>>()?;
    let best =
        instants.into_iter().reduce(|best, instant| if instant.cmp(&best) == wanted { instant } else { best })?;
    best.try_into().ok().map(Value::Time)
}

/// Accepts more texts than arithmetic does, such as `007`, ` +1 ` and `1e3`.
pub fn number(value: &Value<'_>) -> Option<Value<'static>> {
    let number = match value {
        Value::Bool(truth) => Number::Int((*truth).into()),
        Value::Time(time) => Number::Int((*time).into()).calculate(Arithmetic::Divide, Number::Int(SECOND.into()))?,
        Value::Text(text) => {
            let text = text.trim();
            let hexadecimal = text.strip_prefix("0x").or(text.strip_prefix("0X"));
            match hexadecimal.map_or_else(|| text.parse::<i128>(), |digits| i128::from_str_radix(digits, 16)) {
                Ok(integer) => return Some(Value::from_digits(&integer.to_string()).into_owned()),
                Err(_) => Number::Float(text.parse().ok()?),
            }
        }
        Value::Int(_) | Value::Float(_) | Value::Spelled(..) => return Some(value.clone().into_owned()),
        Value::Missing | Value::Json(_) | Value::List(_) => return None,
    };
    Some(number.into_value())
}

/// The haversine formula, on a sphere of the Earth's mean radius.
pub fn distance_km(degrees: &[Value<'_>]) -> Option<Value<'static>> {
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
