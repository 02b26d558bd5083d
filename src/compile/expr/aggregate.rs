//! Aggregates, such as `sum` and `max`, over the events that carry a label.

use std::cmp::Ordering;

use compact_str::CompactString;
use foldhash::HashSet;

use super::Signature;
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
    Stddev,
    Percentile(Percent),
    /// `count` or `sum` of a condition: how many events it holds for.
    CountTrue,
    /// `avg` of a condition: the share of the events that it holds for.
    ShareTrue,
}

/// From 0 to 100. It is kept as a float's bits, so that it can be hashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Percent(u64);

impl Percent {
    const HALF: Percent = Percent(50_f64.to_bits());

    pub fn new(percent: f64) -> Option<Percent> {
        (0.0..=100.0).contains(&percent).then_some(Percent(percent.to_bits()))
    }

    /// Where it lies among sorted values that are numbered from 0 to `last`.
    pub fn place(self, last: u64) -> f64 {
        last as f64 * f64::from_bits(self.0) / 100.0
    }

    /// It lies on the line between the two nearest values, as numpy's does by default.
    pub fn between(below: Number, above: Option<Number>, place: f64) -> Value<'static> {
        match above {
            Some(above) if place.fract() > 0.0 => {
                Number::Float(below.to_f64() + (above.to_f64() - below.to_f64()) * place.fract()).into_value()
            }
            _ => below.into_value(),
        }
    }
}

impl Aggregate {
    /// It takes the percent as a second argument.
    pub const PERCENTILE: &str = "percentile";

    /// With what each gives.
    pub const NAMED: &[(&str, Aggregate, &str)] = &[
        ("count", Aggregate::Count, "How many events carry the label, have the value, or satisfy the condition."),
        ("distinct", Aggregate::Distinct, "How many different values the labelled events have."),
        ("sum", Aggregate::Sum, "The total over the labelled events, or 0 if there are none."),
        ("avg", Aggregate::Avg, "The mean over the labelled events. Of a condition, the share that it holds for."),
        ("min", Aggregate::Min, "The least number, or else time, of the labelled events."),
        ("max", Aggregate::Max, "The greatest number, or else time, of the labelled events."),
        ("first", Aggregate::First, "The earliest value of the labelled events."),
        ("last", Aggregate::Last, "The latest value of the labelled events."),
        ("list", Aggregate::List, "The values of the labelled events, in order."),
        ("set", Aggregate::Set, "The values of the labelled events, in order and without repeats."),
        ("stddev", Aggregate::Stddev, "The sample standard deviation over the labelled events."),
        ("median", Aggregate::Percentile(Percent::HALF), "The exact median over the labelled events."),
        (Aggregate::PERCENTILE, Aggregate::Percentile(Percent::HALF), "That percentile over the labelled events."),
    ];

    pub fn signatures() -> impl Iterator<Item = Signature> {
        Aggregate::NAMED.iter().map(|&(name, _, summary)| {
            let percent = if name == Aggregate::PERCENTILE { ", 95" } else { "" };
            Signature { name, usage: format!("{name}(a.x{percent})"), summary }
        })
    }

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
    spread: Spread,
}

/// All that an [`Accumulator`] knows, to be saved.
pub struct Totals {
    pub count: i64,
    pub integers: i128,
    /// The sum of the floats, and what rounding has lost from it.
    pub floats: Option<(f64, f64)>,
    pub mean: f64,
    pub squares: f64,
    pub chosen: Value<'static>,
    pub items: Vec<Value<'static>>,
    /// Sorted.
    pub seen: Vec<String>,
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
            spread: Spread::default(),
        }
    }

    pub fn from_totals(aggregate: Aggregate, totals: Totals) -> Accumulator {
        let Totals { count, integers, floats, mean, squares, chosen, items, seen } = totals;
        let compensation = floats.map_or(0.0, |(_, lost)| lost);
        let total = ExactSum { integers, floats: floats.map(|(sum, _)| sum), compensation };
        let seen = seen.into_iter().map(CompactString::from).collect();
        Accumulator { aggregate, count, total, chosen, items, seen, spread: Spread { mean, squares } }
    }

    pub fn to_totals(&self) -> Totals {
        let mut seen: Vec<String> = self.seen.iter().map(ToString::to_string).collect();
        seen.sort_unstable();
        Totals {
            count: self.count,
            integers: self.total.integers,
            floats: self.total.floats.map(|sum| (sum, self.total.compensation)),
            mean: self.spread.mean,
            squares: self.spread.squares,
            chosen: self.chosen.clone(),
            items: self.items.clone(),
            seen,
        }
    }

    /// How many values it keeps one by one.
    pub fn kept_count(&self) -> usize {
        self.items.len().max(self.seen.len())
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
            Aggregate::Percentile(_) => self.items.extend(value.number().map(|_| value.clone().into_owned())),
            Aggregate::Stddev => {
                if let Some(number) = value.number() {
                    self.count += 1;
                    self.spread.add(number.to_f64(), self.count);
                }
            }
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
            Aggregate::Stddev => self.spread.sample_deviation(self.count),
            Aggregate::Percentile(percent) => {
                percentile(self.items.iter().filter_map(Value::number).collect(), percent)
            }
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

fn percentile(mut numbers: Vec<Number>, percent: Percent) -> Value<'static> {
    let Some(last) = numbers.len().checked_sub(1) else { return Value::Missing };
    let place = percent.place(last as u64);
    let order = |a: &Number, b: &Number| a.order(*b).unwrap_or(Ordering::Equal);
    let (_, &mut below, higher) = numbers.select_nth_unstable_by(place as usize, order);
    Percent::between(below, higher.iter().copied().min_by(order), place)
}

/// Welford's method, which stays accurate when the values are large and close together.
#[derive(Clone, Copy, Debug, Default)]
struct Spread {
    mean: f64,
    /// The sum of the squared distances from the mean.
    squares: f64,
}

impl Spread {
    /// `count` includes this one.
    fn add(&mut self, value: f64, count: i64) {
        let distance = value - self.mean;
        self.mean += distance / count as f64;
        self.squares += distance * (value - self.mean);
    }

    fn sample_deviation(self, count: i64) -> Value<'static> {
        if count < 2 { Value::Missing } else { Number::Float((self.squares / (count - 1) as f64).sqrt()).into_value() }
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
