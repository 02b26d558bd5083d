//! Cuts an input into parts that a broker can read one by one. Only the broker knows the settings, so a part of a table
//! starts with the table's first lines again, and the broker is told to skip those.

use memchr::{memchr, memchr_iter, memmem, memrchr, memrchr_iter};

use super::chunk::{Chunk, count_lines};
use super::detect::starts_as_json;
use super::encoding::Transcoder;
use super::format::Splitter;
use super::formats::csv::decimals::has_comma_between_digits;
use super::formats::csv::whole_rows;
use super::formats::json::split::DocumentSplitter;
use super::formats::syslog;
use super::registry::{format_of_line, has_header};
use crate::compile::settings::Format;
use crate::event::time::{Reading, TimeFormat, Zone};

/// With what is repeated, a part is then within the 1 MiB that proxies allow by default.
const PART: usize = 768 << 10;
/// The most that is repeated of a file, and of a pipe. Besides the header, it shows how dates and numbers are written.
const FILE_START: usize = 128 << 10;
const PIPE_START: usize = 8 << 10;

pub struct Part {
    pub body: Vec<u8>,
    pub format: Option<Format>,
    /// How many of the body's first lines were sent before.
    pub lines_repeated: u64,
    /// How many of the input's lines stand before the others.
    pub lines_before: u64,
}

/// How long a pipe's writer has had nothing more to give.
#[derive(Clone, Copy, PartialEq)]
pub enum Pause {
    None,
    /// More lines of its last record may yet come.
    Brief,
    Long,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Lines,
    /// JSON in which a record may span lines.
    Documents,
    /// It has a header, or may have.
    Table,
    /// Its `#` lines may change its columns.
    WithDirectives,
}

pub struct Parts {
    format: Option<Format>,
    is_file: bool,
    starts_with_mark: bool,
    transcoder: Transcoder,
    /// The input's start decides this, once.
    shape: Option<Shape>,
    unsent: Vec<u8>,
    /// No record has been found to end within this much of `unsent`.
    searched: usize,
    repeated: Vec<u8>,
    /// See [`Parts::note_telling_rows`].
    has_telling_rows: [bool; 2],
    lines_sent: u64,
    /// The `[` of an array has been sent, and its `]` has not.
    is_in_array: bool,
}

impl Parts {
    pub fn new(format: Option<Format>, is_file: bool) -> Parts {
        Parts {
            format,
            is_file,
            starts_with_mark: false,
            transcoder: Transcoder::new(),
            shape: None,
            unsent: Vec::new(),
            searched: 0,
            repeated: Vec::new(),
            has_telling_rows: [false; 2],
            lines_sent: 0,
            is_in_array: false,
        }
    }

    /// For the next file of the same log, whose years go on from this one's.
    pub fn successor(self) -> Parts {
        let repeated = if self.shape == Some(Shape::Lines) { self.repeated } else { Vec::new() };
        Parts { repeated, ..Parts::new(self.format, self.is_file) }
    }

    pub fn add(&mut self, bytes: &[u8]) {
        self.starts_with_mark |=
            self.shape.is_none() && self.unsent.is_empty() && bytes.starts_with("\u{feff}".as_bytes());
        let mut chunk = Chunk::default();
        chunk.set(bytes);
        self.transcoder.transcode(&mut chunk, bytes.is_empty(), None);
        self.unsent.extend_from_slice(chunk.bytes());
    }

    pub fn unsent_bytes(&self) -> usize {
        self.unsent.len()
    }

    /// The next part, if there is enough for one. Once a pipe has paused, any whole record is enough.
    pub fn next(&mut self, pause: Pause) -> Option<Part> {
        // A long record is looked through again only each time that it has doubled.
        if self.unsent.len() < PART && pause == Pause::None
            || self.searched > PART && self.unsent.len() < 2 * self.searched
        {
            return None;
        }
        let shape = self.shape.or_else(|| self.find_shape())?;
        self.shape = Some(shape);
        let within = |limit: usize| self.whole_records(shape, pause, &self.unsent[..limit.min(self.unsent.len())]);
        let length = within(PART).or_else(|| within(usize::MAX));
        self.searched = if length.is_some() { 0 } else { self.unsent.len() };
        Some(self.take(length?, false))
    }

    /// What is left once the input has ended.
    pub fn last(&mut self) -> Option<Part> {
        self.add(&[]);
        self.shape = self.shape.or_else(|| self.find_shape());
        let rest = self.unsent.trim_ascii();
        (!rest.is_empty() && (rest != b"]" || !self.is_in_array)).then(|| self.take(self.unsent.len(), true))
    }

    fn find_shape(&self) -> Option<Shape> {
        let text = self.unsent.trim_ascii_start();
        let first_line = memchr(b'\n', text).map(|end| text[..end].trim_ascii_end());
        let line = first_line.or((text.len() >= PART).then_some(text))?;
        if self.format.is_none_or(Format::is_json) && starts_as_json(line) {
            let is_alone_on_line = first_line.is_some_and(|line| matches!(line, [b'{', .., b'}']));
            return Some(if is_alone_on_line { Shape::Lines } else { Shape::Documents });
        }
        Some(match self.format.or_else(|| format_of_line(&String::from_utf8_lossy(line))) {
            Some(Format::Zeek | Format::W3c) => Shape::WithDirectives,
            Some(format) if !has_header(format) => Shape::Lines,
            _ => Shape::Table,
        })
    }

    /// How many of `bytes` are whole records, unless none is.
    fn whole_records(&self, shape: Shape, pause: Pause, bytes: &[u8]) -> Option<usize> {
        if shape == Shape::Documents {
            let mut spans = Vec::new();
            let mut splitter = DocumentSplitter::new(None);
            splitter.split(bytes, false, usize::MAX, &mut spans);
            return spans.iter().rev().find(|span| bytes[span.start] == b'{').map(|span| span.end);
        }
        let lines = &bytes[..memrchr(b'\n', bytes)? + 1];
        let length = match shape {
            Shape::Table if self.format.is_some() => whole_rows(lines),
            Shape::Table => self.before_last_record(&lines[..whole_rows(lines)], pause),
            Shape::WithDirectives => lines.len(),
            _ => self.before_last_record(lines, pause),
        };
        Some(length).filter(|length| !lines[..*length].trim_ascii().is_empty())
    }

    /// A record of a log may go on for several lines, so it is cut before a line that starts as a time does, or else as
    /// its first line does.
    fn before_last_record(&self, lines: &[u8], pause: Pause) -> usize {
        let starts = || memrchr_iter(b'\n', lines).map(|feed| feed + 1).chain([0]).filter(|start| *start < lines.len());
        if pause == Pause::Long || lines.starts_with(b"{") {
            return lines.len();
        }
        let stamped = starts().find(|start| matches!(lines[*start], b'0'..=b'9' | b'[' | b'<'));
        let before = stamped.filter(|start| *start > 0).or_else(|| starts().find(|start| lines[*start] == lines[0]));
        before.filter(|start| *start > 0 || pause == Pause::Brief && self.unsent.len() < PART).unwrap_or(lines.len())
    }

    fn take(&mut self, length: usize, is_last: bool) -> Part {
        let rest = self.unsent.split_off(length);
        let records = std::mem::replace(&mut self.unsent, rest);
        let mut part = Part {
            body: Vec::new(),
            format: self.format,
            lines_repeated: count_lines(&self.repeated),
            lines_before: self.lines_sent,
        };
        // The mark overrides the broker's own `encoding`.
        if self.transcoder.encoding().is_some() || self.starts_with_mark {
            part.body.extend_from_slice("\u{feff}".as_bytes());
        }
        part.body.extend_from_slice(&self.repeated);
        if self.shape == Some(Shape::Documents) {
            part.format = self.format.filter(|format| *format != Format::Jsonl).or(Some(Format::Json));
            part.body.extend(self.is_in_array.then_some(b'['));
            self.is_in_array |= records.trim_ascii_start().starts_with(b"[");
        }
        part.body.extend_from_slice(&records);
        part.body.extend((self.is_in_array && !is_last).then_some(b']'));
        self.lines_sent += count_lines(&records);
        self.note_what_to_repeat(&records);
        part
    }

    fn note_what_to_repeat(&mut self, records: &[u8]) {
        match self.shape {
            Some(Shape::Table) if self.repeated.is_empty() => {
                let start = &records[..records.len().min(if self.is_file { FILE_START } else { PIPE_START })];
                let end = memrchr(b'\n', start).or(memchr(b'\n', records)).map_or(0, |feed| feed + 1);
                self.repeated = records[..whole_rows(&records[..end])].into();
            }
            Some(Shape::WithDirectives) if records.starts_with(b"#") || memmem::find(records, b"\n#").is_some() => {
                let name = |line: &[u8]| line.split(|byte| b" \t".contains(byte)).next().unwrap_or_default().to_vec();
                let mut directives: Vec<&[u8]> = Vec::new();
                let lines =
                    [&self.repeated[..], records].into_iter().flat_map(|it| it.split_inclusive(|byte| *byte == b'\n'));
                for line in lines.filter(|line| line.starts_with(b"#")) {
                    const MAX_DIRECTIVES: usize = 64;
                    directives.retain(|earlier| name(earlier) != name(line));
                    directives.extend((directives.len() < MAX_DIRECTIVES).then_some(line));
                }
                self.repeated = directives.concat();
            }
            Some(Shape::Lines) => self.note_changes_of_month(records),
            _ => {}
        }
        if self.shape == Some(Shape::Table) {
            self.note_telling_rows(records);
        }
    }

    /// Syslog's years are counted by its months, so the first line of each is repeated.
    fn note_changes_of_month(&mut self, records: &[u8]) {
        let month_of = |line: &[u8]| {
            let stamp = syslog::parse(str::from_utf8(line).ok()?)?.time;
            stamp.get(..3).filter(|month| month.starts_with(char::is_alphabetic)).map(String::from)
        };
        let mut month = self.repeated.trim_ascii_end().rsplit(|byte| *byte == b'\n').next().and_then(month_of);
        for line in records.split(|byte| *byte == b'\n').filter(|line| !line.starts_with(b"{")) {
            let own = month_of(line);
            if own.is_some() && own != month && self.repeated.len() + line.len() < FILE_START {
                self.repeated.extend(line.iter().chain(b"\n"));
                month = own;
            }
        }
    }

    /// The first row that shows whether the day or the month comes first is repeated, and the first with a decimal comma.
    fn note_telling_rows(&mut self, records: &[u8]) {
        let tests: [fn(&[u8]) -> bool; 2] =
            [shows_order_of_day_and_month, |row| row.contains(&b';') && has_comma_between_digits(row)];
        for (test, is_noted) in tests.into_iter().zip(&mut self.has_telling_rows).filter(|(_, is_noted)| !**is_noted) {
            let is_whole = |row: &&[u8]| {
                row.ends_with(b"\n") && row.len() < PIPE_START && memchr_iter(b'"', row).count().is_multiple_of(2)
            };
            if let Some(row) = records.split_inclusive(|byte| *byte == b'\n').filter(is_whole).find(|row| test(row)) {
                self.repeated.extend_from_slice(row);
                *is_noted = true;
            }
        }
    }
}

/// Whether it has a date such as `25/03/2024` or `3-25-2024`.
fn shows_order_of_day_and_month(row: &[u8]) -> bool {
    let mut words =
        row.split(|byte| !byte.is_ascii_digit() && !b"/-".contains(byte)).filter(|word| (8..=10).contains(&word.len()));
    words.any(|word| {
        let reading = TimeFormat::Any.read(&String::from_utf8_lossy(word), &Zone::new(None));
        matches!(reading, Ok(Reading::Stamp(stamp)) if stamp.unordered && stamp.day.max(stamp.month) > 12)
    })
}
