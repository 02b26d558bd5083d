//! Aggregates, such as `sum` and `max`, over the events that carry a label.

use std::cmp::Ordering;

use compact_str::CompactString;
use foldhash::HashSet;

use crate::event::{Arithmetic, Number, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Aggregate {
    Count,
    Distinct,
    Sum,
    Avg,
    Min,
    Max,
    First,
    Last,
    List,
    Set,
    /// `count` or `sum` of a condition: how many events it holds for.
    CountTrue,
    /// `avg` of a condition: the share of the events that it holds for.
    ShareTrue,
}

impl Aggregate {
    pub const NAMED: &[(&str, Aggregate)] = &[
        ("count", Aggregate::Count),
        ("distinct", Aggregate::Distinct),
        ("sum", Aggregate::Sum),
        ("avg", Aggregate::Avg),
        ("min", Aggregate::Min),
        ("max", Aggregate::Max),
        ("first", Aggregate::First),
        ("last", Aggregate::Last),
        ("list", Aggregate::List),
        ("set", Aggregate::Set),
    ];

    /// What it means when its argument is written as a condition.
    pub fn of_condition(self) -> Aggregate {
        match self {
            Aggregate::Count | Aggregate::Sum => Aggregate::CountTrue,
            Aggregate::Avg => Aggregate::ShareTrue,
            other => other,
        }
    }
}

/// An aggregate of the values so far. Adding one takes constant time.
#[derive(Clone, Debug)]
pub struct Accumulator {
    aggregate: Aggregate,
    count: i64,
    total: ExactSum,
    /// The first, last, least or greatest value.
    chosen: Value<'static>,
    items: Vec<Value<'static>>,
    seen: HashSet<CompactString>,
}

impl Accumulator {
    pub fn new(aggregate: Aggregate) -> Accumulator {
        Accumulator {
            aggregate,
            count: 0,
            total: ExactSum::default(),
            chosen: Value::Missing,
            items: Vec::new(),
            seen: HashSet::default(),
        }
    }

    pub fn add(&mut self, value: Value<'_>) {
        if value.is_missing() {
            return;
        }
        match self.aggregate {
            Aggregate::Count => self.count += 1,
            Aggregate::Distinct => self.count += i64::from(self.is_new(&value)),
            Aggregate::Sum | Aggregate::Avg => {
                if let Some(number) = value.number() {
                    self.count += 1;
                    self.total.add(number);
                }
            }
            Aggregate::CountTrue | Aggregate::ShareTrue => {
                self.count += 1;
                self.total.add(Number::Int(matches!(value, Value::Bool(true)).into()));
            }
            Aggregate::Min => self.keep_if(Ordering::Less, value),
            Aggregate::Max => self.keep_if(Ordering::Greater, value),
            Aggregate::First if !self.chosen.is_missing() => {}
            Aggregate::First | Aggregate::Last => self.chosen = value.into_owned(),
            Aggregate::List => self.items.push(value.into_owned()),
            Aggregate::Set => {
                if self.is_new(&value) {
                    self.items.push(value.into_owned());
                }
            }
        }
    }

    pub fn value(&self) -> Value<'_> {
        match self.aggregate {
            Aggregate::Count | Aggregate::Distinct => Value::Int(self.count),
            Aggregate::Sum | Aggregate::CountTrue => self.total.number().into_value(),
            Aggregate::Avg | Aggregate::ShareTrue => {
                let mean = self.total.number().calculate(Arithmetic::Divide, Number::Int(self.count.into()));
                mean.map_or(Value::Missing, Number::into_value)
            }
            Aggregate::Min | Aggregate::Max | Aggregate::First | Aggregate::Last => self.chosen.borrowed(),
            Aggregate::List | Aggregate::Set => Value::List(self.items.iter().map(Value::borrowed).collect()),
        }
    }

    pub fn finish(self) -> Value<'static> {
        match self.aggregate {
            Aggregate::Min | Aggregate::Max | Aggregate::First | Aggregate::Last => self.chosen,
            Aggregate::List | Aggregate::Set => Value::List(self.items),
            _ => self.value().into_owned(),
        }
    }

    fn is_new(&mut self, value: &Value<'_>) -> bool {
        self.seen.insert(match value {
            Value::Int(integer) => itoa::Buffer::new().format(*integer).into(),
            _ => value.identity().into(),
        })
    }

    /// Keeps `value` if it orders as `wanted` against the one kept so far. Any number is preferred to any time.
    fn keep_if(&mut self, wanted: Ordering, value: Value<'_>) {
        let better = match (value.number(), &value, &self.chosen) {
            (Some(number), _, chosen) => chosen.number().is_none_or(|best| number.order(best) == Some(wanted)),
            (None, Value::Time(time), Value::Time(best)) => time.cmp(best) == wanted,
            (None, Value::Time(_), Value::Missing) => true,
            (None, ..) => false,
        };
        if better {
            self.chosen = match value {
                Value::Text(digits) => Value::from_digits(&digits).into_owned(),
                other => other.into_owned(),
            };
        }
    }
}

/// Integers are added exactly, and floats with Neumaier's compensation, so 0.1 + 0.2 + 0.3 is 0.6.
#[derive(Clone, Copy, Debug, Default)]
struct ExactSum {
    integers: i128,
    floats: Option<f64>,
    compensation: f64,
}

impl ExactSum {
    fn add(&mut self, number: Number) {
        match number {
            Number::Int(integer) => match self.integers.checked_add(integer) {
                Some(sum) => self.integers = sum,
                // An overflow makes the result missing.
                None => self.floats = Some(f64::NAN),
            },
            Number::Float(float) => {
                let before = self.floats.unwrap_or(0.0);
                let sum = before + float;
                self.compensation +=
                    if before.abs() >= float.abs() { (before - sum) + float } else { (float - sum) + before };
                self.floats = Some(sum);
            }
        }
    }

    fn number(mut self) -> Number {
        if self.floats.is_none() {
            return Number::Int(self.integers);
        }
        self.add(Number::Float(self.integers as f64));
        Number::Float(self.floats.unwrap_or(0.0) + self.compensation)
    }
}
