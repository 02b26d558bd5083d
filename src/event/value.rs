//! The values of fields and expressions, and how they compare and combine.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::hash::{BuildHasher, Hash, Hasher};

use super::number::{Huge, format_float};
use super::time::{SECOND, WideInstant, Zone, format_time, may_be_iso};
use super::{Arithmetic, Nanos, Number, json};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value<'a> {
    /// An absent field, or a JSON `null`.
    #[default]
    Missing,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// A number that keeps its digits (`1.50`, or an integer beyond `i64`), and the nearest float.
    Spelled(f64, Cow<'a, str>),
    Text(Cow<'a, str>),
    Time(Nanos),
    /// A list or an object from the input, as valid JSON. It is parsed only if a rule looks inside.
    Json(Cow<'a, str>),
    List(Vec<Value<'a>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    #[inline]
    pub fn accepts(self, order: Ordering) -> bool {
        match self {
            Comparison::Equal => order.is_eq(),
            Comparison::NotEqual => order.is_ne(),
            Comparison::Less => order.is_lt(),
            Comparison::LessOrEqual => order.is_le(),
            Comparison::Greater => order.is_gt(),
            Comparison::GreaterOrEqual => order.is_ge(),
        }
    }
}

impl<'a> Value<'a> {
    /// `digits` is a number in JSON's syntax.
    pub fn from_digits(digits: &'a str) -> Value<'a> {
        match digits.parse() {
            Ok(integer) => Value::Int(integer),
            Err(_) => digits.parse().map_or(Value::Missing, |near| Value::Spelled(near, digits.into())),
        }
    }

    #[inline]
    pub fn is_missing(&self) -> bool {
        matches!(self, Value::Missing)
    }

    #[inline]
    pub fn borrowed(&self) -> Value<'_> {
        match self {
            Value::Missing => Value::Missing,
            Value::Bool(truth) => Value::Bool(*truth),
            Value::Int(integer) => Value::Int(*integer),
            Value::Float(float) => Value::Float(*float),
            Value::Time(time) => Value::Time(*time),
            Value::Spelled(near, digits) => Value::Spelled(*near, Cow::Borrowed(digits)),
            Value::Text(text) => Value::Text(Cow::Borrowed(text)),
            Value::Json(text) => Value::Json(Cow::Borrowed(text)),
            Value::List(items) => Value::List(items.iter().map(Value::borrowed).collect()),
        }
    }

    pub fn heap_size(&self) -> usize {
        match self {
            Value::Missing | Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::Time(_) => 0,
            Value::Spelled(_, text) | Value::Text(text) | Value::Json(text) => text.len(),
            Value::List(items) => items.iter().map(|item| size_of::<Value<'_>>() + item.heap_size()).sum(),
        }
    }

    pub fn into_owned(self) -> Value<'static> {
        match self {
            Value::Missing => Value::Missing,
            Value::Bool(truth) => Value::Bool(truth),
            Value::Int(integer) => Value::Int(integer),
            Value::Float(float) => Value::Float(float),
            Value::Time(time) => Value::Time(time),
            Value::Spelled(near, digits) => Value::Spelled(near, digits.into_owned().into()),
            Value::Text(text) => Value::Text(text.into_owned().into()),
            Value::Json(text) => Value::Json(text.into_owned().into()),
            Value::List(items) => Value::List(items.into_iter().map(Value::into_owned).collect()),
        }
    }

    /// The number that this is, or that it plainly spells.
    #[inline]
    pub fn number(&self) -> Option<Number> {
        match self {
            Value::Int(integer) => Some(Number::Int(i128::from(*integer))),
            Value::Float(float) => Some(Number::Float(*float)),
            Value::Spelled(near, _) if near.abs() < i64::MAX as f64 => Some(Number::Float(*near)),
            Value::Spelled(near, digits) => Some(digits.parse().map_or(Number::Float(*near), Number::Int)),
            Value::Text(text) => Number::plain(text),
            _ => None,
        }
    }

    /// This value where text is wanted: text itself, or a number's spelling.
    #[inline]
    pub fn text(&self) -> Option<Cow<'_, str>> {
        match self {
            Value::Text(text) | Value::Spelled(_, text) => Some(Cow::Borrowed(text)),
            Value::Int(_) | Value::Float(_) => Some(self.identity()),
            _ => None,
        }
    }

    /// The items of a list, whether a rule made it or the input had it.
    pub fn items(&self) -> Option<Cow<'_, [Value<'_>]>> {
        match self {
            Value::List(items) => Some(Cow::Borrowed(items)),
            Value::Json(text) => json::items(text).map(Cow::Owned),
            _ => None,
        }
    }

    /// What is not a list counts as a list of one.
    pub fn items_or_self(&self) -> Cow<'_, [Value<'_>]> {
        self.items().unwrap_or(Cow::Borrowed(std::slice::from_ref(self)))
    }

    /// Whether this is a list with an item that equals `wanted`.
    pub fn has_item(&self, wanted: &Value<'_>) -> bool {
        self.items().is_some_and(|items| items.iter().any(|item| wanted.compare(Comparison::Equal, item)))
    }

    /// Two values are the same key, or the same member of a set, when these are equal.
    pub fn identity(&self) -> Cow<'_, str> {
        match self {
            Value::Text(text) => Cow::Borrowed(text),
            Value::Int(integer) => integer.to_string().into(),
            Value::Spelled(_, digits) if is_integer(digits) => Cow::Borrowed(digits),
            Value::Spelled(near, digits) if near.is_infinite() => Huge::of(digits).to_string().into(),
            Value::Float(float) | Value::Spelled(float, _) => format_float(*float).into(),
            Value::Time(time) => format_time(*time).into(),
            Value::Missing | Value::Bool(_) => json::to_string(self).into(),
            Value::Json(_) | Value::List(_) => json::canonical(self).into(),
        }
    }

    /// Equal for any two values that compare `==`. `None` for a value that equals nothing.
    #[inline]
    pub fn equality_hash(&self, seed: &impl BuildHasher) -> Option<u64> {
        let mut hasher = seed.build_hasher();
        match (self.number(), self) {
            (_, Value::Missing) => return None,
            // Adding zero turns -0.0 into 0.0.
            (Some(number), _) => (number.to_f64() + 0.0).to_bits().hash(&mut hasher),
            (None, Value::Text(text)) => text.hash(&mut hasher),
            (None, Value::Time(time)) => time.hash(&mut hasher),
            (None, _) => self.identity().hash(&mut hasher),
        }
        Some(hasher.finish())
    }

    #[inline]
    pub fn compare(&self, comparison: Comparison, other: &Value<'_>) -> bool {
        match (self, other) {
            (Value::Int(a), Value::Int(b)) => comparison.accepts(a.cmp(b)),
            (Value::Text(a), Value::Text(b)) if comparison == Comparison::Equal => a == b,
            _ => self.compare_mixed(comparison, other),
        }
    }

    fn compare_mixed(&self, comparison: Comparison, other: &Value<'_>) -> bool {
        let ordering = !matches!(comparison, Comparison::Equal | Comparison::NotEqual);
        let order = match (self, other) {
            (Value::Missing, _) | (_, Value::Missing) => return false,
            (Value::Text(a), Value::Text(b)) if ordering => self.numeric_order(other).or_else(|| Some(a.cmp(b))),
            (Value::Text(a), Value::Text(b)) => Some(a.cmp(b)),
            (Value::Time(a), Value::Time(b)) => Some(a.cmp(b)),
            (Value::Bool(a), Value::Bool(b)) if !ordering => Some(a.cmp(b)),
            (Value::Json(_) | Value::List(_), Value::Json(_) | Value::List(_)) if !ordering => {
                Some(self.identity().cmp(&other.identity()))
            }
            _ => self.numeric_order(other),
        };
        match order {
            Some(order) => comparison.accepts(order),
            // Values of different kinds are unequal, and have no order.
            None => comparison == Comparison::NotEqual,
        }
    }

    fn numeric_order(&self, other: &Value<'_>) -> Option<Ordering> {
        let order = self.number()?.order(other.number()?)?;
        // Integers too long for an i128 were compared as floats, which can tie. Their digits then decide.
        match (self, other) {
            (Value::Spelled(near, a), Value::Spelled(_, b)) if order.is_eq() && near.is_infinite() => {
                let by_size = Huge::of(a).cmp(&Huge::of(b));
                Some(if *near < 0.0 { by_size.reverse() } else { by_size })
            }
            (Value::Spelled(_, a) | Value::Text(a), Value::Spelled(_, b) | Value::Text(b))
                if order.is_eq() && a.len() > 20 && is_integer(a) && is_integer(b) =>
            {
                let by_size = (a.len(), a).cmp(&(b.len(), b));
                Some(if a.starts_with('-') { by_size.reverse() } else { by_size })
            }
            _ => Some(order),
        }
    }

    /// The instant that this is, or that it spells as an ISO date or date-time.
    #[inline]
    pub fn instant(&self, zone: &Zone) -> Option<WideInstant> {
        match self {
            Value::Time(time) => Some((*time).into()),
            Value::Text(text) if may_be_iso(text) => zone.iso_instant(text),
            _ => None,
        }
    }

    /// This many seconds, to the nearest nanosecond.
    pub fn nanos(&self) -> Option<i128> {
        Some(match self.number()?.calculate(Arithmetic::Multiply, Number::Int(SECOND.into()))? {
            Number::Int(span) => span,
            Number::Float(span) => span.round_ties_even() as i128,
        })
    }

    /// As [`Value::compare`], but an ISO date or date-time is a time beside a time, and when two are ordered.
    #[inline(always)]
    pub fn compare_in(&self, zone: &Zone, comparison: Comparison, other: &Value<'_>) -> bool {
        match (self, other) {
            (Value::Int(a), Value::Int(b)) => comparison.accepts(a.cmp(b)),
            (Value::Text(a), Value::Text(b)) if comparison == Comparison::Equal => a == b,
            _ => self.compare_mixed_in(zone, comparison, other),
        }
    }

    #[inline(never)]
    fn compare_mixed_in(&self, zone: &Zone, comparison: Comparison, other: &Value<'_>) -> bool {
        self.compare_as_times(zone, comparison, other).unwrap_or_else(|| self.compare_mixed(comparison, other))
    }

    fn compare_as_times(&self, zone: &Zone, comparison: Comparison, other: &Value<'_>) -> Option<bool> {
        if let (Value::Text(_), Comparison::NotEqual, Value::Text(_)) = (self, comparison, other) {
            return None;
        }
        Some(comparison.accepts(self.instant(zone)?.cmp(&other.instant(zone)?)))
    }

    /// An ISO date or date-time is a time here, in `zone` if it names none.
    pub fn calculate(&self, zone: &Zone, operator: Arithmetic, other: &Value<'_>) -> Value<'static> {
        let result = match (self.number(), other.number()) {
            (Some(a), Some(b)) => a.calculate(operator, b).map(Number::into_value),
            _ => self.calculate_with_times(zone, operator, other),
        };
        result.unwrap_or_default()
    }

    fn calculate_with_times(&self, zone: &Zone, operator: Arithmetic, other: &Value<'_>) -> Option<Value<'static>> {
        let shifted = match (self.instant(zone), operator, other.instant(zone)) {
            (Some(a), Arithmetic::Subtract, Some(b)) => {
                let seconds = Number::Int(a - b).calculate(Arithmetic::Divide, Number::Int(SECOND.into()));
                return seconds.map(Number::into_value);
            }
            (Some(time), Arithmetic::Add, None) => time.checked_add(other.nanos()?),
            (Some(time), Arithmetic::Subtract, None) => time.checked_sub(other.nanos()?),
            (None, Arithmetic::Add, Some(time)) => time.checked_add(self.nanos()?),
            _ => None,
        };
        shifted?.try_into().ok().map(Value::Time)
    }
}

impl Number {
    /// The result of a calculation. An integer beyond 64 bits has overflowed, and is missing.
    pub fn into_value(self) -> Value<'static> {
        match self {
            Number::Float(float) if float.is_finite() => Value::Float(float),
            Number::Float(_) => Value::Missing,
            Number::Int(integer) => match (i64::try_from(integer), u64::try_from(integer)) {
                (Ok(signed), _) => Value::Int(signed),
                (_, Ok(unsigned)) => Value::Spelled(unsigned as f64, unsigned.to_string().into()),
                _ => Value::Missing,
            },
        }
    }
}

fn is_integer(digits: &str) -> bool {
    !digits.contains(['.', 'e', 'E'])
}
