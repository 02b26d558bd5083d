//! Turns a syslog message into a row.

use std::ops::Range;

use foldhash::HashMap;
use memchr::memmem;

use super::header::{FACILITIES, SEVERITIES};
use super::parse::{Message, parse};
use super::structured_data::data_as_json;
use crate::codec::columns::{Columns, Fields};
use crate::codec::formats::json::lookup;
use crate::codec::plan::{DecodePlan, Slot};
use crate::codec::problem::Warning;
use crate::codec::raw_field::RawField;
use crate::codec::row_builder::RowBuilder;
use crate::codec::simd::small_integer;
use crate::event::PathStep;
use crate::help::{Setting, help};

const MAX_REPEATS: u32 = 100_000;
/// Each line that repeats a message gets a copy of it. The daemons that write such lines take 1 KiB at most.
const LONGEST_REPEATED: usize = 2 << 10;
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
/// How a daemon says that a host's last message came again, without saying what it was.
pub const REPEATED: &str = "last message repeated ";

pub struct SyslogDecoder {
    columns: Columns,
    /// The slots of the paths that lead into the structured data.
    data_slots: Vec<Slot>,
}

/// The last message of each host, and its record. Under the empty name is the last of all.
type LastMessages<'t> = HashMap<&'t str, (Message<'t>, &'t str)>;

impl SyslogDecoder {
    pub fn new(plan: &DecodePlan) -> SyslogDecoder {
        let leads_into_data =
            |slot: &Slot| matches!(&plan.paths[*slot].0[..], [PathStep::Name(name), ..] if name == "data");
        let columns = Columns::new(FIELDS.map(String::from).into(), false, plan);
        SyslogDecoder { columns, data_slots: (0..plan.paths.len()).filter(leads_into_data).collect() }
    }

    pub fn names(&self) -> &[String] {
        &self.columns.names
    }

    pub fn decode(&self, text: &str, spans: &[Range<usize>], out: &mut RowBuilder<'_>) {
        let earlier = String::from_utf8_lossy(out.earlier);
        let mut last_messages = memmem::find(text.as_bytes(), REPEATED.as_bytes()).map(|_| LastMessages::default());
        if let Some(last_messages) = &mut last_messages {
            for record in earlier.lines() {
                _ = parse(record).map(|message| resolve_repeats(message, record, last_messages));
            }
        }
        let mut found = out.empty_fields();
        out.each_log_record(text, spans, |record, out| {
            let Some(message) = parse(record) else { return reject_unless_mark(record, out) };
            let (message, count, record) = match &mut last_messages {
                Some(last_messages) => resolve_repeats(message, record, last_messages),
                None => (message, None, record),
            };
            self.add(message, count, record, &mut found, out);
        });
    }

    /// `count` is how many times it came, if another line has said so.
    #[inline(always)]
    fn add<'t>(
        &self,
        mut message: Message<'t>,
        mut count: Option<&'t str>,
        record: &str,
        found: &mut [RawField<'t>],
        out: &mut RowBuilder<'_>,
    ) {
        if let Some((own_count, repeated)) = repeats(message.text) {
            count = Some(own_count);
            message.text = repeated;
        } else if message.text.starts_with(REPEATED) {
            let cause = "the message that `last message repeated` stands for is not among the lines just before it, so it is read as one event";
            out.warn(Warning::RepeatsUnknown, cause, "turn off the logger's reduction of repeated messages");
        }
        let Some(copies) = count.map_or(Some(1), |count| count.parse().ok().filter(|count| *count <= MAX_REPEATS))
        else {
            return out.reject_over_limit(record, "`message repeated` is past its limit of 100,000 times", "");
        };
        let reads_data = !self.data_slots.is_empty() || out.plan.whole_cell.is_some();
        let is_added = if message.date.is_empty() && (message.data.is_empty() || !reads_data) {
            out.add_columns(&self.columns, &message, found, record)
        } else {
            self.add_rewritten(message, record, out)
        };
        if is_added {
            out.batch.rows.last_mut().expect("a row was added").copies = copies;
        }
    }

    /// For a message whose time is in parts, or whose structured data is read.
    fn add_rewritten(&self, message: Message<'_>, record: &str, out: &mut RowBuilder<'_>) -> bool {
        let time = format!("{} {} {}", message.date, message.time, message.zone);
        let data = if message.data.is_empty() { String::new() } else { data_as_json(message.data) };
        let message = Message { time: time.trim(), ..message };
        let row = |position| match FIELDS[position] {
            "data" if !data.is_empty() => RawField::Json(&data),
            _ => message.field(position),
        };
        let mut found = out.empty_fields();
        self.columns.fill(&row, &mut found);
        for &slot in self.data_slots.iter().filter(|_| !data.is_empty()) {
            found[slot] =
                lookup::find(&data, &out.plan.paths[slot].0[1..]).map_or(RawField::Missing, RawField::of_json);
        }
        out.add_filled(&self.columns, &row, &mut found, record)
    }
}

#[cold]
fn reject_unless_mark(record: &str, out: &mut RowBuilder<'_>) {
    // `journalctl` marks each boot, and the ends of the journal.
    if record.starts_with("-- ") && record.trim_end().ends_with(" --") {
        return;
    }
    let help = if record.starts_with([' ', '\t']) {
        help!("if it continues the message before it, use `input { starts: '^\\S' }`, or ", Setting::Starts)
    } else {
        "a line starts with `<13>`, `Mar 27 13:06:56` or an RFC 3339 time; for others, set `line`".into()
    };
    out.reject(record, "it is not a syslog message", help);
}

/// For `last message repeated 3 times`: that message at this one's time, the count, and its record. Any other message
/// is remembered, and comes back as it is.
fn resolve_repeats<'t>(
    message: Message<'t>,
    record: &'t str,
    last_messages: &mut LastMessages<'t>,
) -> (Message<'t>, Option<&'t str>, &'t str) {
    // macOS puts dashes around it, and names no host.
    let Some(rest) = message.text.trim_start_matches("--- ").strip_prefix(REPEATED) else {
        let text = repeats(message.text).map_or(message.text, |(_, repeated)| repeated);
        for host in [message.host, ""] {
            if record.len() <= LONGEST_REPEATED {
                last_messages.insert(host, (Message { text, ..message }, record));
            } else {
                last_messages.remove(host);
            }
        }
        return (message, None, record);
    };
    let count = rest.split(' ').next().filter(|count| count.parse::<u64>().is_ok());
    match last_messages.get(message.host).filter(|_| count.is_some() && message.app.is_empty()) {
        Some(&(last, last_record)) => (Message { time: message.time, date: "", zone: "", ..last }, count, last_record),
        None => (message, None, record),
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
