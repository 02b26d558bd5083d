//! RFC 3164, RFC 5424, and the files that rsyslog writes.

use super::columns::{Columns, Fields};
use super::json::walk;
use super::plan::DecodePlan;
use super::problem::Warning;
use super::raw::Raw;
use super::record::Builder;
use super::simd::{find, small_integer};
use crate::event::{PathStep, json};

const MAX_REPEATS: u32 = 100_000;
const FIELDS: [&str; 11] = [
    "time",
    "host",
    "app",
    "pid",
    "message",
    "msgid",
    "facility",
    "severity",
    "facility_name",
    "severity_name",
    "data",
];
const SEVERITIES: [&str; 8] = ["emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"];
const FACILITIES: [&str; 24] = [
    "kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news", "uucp", "cron", "authpriv", "ftp", "ntp",
    "audit", "alert", "clock", "local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7",
];

/// A part that is absent is empty.
#[derive(Default)]
struct Message<'t> {
    priority: Option<u8>,
    time: &'t str,
    host: &'t str,
    app: &'t str,
    pid: &'t str,
    id: &'t str,
    data: &'t str,
    text: &'t str,
}

pub fn is_syslog(line: &str) -> bool {
    parse(line).is_some_and(|message| message.priority.is_some() || !message.app.is_empty())
}

pub struct SyslogDecoder {
    columns: Columns,
    /// The cells that look inside the structured data.
    data_cells: Vec<usize>,
}

impl SyslogDecoder {
    pub fn new(plan: &DecodePlan) -> SyslogDecoder {
        let paths = plan.program.schema.paths().iter().enumerate();
        let in_data = paths.filter(|(_, path)| matches!(&path.0[..], [PathStep::Name(name), ..] if name == "data"));
        let columns = Columns::new(FIELDS.map(String::from).into(), false, plan);
        SyslogDecoder { columns, data_cells: in_data.map(|(cell, _)| cell).collect() }
    }

    pub fn names(&self) -> &[String] {
        &self.columns.names
    }

    pub fn decode<'t>(&self, record: &'t str, found: &mut [Raw<'t>], out: &mut Builder<'_>) {
        let Some(mut message) = parse(record) else {
            let help = "a line starts with `<13>`, `Mar 27 13:06:56` or an RFC 3339 time; for others, set `line`";
            return out.reject(record, "it is not a syslog message", help);
        };
        let mut copies = 1;
        if let Some((count, repeated)) = repeats(message.text) {
            let Some(count) = count.parse().ok().filter(|count| *count <= MAX_REPEATS) else {
                return out.reject(record, "`message repeated` is past its limit of 100,000 times", "");
            };
            (copies, message.text) = (count, repeated);
        } else if message.text.starts_with("last message repeated ") {
            let cause = "`last message repeated` does not say which message, so it is read as one event";
            out.warn(Warning::RepeatsUnknown, cause, "turn off the logger's reduction of repeated messages");
        }
        if out.add_columns(&self.columns, &message, found, record) {
            out.batch.rows.last_mut().expect("a row was added").copies = copies;
            if !message.data.is_empty() && (!self.data_cells.is_empty() || out.plan.whole_cell.is_some()) {
                self.add_data(message.data, out);
            }
        }
    }

    fn add_data(&self, data: &str, out: &mut Builder<'_>) {
        let (object, plan) = (data_as_json(data), out.plan);
        for &cell in &self.data_cells {
            let found = walk::find(&object, &plan.program.schema.paths()[cell].0[1..]);
            out.set_cell(cell, found.map_or(Raw::Missing, Raw::of_json));
        }
        if let Some(cell) = plan.whole_cell {
            let whole = json::to_string(&out.batch.cells_of(out.batch.len() - 1)[cell].value(&out.batch.text));
            out.set_whole(&format!(r#"{},"data":{object}}}"#, &whole[..whole.len() - 1]));
        }
    }
}

impl<'t> Fields<'t> for Message<'t> {
    /// By position in [`FIELDS`].
    #[inline(always)]
    fn field(&self, position: usize) -> Raw<'t> {
        let text = |text: &'t str| if text.is_empty() { Raw::Missing } else { Raw::Text(text) };
        match (position, self.priority.map(usize::from)) {
            (0, _) => text(self.time),
            (1, _) => text(self.host),
            (2, _) => text(self.app),
            (3, _) => small_integer(self.pid.as_bytes()).map_or(text(self.pid), Raw::Int),
            (4, _) => Raw::Text(self.text),
            (5, _) => text(self.id),
            (6, Some(priority)) => Raw::Int(priority as i64 / 8),
            (7, Some(priority)) => Raw::Int(priority as i64 % 8),
            (8, Some(priority)) => Raw::Text(FACILITIES[priority / 8]),
            (9, Some(priority)) => Raw::Text(SEVERITIES[priority % 8]),
            _ => Raw::Missing,
        }
    }
}

/// The count and the text of `message repeated 5 times: [ … ]`.
fn repeats(text: &str) -> Option<(&str, &str)> {
    let (count, rest) = text.strip_prefix("message repeated ")?.split_once(" times: [")?;
    let repeated = rest.strip_suffix(']').unwrap_or(rest).trim_ascii();
    count.bytes().all(|byte| byte.is_ascii_digit()).then_some((count, repeated))
}

/// Up to the next space, and what follows the spaces.
#[inline(always)]
fn word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_at(find(text.as_bytes(), 0, |block| block.any_of([b' ', b'\t', b'\n'])));
    (word, rest.trim_ascii_start())
}

fn parse(line: &str) -> Option<Message<'_>> {
    let mut rest = line.trim_start_matches('\u{feff}').trim_ascii().trim_end_matches('\0');
    let mut message = Message::default();
    if let Some(inside) = rest.strip_prefix('<') {
        let (digits, after) = inside.split_once('>')?;
        message.priority = Some(digits.parse().ok().filter(|priority| usize::from(*priority) < FACILITIES.len() * 8)?);
        rest = after.trim_ascii_start();
    }
    if let Some(after) = rest.strip_prefix("1 ")
        && let Some(modern) = parse_rfc5424(after, message.priority)
    {
        return Some(modern);
    }
    match stamp_length(rest) {
        Some(length) => {
            message.time = rest[..length].trim_end_matches(':');
            rest = rest[length..].trim_ascii_start();
            // Messages from the same machine come with no host.
            let (host, after) = word(rest);
            if !host.ends_with([':', ']']) || host.ends_with("::") {
                (message.host, rest) = (host, after);
            }
        }
        None => _ = message.priority?,
    }
    let (tag, after) = rest.split_at(find(rest.as_bytes(), 0, |block| block.any_of([b' ', b':', b'[', b'\n'])));
    (message.app, message.pid, rest) = match after.as_bytes().first() {
        Some(b':') => (tag, "", &after[1..]),
        Some(b'[')
            if !tag.is_empty()
                && let Some(close) = after.bytes().take(64).position(|byte| byte == b']') =>
        {
            (tag, &after[1..close], after[close + 1..].strip_prefix(':').unwrap_or(&after[close + 1..]))
        }
        _ => ("", "", rest),
    };
    message.text = rest.trim_ascii_start();
    Some(message)
}

/// How long the time at the start of `text` is.
fn stamp_length(text: &str) -> Option<usize> {
    let through_clock = |words: usize| {
        let mut rest = text;
        let clock = std::iter::repeat_with(|| {
            let (next, after) = word(rest);
            let end = text.len() - rest.len() + next.len();
            rest = after;
            (next, end)
        });
        clock.take(words).find(|(next, _)| next.starts_with(|c: char| c.is_ascii_digit()) && next.contains(':'))
    };
    match text.as_bytes() {
        [b'A'..=b'S', _, _, b' ', _, b'0'..=b'9', b' ', _, _, b':', _, _, b':', _, b'0'..=b'9', b' ', ..] => Some(15),
        [b'A'..=b'S', b'a'..=b'z', b'a'..=b'z', b' ', b' ' | b'0'..=b'9', ..] => Some(through_clock(4)?.1),
        [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'-', ..] => Some(through_clock(2)?.1),
        _ => None,
    }
}

fn parse_rfc5424(mut rest: &str, priority: Option<u8>) -> Option<Message<'_>> {
    if !rest.starts_with("- ") {
        stamp_length(rest)?;
    }
    let [time, host, app, pid, id] = [(); 5].map(|()| {
        let part;
        (part, rest) = word(rest);
        if part == "-" { "" } else { part }
    });
    let (data, text) = match word(rest) {
        ("-", text) => ("", text),
        _ => rest.split_at(read_data(rest, |_, _| {})),
    };
    let text = text.trim_ascii_start().trim_start_matches('\u{feff}');
    Some(Message { priority, time, host, app, pid, id, data, text })
}

/// Visits each `[id name="value" …]` at the start of `text`, and says how long they are together.
fn read_data<'t>(text: &'t str, mut visit: impl FnMut(&'t str, &[(&'t str, &'t str)])) -> usize {
    let mut element = |text: &'t str| {
        let inside = text.strip_prefix('[')?;
        let (id, mut rest) = inside.split_at(inside.find([' ', ']'])?);
        let mut parameters = smallvec::SmallVec::<[_; 8]>::new();
        while !rest.starts_with(']') {
            let (name, value) = rest.trim_ascii_start().split_once("=\"")?;
            let mut escaped = false;
            let length = value.bytes().position(|byte| {
                let closes = !escaped && byte == b'"';
                escaped = !escaped && byte == b'\\';
                closes
            })?;
            parameters.push((name, &value[..length]));
            rest = value[length + 1..].trim_ascii_start();
        }
        visit(id, &parameters);
        Some(&rest[1..])
    };
    let mut rest = text;
    while let Some(after) = element(rest) {
        rest = after;
    }
    text.len() - rest.len()
}

fn data_as_json(data: &str) -> String {
    let mut out = String::from("{");
    read_data(data, |id, parameters| {
        out += if out.len() > 1 { "," } else { "" };
        json::write_text(id, &mut out);
        out.push(':');
        json::write_joined(['{', '}'], parameters, &mut out, |(name, value), out| {
            json::write_text(name, out);
            out.push(':');
            let pieces: Vec<String> =
                value.split("\\\\").map(|piece| piece.replace("\\\"", "\"").replace("\\]", "]")).collect();
            json::write_text(&pieces.join("\\"), out);
        });
    });
    out + "}"
}
