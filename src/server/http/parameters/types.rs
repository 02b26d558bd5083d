//! The kinds of value that several routes' parameters have. Each error says what was wanted.

use serde::Deserialize;
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{ObjectBuilder, Schema, SchemaType, Type};
use utoipa::{PartialSchema, ToSchema};

use crate::broker::Seq;
use crate::clock::wall_clock;
use crate::compile::settings::Format;
use crate::event::time::{SECOND, Zone, format_span};
use crate::event::{Nanos, Path, Value};
use crate::syntax::{parse_duration, parse_path};

pub const MINUTE: Nanos = 60 * SECOND;

pub(super) const SPAN_PATTERN: &str = "([0-9]+([.][0-9]+)?(ns|us|ms|s|m|h|d))+";
pub(super) const TIME_PATTERN: &str = "[0-9]{4}-[0-9]{2}-[0-9]{2}([T ].+)?";

/// Below this, a sequence number can be added to, and stored as a signed number.
const SEQ_LIMIT: Seq = 1 << 62;

pub fn parse_seq(text: &str) -> Option<Seq> {
    text.trim().parse().ok().filter(|seq| *seq < SEQ_LIMIT)
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct SeqNumber(pub Seq);

impl TryFrom<String> for SeqNumber {
    type Error = &'static str;

    fn try_from(text: String) -> Result<SeqNumber, &'static str> {
        parse_seq(&text).map(SeqNumber).ok_or("a sequence number")
    }
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct SeqList(pub Vec<Seq>);

impl TryFrom<String> for SeqList {
    type Error = &'static str;

    fn try_from(text: String) -> Result<SeqList, &'static str> {
        let seqs: Option<Vec<Seq>> = text.split(',').filter(|seq| !seq.is_empty()).map(parse_seq).collect();
        seqs.map(SeqList).ok_or("a list of sequence numbers")
    }
}

/// A whole number from 1 to `MAX`.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Count<const MAX: usize>(pub usize);

impl<const MAX: usize> TryFrom<String> for Count<MAX> {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let count = text.trim().parse().ok().filter(|count| (1..=MAX).contains(count));
        count.map(Count).ok_or_else(|| format!("a number from 1 to {MAX}"))
    }
}

/// A span of time from `MIN` to `MAX`. A bare number is seconds.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Span<const MIN: Nanos, const MAX: Nanos>(pub Nanos);

impl<const MIN: Nanos, const MAX: Nanos> TryFrom<String> for Span<MIN, MAX> {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match parse_duration(&text).or_else(|_| parse_duration(&format!("{text}s"))) {
            Ok(span) if (MIN..=MAX).contains(&span) => Ok(Span(span)),
            _ => Err(format!("a span such as `30s`, from {} to {}", format_span(MIN), format_span(MAX))),
        }
    }
}

impl<const MIN: Nanos, const MAX: Nanos> PartialSchema for Span<MIN, MAX> {
    fn schema() -> RefOr<Schema> {
        let range = format!("From {} to {}. A bare number is seconds.", format_span(MIN), format_span(MAX));
        text_or_number(&format!("{SPAN_PATTERN}|[0-9]+([.][0-9]+)?")).description(Some(range)).into()
    }
}

impl<const MIN: Nanos, const MAX: Nanos> ToSchema for Span<MIN, MAX> {}

/// A wall time, written as an ISO date or time, or as a span before now.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct PastTime(pub Nanos);

impl TryFrom<String> for PastTime {
    type Error = &'static str;

    fn try_from(text: String) -> Result<PastTime, &'static str> {
        let text = text.trim();
        if let Ok(span) = parse_duration(text.strip_prefix('-').unwrap_or(text)) {
            return Ok(PastTime(wall_clock().saturating_sub(span)));
        }
        let time = Value::Text(text.into()).instant(&Zone::new(None)).and_then(|time| Nanos::try_from(time).ok());
        time.map(PastTime).ok_or("a time such as 2024-03-25T10:00:00Z, or a span such as 7d")
    }
}

impl PartialSchema for PastTime {
    fn schema() -> RefOr<Schema> {
        text_or_number(&format!("{SPAN_PATTERN}|{TIME_PATTERN}")).schema_type(Type::String).into()
    }
}

impl ToSchema for PastTime {}

/// `pattern` is for the whole of a text.
pub(super) fn text_or_number(pattern: &str) -> ObjectBuilder {
    let types = SchemaType::from_iter([Type::String, Type::Number]);
    ObjectBuilder::new().schema_type(types).minimum(Some(0)).pattern(Some(format!("^({pattern})$")))
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct FieldPath(pub Path);

impl TryFrom<String> for FieldPath {
    type Error = &'static str;

    fn try_from(text: String) -> Result<FieldPath, &'static str> {
        const LONGEST: usize = 256;
        let path = Some(text.trim()).filter(|text| text.len() <= LONGEST).and_then(|text| parse_path(text).ok());
        path.map(FieldPath).ok_or("one field, such as `customer.id`")
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct FormatName(pub Format);

impl TryFrom<String> for FormatName {
    type Error = String;

    fn try_from(text: String) -> Result<FormatName, String> {
        text.parse().map(FormatName).map_err(|_| Format::list("or"))
    }
}

impl PartialSchema for FormatName {
    fn schema() -> RefOr<Schema> {
        let names = Format::NAMED.iter().map(|(name, _)| *name);
        ObjectBuilder::new().schema_type(Type::String).enum_values(Some(names)).into()
    }
}

impl ToSchema for FormatName {}
