//! What the topic and the options of an address ask for.

use super::error::Fault;
use crate::clock::wall_clock;
use crate::codec::DecodePlan;
use crate::connectors::{Address, Error};
use crate::event::{Nanos, Path};
use crate::syntax::{parse_duration, parse_path};

/// Those of both inputs and outputs, besides the ones that any address has.
const OPTIONS: &[&str] = &["header.NAME", "sasl", "cert-key", "properties"];
const COMPRESSIONS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];
const MAX_TOPIC_LENGTH: usize = 249;

pub struct InputOptions {
    pub topics: Vec<String>,
    pub group: Option<String>,
    pub from: Option<Place>,
    pub until: Option<Place>,
    pub fields: Vec<(RecordPart, Path)>,
    pub hold: Nanos,
}

pub struct OutputOptions {
    pub topic: String,
    pub fields: Vec<(RecordPart, Path)>,
    pub compression: Option<String>,
    /// Present if it writes in transactions.
    pub transactional_id: Option<String>,
}

/// A place in every partition.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Start,
    End,
    /// The first record that is stamped at or after this.
    Time(Nanos),
}

/// What a record has besides its value.
#[derive(Clone, Debug, PartialEq)]
pub enum RecordPart {
    Key,
    Topic,
    Header(String),
}

impl InputOptions {
    pub fn new(address: &Address, plan: &DecodePlan) -> Result<InputOptions, Error> {
        address.check_options(&["group", "from", "until", "type", "topic", "hold"], OPTIONS)?;
        let hold = address.hold()?;
        let place = |option| address.option(option).map(|text| parse_place(option, text, plan)).transpose();
        let read = || -> Result<InputOptions, Fault> {
            let (topics, fields) = (topics_of(address)?, fields_of(address)?);
            let group = name_of(address, "group")?;
            Ok(InputOptions { topics, group, from: place("from")?, until: place("until")?, fields, hold })
        };
        Ok(read().map_err(|fault| fault.at(address))?)
    }
}

impl OutputOptions {
    pub fn new(address: &Address) -> Result<OutputOptions, Error> {
        address.check_options(&["only", "compression", "id", "transactions"], OPTIONS)?;
        let may_use_transactions =
            address.option("transactions").is_none() || address.boolean_option("transactions")?;
        let read = || -> Result<OutputOptions, Fault> {
            let [topic] = topics_of(address)?.try_into().map_err(|_| Fault::SeveralTopics)?;
            let compression = address.option("compression").map(String::from);
            if compression.as_deref().is_some_and(|name| !COMPRESSIONS.contains(&name)) {
                return Err(Fault::BadOption { option: "compression", expected: "none, gzip, snappy, lz4 or zstd" });
            }
            let output = format!("{topic} {}", address.option("only").unwrap_or_default());
            let of_log = |log| format!("cantab-{log}-{:08x}", crc32fast::hash(output.as_bytes()));
            let id = name_of(address, "id")?.or(address.log_id.as_ref().map(of_log));
            let transactional_id = id.filter(|_| may_use_transactions);
            Ok(OutputOptions { topic, fields: fields_of(address)?, compression, transactional_id })
        };
        Ok(read().map_err(|fault| fault.at(address))?)
    }
}

fn topics_of(address: &Address) -> Result<Vec<String>, Fault> {
    if address.topic.is_empty() {
        return Err(Fault::NoTopic);
    }
    let is_allowed = |character: char| character.is_ascii_alphanumeric() || matches!(character, '.' | '_' | '-');
    let is_topic = |name: &str| (1..=MAX_TOPIC_LENGTH).contains(&name.len()) && name.chars().all(is_allowed);
    let checked = |name: &str| if is_topic(name) { Ok(name.into()) } else { Err(Fault::BadTopic(name.into())) };
    address.topic.split(',').map(checked).collect()
}

fn name_of(address: &Address, option: &'static str) -> Result<Option<String>, Fault> {
    match address.option(option) {
        Some(name) if name.is_empty() || name.contains(char::is_control) => {
            Err(Fault::BadOption { option, expected: "a name" })
        }
        name => Ok(name.map(String::from)),
    }
}

fn fields_of(address: &Address) -> Result<Vec<(RecordPart, Path)>, Fault> {
    let mut fields = Vec::new();
    for (option, value) in address.options() {
        let part = match (option, option.strip_prefix("header.")) {
            ("key", _) => RecordPart::Key,
            ("topic", _) => RecordPart::Topic,
            (_, Some(name)) => RecordPart::Header(name.into()),
            (_, None) => continue,
        };
        let path = value.strip_prefix('{').and_then(|rest| parse_path(rest.strip_suffix('}')?).ok());
        fields.push((part, path.ok_or_else(|| Fault::NotAField { option: option.into() })?));
    }
    Ok(fields)
}

fn parse_place(option: &'static str, text: &str, plan: &DecodePlan) -> Result<Place, Fault> {
    let place = match (text, text.strip_prefix('-')) {
        ("start", _) if option == "from" => Some(Place::Start),
        ("end", _) => Some(Place::End),
        (_, Some(span)) => parse_duration(span).ok().map(|span| Place::Time(wall_clock().saturating_sub(span))),
        (_, None) => plan.read_time(text).map(Place::Time),
    };
    let expected = match option {
        "from" => "start, end, a time such as 2024-03-25T10:00:00Z, or a span before now such as -2h",
        _ => "end, a time such as 2024-03-25T10:00:00Z, or a span before now such as -2h",
    };
    place.ok_or(Fault::BadOption { option, expected })
}
