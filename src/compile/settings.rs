//! What an `input { … }` block says. A setting that it leaves out is `None`.

use std::str::FromStr;

use jiff::tz::{Offset, TimeZone};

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
}

#[derive(Clone, Debug, Default)]
pub struct InputSettings {
    pub format: Option<Format>,
    pub type_field: Option<Path>,
    pub time_field: Option<Path>,
    pub began_field: Option<Path>,
    /// strftime, or one of `s`, `ms`, `us` and `ns`.
    pub time_format: Option<String>,
    pub timezone: Option<TimeZone>,
    pub year: Option<i16>,
    pub line: Option<super::expr::Regex>,
}

impl Format {
    pub const NAMED: &[(&str, Format)] = &[
        ("jsonl", Format::Jsonl),
        ("json", Format::Json),
        ("csv", Format::Csv),
        ("tsv", Format::Tsv),
        ("syslog", Format::Syslog),
        ("lines", Format::Lines),
    ];

    pub fn name(self) -> &'static str {
        Format::NAMED.iter().find(|(_, format)| *format == self).expect("each has a name").0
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
    /// The format that these settings name, or that a `line` implies.
    pub fn stated_format(&self) -> Option<Format> {
        self.format.or(self.line.as_ref().map(|_| Format::Lines))
    }

    /// These settings, with `zone` if that is given.
    pub fn in_zone(&self, zone: Option<TimeZone>) -> InputSettings {
        InputSettings { timezone: zone, ..InputSettings::default() }.or(self.clone())
    }

    /// These settings, with `fallback`'s where they say nothing.
    pub fn or(self, fallback: InputSettings) -> InputSettings {
        InputSettings {
            format: self.format.or(fallback.format),
            type_field: self.type_field.or(fallback.type_field),
            time_field: self.time_field.or(fallback.time_field),
            began_field: self.began_field.or(fallback.began_field),
            time_format: self.time_format.or(fallback.time_format),
            timezone: self.timezone.or(fallback.timezone),
            year: self.year.or(fallback.year),
            line: self.line.or(fallback.line),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum UnknownZone {
    #[error("did you mean \"{0}\"?")]
    Near(String),
    #[error("a time zone is a name such as \"Europe/London\", or an offset such as \"+05:30\"")]
    Other,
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
