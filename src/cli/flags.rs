//! Flags that several commands share.

use std::num::NonZero;

use clap::{Args, ValueEnum};
use encoding_rs::Encoding;
use jiff::tz::TimeZone;

use super::failure::Failure;
use crate::codec::DecodeOptions;
use crate::compile::expr::{Regex, Tuning};
use crate::compile::settings::{
    DecimalMark, Format, InputSettings, Packing, parse_decimal_mark, parse_encoding, parse_packing, parse_time_zone,
};
use crate::event::time::TimeFormat;
use crate::event::{Nanos, Path};
use crate::pipeline::{Judgement, Lateness, OrderOptions};
use crate::syntax::{parse_duration, parse_path};

/// How records are read. Most of these override the rules' `input` block.
#[derive(Args, Clone)]
#[command(next_help_heading = "Reading records")]
pub struct RecordFlags {
    #[arg(long, help = format!("{} [default: by the file's name or first bytes, else jsonl]", Format::list("or")))]
    format: Option<Format>,
    /// The field that holds an event's type [default: type]
    #[arg(long, value_name = "PATH", value_parser = parse_path)]
    type_field: Option<Path>,
    /// The field that holds its time; repeat it for a time in parts [default: time, timestamp, @timestamp or ts]
    #[arg(long, value_name = "PATH", value_parser = parse_path)]
    time_field: Vec<Path>,
    /// The field that holds when it began [default: began]
    #[arg(long, value_name = "PATH", value_parser = parse_path)]
    began_field: Option<Path>,
    /// strftime, day-first, month-first, or s, ms, us, ns, filetime, ticks or spreadsheet [default: any spelling with one meaning]
    #[arg(long, value_name = "FORMAT", value_parser = |text: &str| TimeFormat::new(text).map(|_| text.to_owned()))]
    time_format: Option<String>,
    /// The zone of times that name none, such as Europe/London [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = parse_time_zone, allow_hyphen_values = true)]
    timezone: Option<TimeZone>,
    /// The year in which times with no year start [default: the latest that is not in the future]
    #[arg(long, value_parser = clap::value_parser!(i16).range(1678..=2261))]
    year: Option<i16>,
    /// A regular expression whose named groups are a line's fields
    #[arg(long, value_name = "REGEX", value_parser = |source: &str| Regex::new(source, Tuning::Speed))]
    line: Option<Regex>,
    /// A regular expression for the first line of a record that may have several
    #[arg(long, value_name = "REGEX", value_parser = |source: &str| Regex::new(source, Tuning::Speed))]
    starts: Option<Regex>,
    /// The list in a JSON envelope whose items are the records
    #[arg(long, value_name = "PATH", value_parser = parse_path)]
    records: Option<Path>,
    /// A text in each record whose fields join the record's
    #[arg(long, value_name = "PATH", value_parser = parse_path)]
    unpack: Option<Path>,
    /// How that text is written: json, logfmt or cef [default: json]
    #[arg(long, value_name = "FORMAT", value_parser = parse_packing)]
    unpack_as: Option<Packing>,
    /// The columns of a table that has no header
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    columns: Vec<String>,
    /// With false, a quote in a table is an ordinary character [default: true]
    #[arg(long, value_name = "BOOL")]
    quotes: Option<bool>,
    /// The decimal mark in tables, `.` or `,`; the other groups thousands [default: as the numbers show]
    #[arg(long, value_name = "MARK", value_parser = parse_decimal_mark)]
    decimal: Option<DecimalMark>,
    /// The same as `--decimal ,`
    #[arg(long, conflicts_with = "decimal")]
    decimal_comma: bool,
    /// Give each record from the network its sender's address, in this field
    #[arg(long, value_name = "PATH", value_parser = parse_path)]
    sender_field: Option<Path>,
    /// The encoding of input with no byte-order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME", value_parser = parse_encoding)]
    encoding: Option<&'static Encoding>,
    /// The longest record
    #[arg(long, value_name = "SIZE", default_value = "1MiB", value_parser = |text: &str| parse_size(text, 256 << 20))]
    max_record: usize,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Late {
    /// Report it and leave it out
    Skip,
    /// Report it and take it at the clock
    Use,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Clock {
    /// Only events move it
    Event,
    /// Silence moves it too, and it never passes the wall clock
    Live,
}

/// Order and the clock, for any stream.
#[derive(Args, Clone)]
#[command(next_help_heading = "Order and the clock")]
pub struct ClockFlags {
    /// How long events from pipes and live inputs are held, to put them in order [default: 1s to 1m, to fit the senders]
    #[arg(long, value_name = "SPAN", value_parser = parse_duration)]
    lateness: Option<Nanos>,
    /// What becomes of an event that is behind the clock
    #[arg(long, value_enum, default_value = "skip")]
    late: Late,
    /// What moves the clock [default: live with --follow or a socket, else event]
    #[arg(long, value_enum)]
    pub clock: Option<Clock>,
    /// How far in the future a live event may be
    #[arg(long, value_name = "SPAN", default_value = "1h", value_parser = parse_duration)]
    max_ahead: Nanos,
    /// Let the clock follow the slowest of these sources
    #[arg(long, value_name = "SOURCE,…", value_delimiter = ',')]
    wait_for: Vec<String>,
    /// The field that names an event's source
    #[arg(long, value_name = "PATH", default_value = "source", value_parser = parse_path)]
    pub source_field: Path,
    /// The most memory for events that wait for their turn
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = |text: &str| parse_size(text, usize::MAX))]
    max_held: usize,
}

/// All that a command needs to read its `INPUT…`.
#[derive(Args, Clone)]
pub struct InputFlags {
    #[command(flatten)]
    pub records: RecordFlags,
    #[command(flatten)]
    pub clock: ClockFlags,
    /// Take files and pipes in any order, at any size, by sorting them first
    #[arg(long, conflicts_with_all = ["follow"])]
    pub sort: bool,
    /// When the input ends, move the clock on to a time, by a span such as +15m, or to `now`
    #[arg(long, value_name = "TIME")]
    pub until: Option<String>,
    /// Keep reading files as they grow, through rotation and truncation
    #[arg(long, short, help_heading = "Inputs")]
    pub follow: bool,
    /// Follow files from their end
    #[arg(long, requires = "follow", help_heading = "Inputs")]
    pub from_end: bool,
    /// Stop at the first record that is unreadable or late
    #[arg(long, help_heading = "Inputs")]
    pub strict: bool,
    /// The most senders at once on a tcp:// input
    #[arg(long, value_name = "N", default_value = "1000", help_heading = "Inputs")]
    pub max_connections: NonZero<u16>,
    /// How many threads read and match [default: one for each core, up to 8]
    #[arg(long, value_name = "N", help_heading = "Inputs")]
    pub threads: Option<NonZero<u16>>,
}

impl RecordFlags {
    pub fn settings(&self) -> InputSettings {
        let flags = self.clone();
        let unless_empty = |paths: Vec<Path>| Some(paths).filter(|paths| !paths.is_empty());
        InputSettings {
            format: flags.format,
            type_field: flags.type_field,
            time_fields: unless_empty(flags.time_field),
            began_field: flags.began_field,
            time_format: flags.time_format,
            timezone: flags.timezone,
            year: flags.year,
            line: flags.line,
            starts: flags.starts,
            records: flags.records,
            unpack: flags.unpack,
            unpack_as: flags.unpack_as,
            columns: Some(flags.columns).filter(|names| !names.is_empty()),
            quotes: flags.quotes,
            decimal: flags.decimal.or(flags.decimal_comma.then_some(DecimalMark::Comma)),
            encoding: flags.encoding,
            sender_field: flags.sender_field,
        }
    }

    /// `keep_records` lets a late record's problem carry its text.
    pub fn decoding(&self, clock: &ClockFlags, keep_records: bool) -> Result<DecodeOptions, Failure> {
        Ok(DecodeOptions {
            max_record: self.max_record,
            wait_for: clock.sources()?,
            source_field: clock.source_field.clone(),
            keep_records,
            ..DecodeOptions::default()
        })
    }
}

impl ClockFlags {
    /// Those of `--wait-for`, once each.
    pub fn sources(&self) -> Result<Vec<String>, Failure> {
        let mut wait_for: Vec<String> = self.wait_for.iter().map(|source| source.trim().into()).collect();
        wait_for.sort();
        wait_for.dedup();
        if wait_for.first().is_some_and(String::is_empty) {
            return Err(Failure::usage("--wait-for has an empty name"));
        }
        Ok(wait_for)
    }

    pub fn order(&self) -> OrderOptions {
        OrderOptions {
            lateness: self.lateness.map_or(Lateness::Adaptive, Lateness::Fixed),
            judgement: Judgement::LastAction,
            uses_late: self.late == Late::Use,
            follows_wall: self.clock != Some(Clock::Event),
            max_ahead: self.max_ahead,
            max_held: self.max_held,
            strict: false,
        }
    }
}

/// Bytes, with or without `KiB`, `MiB` or `GiB`. `K` and `KB` mean `KiB`, and so on.
pub fn parse_size(text: &str, most: usize) -> Result<usize, String> {
    let (digits, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let unit = unit.trim().to_ascii_lowercase();
    let power = ["", "k", "m", "g"].iter().position(|known| *known == unit.trim_end_matches('b').trim_end_matches('i'));
    match power.zip(digits.parse::<usize>().ok()).and_then(|(power, count)| count.checked_mul(1 << (10 * power))) {
        Some(size) if size > most => Err(format!("the most is {} MiB", most >> 20)),
        Some(size @ 1..) => Ok(size),
        _ => Err("write a size such as 512KiB or 16MiB".into()),
    }
}

#[cfg(feature = "server")]
pub fn parse_timeout(text: &str) -> Result<Nanos, String> {
    let span = parse_duration(text).map_err(|error| error.to_string())?;
    if span <= 0 {
        return Err("it must be more than zero".into());
    }
    Ok(span)
}
