//! The table of functions, which the checker, its messages and the editor all read.

use std::cmp::Ordering;

use super::Body::*;
use super::{Definition, Function, networks, numbers, text, times};
use crate::compile::expr::text_patterns::Place;
use crate::event::Value;

/// In the order that error messages list them.
pub(super) static FUNCTIONS: &[Definition] = &[
    Definition {
        name: Function::HAS,
        parameters: "x",
        summary: "Whether `x` is not missing.",
        body: UnaryTest(|value| !value.is_missing()),
    },
    Definition {
        name: Function::IF,
        parameters: "condition, a, b",
        summary: "`a` if the condition holds, and otherwise `b`.",
        body: Variadic(3..=3, choose),
    },
    Definition {
        name: Function::ABS,
        parameters: "x",
        summary: "The number without its sign.",
        body: Unary(numbers::abs),
    },
    Definition {
        name: "round",
        parameters: "x, decimals",
        summary: "The nearest number, with halves going away from zero. `decimals` may be left out.",
        body: Variadic(1..=2, numbers::round),
    },
    Definition {
        name: "floor",
        parameters: "x",
        summary: "The whole number at or below `x`.",
        body: Unary(numbers::floor),
    },
    Definition {
        name: "ceil",
        parameters: "x",
        summary: "The whole number at or above `x`.",
        body: Unary(numbers::ceil),
    },
    Definition { name: "sqrt", parameters: "x", summary: "The square root.", body: Unary(numbers::sqrt) },
    Definition {
        name: "pow",
        parameters: "x, exponent",
        summary: "`x` to that power.",
        body: Variadic(2..=2, numbers::pow),
    },
    Definition { name: "ln", parameters: "x", summary: "The natural logarithm.", body: Unary(numbers::ln) },
    Definition {
        name: "least",
        parameters: "a, b, …",
        summary: "The lowest of some numbers, or of some times.",
        body: Extreme(Ordering::Less),
    },
    Definition {
        name: "greatest",
        parameters: "a, b, …",
        summary: "The highest of some numbers, or of some times.",
        body: Extreme(Ordering::Greater),
    },
    Definition {
        name: Function::LEN,
        parameters: "x",
        summary: "The characters in a text, items in a list or fields in an object.",
        body: Unary(text::len),
    },
    Definition {
        name: Function::LOWER,
        parameters: "text",
        summary: "The text in lower case.",
        body: Unary(text::lower),
    },
    Definition {
        name: Function::UPPER,
        parameters: "text",
        summary: "The text in upper case.",
        body: Unary(text::upper),
    },
    Definition {
        name: Function::TRIM,
        parameters: "text",
        summary: "The text without white space at its ends.",
        body: Unary(text::trim),
    },
    Definition {
        name: Function::CONTAINS,
        parameters: "text, part",
        summary: "Whether a text has that part, or a list that item. `part` can be a list, of which any will do.",
        body: HasPart(Place::Anywhere),
    },
    Definition {
        name: Function::STARTS_WITH,
        parameters: "text, start",
        summary: "Whether the text starts so. `start` can be a list, of which any will do.",
        body: HasPart(Place::Start),
    },
    Definition {
        name: Function::ENDS_WITH,
        parameters: "text, end",
        summary: "Whether the text ends so. `end` can be a list, of which any will do.",
        body: HasPart(Place::End),
    },
    Definition {
        name: Function::CONCAT,
        parameters: "a, b, …",
        summary: "The values joined as one text.",
        body: Variadic(1..=usize::MAX, text::concat),
    },
    Definition {
        name: Function::SPLIT,
        parameters: "text, separator",
        summary: "A list of the parts, to which `[0]` or `[*]` can be added.",
        body: Variadic(2..=2, text::split),
    },
    Definition {
        name: "substring",
        parameters: "text, start, length",
        summary: "The characters from `start`, which counts from 0, or back from the end. `length` may be left out.",
        body: Variadic(2..=3, text::substring),
    },
    Definition {
        name: "replace",
        parameters: "text, old, new",
        summary: "The text with `new` in the place of each `old`.",
        body: Variadic(3..=3, text::replace),
    },
    Definition {
        name: "replace_matches",
        parameters: "text, 'regex', new",
        summary: "The text with `new`, just as it is, in the place of each match.",
        body: WithRegex(3, text::replace_matches),
    },
    Definition {
        name: "extract",
        parameters: "text, 'regex'",
        summary: "The first group of the first match, or all of that match if there is no group.",
        body: WithRegex(2, text::extract),
    },
    Definition {
        name: "number",
        parameters: "x",
        summary: "The number in a text, 1 or 0 for a truth, or a time's seconds since 1970.",
        body: Unary(numbers::number),
    },
    Definition {
        name: Function::TEXT,
        parameters: "x",
        summary: "The value as text: a time in RFC 3339, and a list or an object in JSON.",
        body: Variadic(1..=1, text::concat),
    },
    Definition {
        name: Function::CIDR,
        parameters: "ip, \"10.0.0.0/8\"",
        summary: "Whether an address is in a network, or in any of a list or a table of them.",
        body: BinaryTest(networks::cidr),
    },
    Definition {
        name: Function::SUBNET,
        parameters: "ip, 24, 64",
        summary: "The address's network, as text. The second length is for IPv6, and may be left out.",
        body: Variadic(2..=3, networks::subnet),
    },
    Definition {
        name: "time",
        parameters: "x, format",
        summary: "The time that a text or a number spells. `format` may be left out.",
        body: Time,
    },
    Definition {
        name: Function::DATE,
        parameters: "time",
        summary: "The date in the input's `timezone`, as text such as `2025-03-30`.",
        body: OfLocalTime(times::date),
    },
    Definition {
        name: "minute",
        parameters: "time",
        summary: "The minute of the hour, in the input's `timezone`.",
        body: OfLocalTime(times::minute),
    },
    Definition {
        name: "hour",
        parameters: "time",
        summary: "The hour of the day, in the input's `timezone`.",
        body: OfLocalTime(times::hour),
    },
    Definition {
        name: "weekday",
        parameters: "time",
        summary: "1 (Monday) to 7, in the input's `timezone`.",
        body: OfLocalTime(times::weekday),
    },
    Definition {
        name: "day",
        parameters: "time",
        summary: "The day of the month, in the input's `timezone`.",
        body: OfLocalTime(times::day),
    },
    Definition {
        name: "month",
        parameters: "time",
        summary: "1 (January) to 12, in the input's `timezone`.",
        body: OfLocalTime(times::month),
    },
    Definition {
        name: "year",
        parameters: "time",
        summary: "The year, in the input's `timezone`.",
        body: OfLocalTime(times::year),
    },
    Definition {
        name: "add_working_time",
        parameters: "time, 8h, \"Mon-Fri 09:00-17:00\", holidays",
        summary: "The instant after that much open time. `holidays` is an optional list of dates.",
        body: AddWorkingTime,
    },
    Definition {
        name: "distance_km",
        parameters: "lat1, lon1, lat2, lon2",
        summary: "The great-circle distance between two places, given in degrees.",
        body: Variadic(4..=4, numbers::distance_km),
    },
];

fn choose(arguments: &[Value<'_>]) -> Option<Value<'static>> {
    let chosen = if arguments[0] == Value::Bool(true) { &arguments[1] } else { &arguments[2] };
    Some(chosen.clone().into_owned())
}
