//! What an `input { … }` block says. A setting that it leaves out is `None`.

use std::str::FromStr;

use encoding_rs::Encoding;
use jiff::tz::{Offset, TimeZone};

use super::expr::Regex;
use crate::event::Path;

/// The names of the input formats. `codec` has their implementations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    Jsonl,
    Json,
    Csv,
    Tsv,
    Syslog,
    Lines,
    Logfmt,
    Cef,
    Zeek,
    W3c,
    Journal,
    Otlp,
}

/// How fields are written inside one text of a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Packing {
    #[default]
    Json,
    Logfmt,
    Cef,
}

/// The mark before a number's fraction. The other of the two groups its thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

#[derive(Clone, Debug, Default)]
pub struct InputSettings {
    pub format: Option<Format>,
    pub type_field: Option<Path>,
    /// Several are the parts of one time, such as a date and a time of day.
    pub time_fields: Option<Vec<Path>>,
    pub began_field: Option<Path>,
    pub time_format: Option<String>,
    pub timezone: Option<TimeZone>,
    pub year: Option<i16>,
    pub line: Option<Regex>,
    /// A line that does not match continues the record before it.
    pub starts: Option<Regex>,
    /// The list whose items are the records.
    pub records: Option<Path>,
    /// The text whose fields join the record's.
    pub unpack: Option<Path>,
    pub unpack_as: Option<Packing>,
    /// Those of a table that has no header.
    pub columns: Option<Vec<String>>,
    pub quotes: Option<bool>,
    pub decimal: Option<DecimalMark>,
    /// That of input with no byte-order mark.
    pub encoding: Option<&'static Encoding>,
    /// The field in which a record is given its sender's address.
    pub sender_field: Option<Path>,
}

/// `input "GLOB" { … }`, laid over the plain block, and with the flags laid over both.
#[derive(Clone, Debug)]
pub struct NamedInput {
    pub glob: String,
    pub settings: InputSettings,
}

impl Format {
    pub const NAMED: &[(&str, Format)] = &[
        ("jsonl", Format::Jsonl),
        ("json", Format::Json),
        ("csv", Format::Csv),
        ("tsv", Format::Tsv),
        ("syslog", Format::Syslog),
        ("lines", Format::Lines),
        ("logfmt", Format::Logfmt),
        ("cef", Format::Cef),
        ("zeek", Format::Zeek),
        ("w3c", Format::W3c),
        ("journal", Format::Journal),
        ("otlp", Format::Otlp),
    ];

    pub fn name(self) -> &'static str {
        Format::NAMED.iter().find(|(_, format)| *format == self).expect("each has a name").0
    }

    /// Whether its input is JSON.
    pub fn is_json(self) -> bool {
        matches!(self, Format::Jsonl | Format::Json | Format::Journal | Format::Otlp)
    }

    /// Such as `a, b or c`, if `conjunction` is `or`.
    pub fn list(conjunction: &str) -> String {
        let names: Vec<&str> = Format::NAMED.iter().map(|(name, _)| *name).collect();
        let (last, others) = names.split_last().expect("there are several");
        format!("{} {conjunction} {last}", others.join(", "))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the formats are {}", Format::list("and"))]
pub struct UnknownFormat;

impl FromStr for Format {
    type Err = UnknownFormat;

    fn from_str(name: &str) -> Result<Format, UnknownFormat> {
        let found = Format::NAMED.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|&(_, format)| format).ok_or(UnknownFormat)
    }
}

impl InputSettings {
    /// The format that these settings name, or that `line` or `columns` implies.
    pub fn stated_format(&self) -> Option<Format> {
        self.format.or(self.line.as_ref().map(|_| Format::Lines)).or(self.columns.as_ref().map(|_| Format::Csv))
    }

    /// These settings, with `zone` if that is given.
    pub fn in_zone(&self, zone: Option<TimeZone>) -> InputSettings {
        InputSettings { timezone: zone, ..InputSettings::default() }.or(self.clone())
    }

    /// These settings, with `fallback`'s where they say nothing.
    pub fn or(self, fallback: InputSettings) -> InputSettings {
        InputSettings {
            format: self.format.or(fallback.format.filter(|format| self.suit(*format))),
            type_field: self.type_field.or(fallback.type_field),
            time_fields: self.time_fields.or(fallback.time_fields),
            began_field: self.began_field.or(fallback.began_field),
            time_format: self.time_format.or(fallback.time_format),
            timezone: self.timezone.or(fallback.timezone),
            year: self.year.or(fallback.year),
            line: self.line.or(fallback.line.filter(|_| self.columns.is_none())),
            starts: self.starts.or(fallback.starts),
            records: self.records.or(fallback.records),
            unpack: self.unpack.or(fallback.unpack),
            unpack_as: self.unpack_as.or(fallback.unpack_as),
            columns: self.columns.or(fallback.columns),
            quotes: self.quotes.or(fallback.quotes),
            decimal: self.decimal.or(fallback.decimal),
            encoding: self.encoding.or(fallback.encoding),
            sender_field: self.sender_field.or(fallback.sender_field),
        }
    }

    /// Those that are given, as an `input` block names them.
    #[cfg(feature = "server")]
    pub fn names(&self) -> Vec<&'static str> {
        let settings = [
            ("format", self.format.is_some()),
            ("type", self.type_field.is_some()),
            ("time", self.time_fields.is_some()),
            ("began", self.began_field.is_some()),
            ("time_format", self.time_format.is_some()),
            ("timezone", self.timezone.is_some()),
            ("year", self.year.is_some()),
            ("line", self.line.is_some()),
            ("starts", self.starts.is_some()),
            ("records", self.records.is_some()),
            ("unpack", self.unpack.is_some()),
            ("unpack_as", self.unpack_as.is_some()),
            ("columns", self.columns.is_some()),
            ("quotes", self.quotes.is_some()),
            ("decimal", self.decimal.is_some()),
            ("encoding", self.encoding.is_some()),
            ("sender", self.sender_field.is_some()),
        ];
        settings.into_iter().filter_map(|(name, is_given)| is_given.then_some(name)).collect()
    }

    /// Whether `format` would make use of the `line` or the `columns` that these have.
    pub fn suit(&self, format: Format) -> bool {
        (self.line.is_none() || format == Format::Lines)
            && (self.columns.is_none() || matches!(format, Format::Csv | Format::Tsv))
    }
}

pub fn parse_packing(name: &str) -> Result<Packing, &'static str> {
    match &*name.to_lowercase() {
        "json" => Ok(Packing::Json),
        "logfmt" => Ok(Packing::Logfmt),
        "cef" => Ok(Packing::Cef),
        _ => Err("write json, logfmt or cef"),
    }
}

pub fn parse_decimal_mark(mark: &str) -> Result<DecimalMark, &'static str> {
    match mark {
        "." => Ok(DecimalMark::Point),
        "," => Ok(DecimalMark::Comma),
        _ => Err(r#"write "." or ",""#),
    }
}

pub fn parse_encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    let named = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
    let found = named(label).or_else(|| named(&label.replace('-', "")));
    found.ok_or("name one such as utf-8, utf-16le, windows-1252 or shift_jis")
}

#[derive(Debug, thiserror::Error)]
pub enum UnknownZone {
    #[error("did you mean \"{0}\"?")]
    Near(String),
    #[error("a time zone is a name such as \"Europe/London\", or an offset such as \"+05:30\"")]
    Other,
    #[error(
        "this machine has no database of time zones: install tzdata, set TZDIR, or write an offset such as \"+05:30\""
    )]
    NoDatabase,
}

/// A zone's name (`Europe/London`, `UTC`) or a fixed offset (`+05:30`).
pub fn parse_time_zone(name: &str) -> Result<TimeZone, UnknownZone> {
    if name.eq_ignore_ascii_case("utc") || name == "Z" {
        return Ok(TimeZone::UTC);
    }
    if let Some(offset) = parse_offset(name) {
        return Ok(TimeZone::fixed(offset));
    }
    TimeZone::get(name).map_err(|_| {
        if jiff::tz::db().available().all(|known| !known.as_str().contains('/')) {
            return UnknownZone::NoDatabase;
        }
        let wanted = name.to_lowercase().replace(' ', "_");
        let is_near = |known: &String| {
            let known = known.to_lowercase();
            known.rsplit('/').next() == Some(&wanted) || wanted.len() < 40 && strsim::osa_distance(&known, &wanted) <= 2
        };
        let known = jiff::tz::db().available().map(|known| known.to_string());
        match known.filter(|known| known.contains('/')).find(is_near) {
            Some(near) => UnknownZone::Near(near),
            None => UnknownZone::Other,
        }
    })
}

/// As [`parse_time_zone`] reads it.
pub fn name_of_zone(zone: &TimeZone) -> Option<String> {
    let minutes = zone.to_fixed_offset().map(|offset| offset.seconds() / 60);
    let sign = |minutes| if minutes < 0 { '-' } else { '+' };
    let offset = minutes.map(|minutes| format!("{}{:02}:{:02}", sign(minutes), minutes.abs() / 60, minutes.abs() % 60));
    zone.iana_name().map(String::from).or(offset.ok())
}

fn parse_offset(text: &str) -> Option<Offset> {
    ["%:z", "%z", "%:::z"].iter().find_map(|format| jiff::fmt::strtime::parse(format, text).ok()?.offset())
}
