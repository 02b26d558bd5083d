//! Turns a syslog message into a row.

use super::parse::{Message, data_as_json, parse};
use crate::codec::columns::{Columns, Fields};
use crate::codec::formats::json::lookup;
use crate::codec::plan::DecodePlan;
use crate::codec::problem::Warning;
use crate::codec::raw_field::RawField;
use crate::codec::row_builder::RowBuilder;
use crate::codec::simd::small_integer;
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

    pub fn decode<'t>(&self, record: &'t str, found: &mut [RawField<'t>], out: &mut RowBuilder<'_>) {
        let Some(mut message) = parse(record) else {
            let help = "a line starts with `<13>`, `Mar 27 13:06:56` or an RFC 3339 time; for others, set `line`";
            return out.reject(record, "it is not a syslog message", help);
        };
        let mut copies = 1;
        if let Some((count, repeated)) = repeats(message.text) {
            let Some(count) = count.parse().ok().filter(|count| *count <= MAX_REPEATS) else {
                return out.reject_over_limit(record, "`message repeated` is past its limit of 100,000 times", "");
            };
            copies = count;
            message.text = repeated;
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

    fn add_data(&self, data: &str, out: &mut RowBuilder<'_>) {
        let object = data_as_json(data);
        let plan = out.plan;
        for &cell in &self.data_cells {
            let found = lookup::find(&object, &plan.program.schema.paths()[cell].0[1..]);
            out.set_cell(cell, found.map_or(RawField::Missing, RawField::of_json));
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
    fn field(&self, position: usize) -> RawField<'t> {
        let text = |text: &'t str| if text.is_empty() { RawField::Missing } else { RawField::Text(text) };
        match (position, self.priority.map(usize::from)) {
            (0, _) => text(self.time),
            (1, _) => text(self.host),
            (2, _) => text(self.app),
            (3, _) => small_integer(self.pid.as_bytes()).map_or(text(self.pid), RawField::Int),
            (4, _) => RawField::Text(self.text),
            (5, _) => text(self.id),
            (6, Some(priority)) => RawField::Int(priority as i64 / 8),
            (7, Some(priority)) => RawField::Int(priority as i64 % 8),
            (8, Some(priority)) => RawField::Text(FACILITIES[priority / 8]),
            (9, Some(priority)) => RawField::Text(SEVERITIES[priority % 8]),
            _ => RawField::Missing,
        }
    }
}

/// The count and the text of `message repeated 5 times: [ … ]`.
fn repeats(text: &str) -> Option<(&str, &str)> {
    let (count, rest) = text.strip_prefix("message repeated ")?.split_once(" times: [")?;
    let repeated = rest.strip_suffix(']').unwrap_or(rest).trim_ascii();
    count.bytes().all(|byte| byte.is_ascii_digit()).then_some((count, repeated))
}
