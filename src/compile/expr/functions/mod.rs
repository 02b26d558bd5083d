//! The functions of the rule language. A new one is an entry in [`FUNCTIONS`] and the Rust function that it names.
//!
//! A function's result depends only on its arguments and the input's settings for times, so calls with constant
//! arguments are evaluated when the rules are compiled. Anything that reads state is a kind of expression instead.

mod networks;
mod numbers;
mod prepared;
mod table;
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
use self::table::FUNCTIONS;
use super::text_patterns::Place;
use super::{Regex, StepBudget};
use crate::event::Value;

struct Definition {
    name: &'static str,
    /// As error messages show them.
    parameters: &'static str,
    /// What it gives, in Markdown.
    summary: &'static str,
    body: Body,
}

/// What a person is told of a function or an aggregate.
pub struct Signature {
    pub name: &'static str,
    /// How it is called: `contains(text, part)`.
    pub usage: String,
    pub summary: &'static str,
}

impl Definition {
    fn usage(&self) -> String {
        format!("{}({})", self.name, self.parameters)
    }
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
    /// A frame's values are read by what these make of them.
    pub const IF: &str = "if";
    pub const DATE: &str = "date";
    /// The checker warns of usual mistakes with these.
    pub const SPLIT: &str = "split";
    pub const SUBNET: &str = "subnet";

    pub fn named(name: &str, times: &Arc<TimeSettings>) -> Option<Function> {
        let definition = FUNCTIONS.iter().find(|definition| definition.name == name)?;
        Some(Function { definition, times: Arc::clone(times), prepared: None })
    }

    pub fn signatures() -> impl Iterator<Item = Signature> {
        FUNCTIONS.iter().map(|it| Signature { name: it.name, usage: it.usage(), summary: it.summary })
    }

    pub fn name(&self) -> &'static str {
        self.definition.name
    }

    pub fn usage(&self) -> String {
        self.definition.usage()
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
