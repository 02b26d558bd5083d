//! The functions of the rule language. A new one is an entry in [`FUNCTIONS`] and the Rust function that it names.
//!
//! A function's result depends only on its arguments and the input's settings for times, so calls with constant
//! arguments are evaluated when the rules are compiled. Anything that reads state is a kind of expression instead.

mod networks;
mod numbers;
mod prepared;
mod text;
mod times;

use std::cmp::Ordering;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use jiff::civil::DateTime;
pub use prepared::BadArgument;
use prepared::Prepared;
pub use times::TimeSettings;

use self::Body::*;
use super::text_patterns::Place;
use super::{Regex, StepBudget};
use crate::event::Value;

/// In the order that error messages list them.
static FUNCTIONS: &[Definition] = &[
    Definition { name: Function::HAS, parameters: "x", body: UnaryTest(|value| !value.is_missing()) },
    Definition { name: "if", parameters: "condition, a, b", body: Variadic(3..=3, choose) },
    Definition { name: Function::ABS, parameters: "x", body: Unary(numbers::abs) },
    Definition { name: "round", parameters: "x, decimals", body: Variadic(1..=2, numbers::round) },
    Definition { name: "floor", parameters: "x", body: Unary(numbers::floor) },
    Definition { name: "ceil", parameters: "x", body: Unary(numbers::ceil) },
    Definition { name: "sqrt", parameters: "x", body: Unary(numbers::sqrt) },
    Definition { name: "pow", parameters: "x, exponent", body: Variadic(2..=2, numbers::pow) },
    Definition { name: "ln", parameters: "x", body: Unary(numbers::ln) },
    Definition { name: "least", parameters: "a, b, …", body: Extreme(Ordering::Less) },
    Definition { name: "greatest", parameters: "a, b, …", body: Extreme(Ordering::Greater) },
    Definition { name: Function::LEN, parameters: "x", body: Unary(text::len) },
    Definition { name: Function::LOWER, parameters: "text", body: Unary(text::lower) },
    Definition { name: Function::UPPER, parameters: "text", body: Unary(text::upper) },
    Definition { name: Function::TRIM, parameters: "text", body: Unary(text::trim) },
    Definition { name: Function::CONTAINS, parameters: "text, part", body: HasPart(Place::Anywhere) },
    Definition { name: Function::STARTS_WITH, parameters: "text, start", body: HasPart(Place::Start) },
    Definition { name: Function::ENDS_WITH, parameters: "text, end", body: HasPart(Place::End) },
    Definition { name: Function::CONCAT, parameters: "a, b, …", body: Variadic(1..=usize::MAX, text::concat) },
    Definition { name: Function::SPLIT, parameters: "text, separator", body: Variadic(2..=2, text::split) },
    Definition { name: "substring", parameters: "text, start, length", body: Variadic(2..=3, text::substring) },
    Definition { name: "replace", parameters: "text, old, new", body: Variadic(3..=3, text::replace) },
    Definition { name: "replace_matches", parameters: "text, 'regex', new", body: WithRegex(3, text::replace_matches) },
    Definition { name: "extract", parameters: "text, 'regex'", body: WithRegex(2, text::extract) },
    Definition { name: "number", parameters: "x", body: Unary(numbers::number) },
    Definition { name: Function::TEXT, parameters: "x", body: Variadic(1..=1, text::concat) },
    Definition { name: Function::CIDR, parameters: "ip, \"10.0.0.0/8\"", body: BinaryTest(networks::cidr) },
    Definition { name: Function::SUBNET, parameters: "ip, 24, 64", body: Variadic(2..=3, networks::subnet) },
    Definition { name: "time", parameters: "x, format", body: Time },
    Definition { name: "date", parameters: "time", body: OfLocalTime(times::date) },
    Definition { name: "minute", parameters: "time", body: OfLocalTime(times::minute) },
    Definition { name: "hour", parameters: "time", body: OfLocalTime(times::hour) },
    Definition { name: "weekday", parameters: "time", body: OfLocalTime(times::weekday) },
    Definition { name: "day", parameters: "time", body: OfLocalTime(times::day) },
    Definition { name: "month", parameters: "time", body: OfLocalTime(times::month) },
    Definition { name: "year", parameters: "time", body: OfLocalTime(times::year) },
    Definition {
        name: "add_working_time",
        parameters: "time, 8h, \"Mon-Fri 09:00-17:00\", holidays",
        body: AddWorkingTime,
    },
    Definition {
        name: "distance_km",
        parameters: "lat1, lon1, lat2, lon2",
        body: Variadic(4..=4, numbers::distance_km),
    },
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
    /// Tests whether a text has a part in this place, or any of a list of parts.
    HasPart(Place),
    Unary(fn(&Value<'_>) -> Option<Value<'static>>),
    /// With how many arguments it takes.
    Variadic(RangeInclusive<usize>, fn(&[Value<'_>]) -> Option<Value<'static>>),
    /// With how many arguments it takes. The second is a constant regular expression.
    WithRegex(usize, fn(&Regex, &[Value<'_>]) -> Option<Value<'static>>),
    /// Takes one time, converted to the rules' time zone.
    OfLocalTime(fn(DateTime) -> Value<'static>),
    Extreme(Ordering),
    Time,
    AddWorkingTime,
}

/// A function as a rule calls it.
#[derive(Clone)]
pub struct Function {
    definition: &'static Definition,
    times: Arc<TimeSettings>,
    /// What has been made of its constant arguments.
    prepared: Option<Arc<Prepared>>,
}

impl Function {
    /// The checker compiles its networks once, if they are constant.
    pub const CIDR: &str = "cidr";
    /// The predicate index can test these, or see through them.
    pub const STARTS_WITH: &str = "starts_with";
    pub const ENDS_WITH: &str = "ends_with";
    pub const CONTAINS: &str = "contains";
    pub const TRIM: &str = "trim";
    /// Bounds on its argument give bounds on it.
    pub const ABS: &str = "abs";
    /// The checker refuses a constant result of either that is too long.
    pub const CONCAT: &str = "concat";
    pub const TEXT: &str = "text";
    /// The checker warns if the result of either is tested against text in the other case.
    pub const LOWER: &str = "lower";
    pub const UPPER: &str = "upper";
    /// The checker makes a test of the length of `has` with `[*]`.
    pub const HAS: &str = "has";
    pub const LEN: &str = "len";
    /// The checker warns of usual mistakes with these.
    pub const SPLIT: &str = "split";
    pub const SUBNET: &str = "subnet";

    pub fn named(name: &str, times: &Arc<TimeSettings>) -> Option<Function> {
        let definition = FUNCTIONS.iter().find(|definition| definition.name == name)?;
        Some(Function { definition, times: Arc::clone(times), prepared: None })
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        FUNCTIONS.iter().map(|definition| definition.name)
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
            BinaryTest(_) | HasPart(_) => argument_count == 2,
            Variadic(counts, _) => counts.contains(&argument_count),
            WithRegex(count, _) => argument_count == *count,
            Extreme(_) => argument_count >= 2,
            Time => (1..=2).contains(&argument_count),
            AddWorkingTime => (3..=4).contains(&argument_count),
        }
    }

    /// Whether it always gives true or false.
    pub fn is_test(&self) -> bool {
        matches!(self.definition.body, UnaryTest(_) | BinaryTest(_) | HasPart(_))
    }

    /// Whether it tests its first argument against its second, as a comparison does.
    pub fn is_comparison(&self) -> bool {
        matches!(self.definition.body, BinaryTest(_) | HasPart(_))
    }

    /// Whether its first argument is of use only if it is text.
    pub fn needs_text(&self) -> bool {
        self.definition.parameters.starts_with("text") && !matches!(self.definition.body, HasPart(Place::Anywhere))
            || self.definition.parameters.starts_with("ip")
    }

    /// Whether its first argument is of use only if it is a time.
    pub fn needs_time(&self) -> bool {
        matches!(self.definition.body, OfLocalTime(_) | AddWorkingTime)
    }

    pub fn needs_regex(&self) -> bool {
        matches!(self.definition.body, WithRegex(..))
    }

    /// The checker has made sure that it takes this many arguments.
    #[inline]
    pub fn apply(&self, arguments: &[Value<'_>], budget: Option<&StepBudget>) -> Value<'static> {
        let result = match self.definition.body {
            UnaryTest(test) => Some(Value::Bool(test(&arguments[0]))),
            BinaryTest(test) => Some(Value::Bool(test(&arguments[0], &arguments[1]))),
            HasPart(place) => Some(Value::Bool(self.has_part(place, &arguments[0], &arguments[1], budget))),
            Unary(body) => body(&arguments[0]),
            Variadic(_, body) => body(arguments),
            WithRegex(_, body) => self.regex_to_run(arguments, budget).and_then(|regex| body(regex, arguments)),
            OfLocalTime(body) => times::local_time(&arguments[0], &self.times.zone).map(body),
            Extreme(wanted) => numbers::extreme(arguments, wanted, &self.times.zone),
            Time => self.time(arguments).map(Value::Time).or_else(|| times::far_date(&arguments[0], &self.times.zone)),
            AddWorkingTime => self.add_working_time(arguments, budget).map(Value::Time),
        };
        result.unwrap_or_default()
    }
}

/// A rule's fingerprint includes this, so the settings are shown only where they affect the result.
impl fmt::Debug for Function {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.definition.body {
            OfLocalTime(_) | AddWorkingTime => write!(out, "{} in {:?}", self.name(), self.times.zone),
            Time => write!(out, "{} with {:?}", self.name(), self.times),
            _ => out.write_str(self.name()),
        }
    }
}

fn choose(arguments: &[Value<'_>]) -> Option<Value<'static>> {
    let chosen = if arguments[0] == Value::Bool(true) { &arguments[1] } else { &arguments[2] };
    Some(chosen.clone().into_owned())
}
