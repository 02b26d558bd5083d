//! Works out the `input` block that would read records which the settings cannot.

use foldhash::HashSet;

use super::formats::json::lookup;
use super::formats::json::scan::{Next, Scanner};
use super::formats::logfmt::Logfmt;
use super::pairs::PairSyntax;
use super::plan::{DecodePlan, TIME_FIELDS};
use super::raw_field::RawField;
use super::registry;
use super::row_times::LEAST_LIKELY_TIME;
use crate::event::time::{BadTime, Reading, TimeFormat, Zone, formats_that_read};
use crate::help::{Help, Setting, help};

/// What the names of fields that hold a type end in, the likeliest first.
const TYPE_WORDS: [&str; 8] = ["eventname", "eventtype", "event", "activity", "action", "eventid", "operation", "type"];
/// Names that are tried only whole, and only after those.
const WEAKER_TYPE_WORDS: [&str; 4] = ["kind", "level", "name", "status"];
/// How deep in objects a time or a list of records is looked for.
const MAX_DEPTH: usize = 3;
const ACCESS_LOG: &str =
    r#"line: '^(?<ip>\S+) \S+ (?<user>\S+) \[(?<time>[^\]]+)\] "(?<request>.*?)" (?<status>\d+) (?<bytes>\S+)'"#;

pub fn block(settings: &str) -> Help {
    format!("read it with `input {{ {settings} }}`").into()
}

/// As a rule file spells it.
pub fn field_name(name: &str) -> String {
    let is_word = name.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    let shown = &name[..name.floor_char_boundary(60)];
    if is_word { shown.into() } else { format!("`{shown}`") }
}

/// Whether it is a date, or a count that gives one since 2001.
pub fn is_time(text: &str) -> bool {
    match TimeFormat::Any.read(text, &Zone::new(None)) {
        Ok(Reading::Instant(time)) => time >= LEAST_LIKELY_TIME,
        Ok(Reading::Stamp(_)) => true,
        Err(bad) => bad == BadTime::UnknownZone,
    }
}

pub fn is_time_of_day(text: &str) -> bool {
    TimeFormat::Any.read(text, &Zone::new(None)) == Err(BadTime::NoDate)
}

/// For a time that is not read by default.
pub fn for_unread_time(text: &str) -> Option<Help> {
    let formats: Vec<String> = formats_that_read(text).iter().map(|format| format!("'{format}'")).collect();
    let which = if formats.len() > 1 { ", whichever has the right order" } else { "" };
    (!formats.is_empty())
        .then(|| help!("read it with ", Setting::TimeFormat, format!(" {}{which}", formats.join(" or "))))
}

fn likely_type<'n>(names: impl Iterator<Item = &'n str> + Clone) -> Option<&'n str> {
    let letters = |name: &str| name.to_lowercase().replace(|letter: char| !letter.is_alphabetic(), "");
    let is_whole = |word: &&str| names.clone().find(|name| letters(name) == *word);
    let is_ending = |word: &&str| names.clone().find(|name| letters(name).ends_with(word));
    let of_zeek = names.clone().find(|name| *name == "_path");
    let likeliest =
        of_zeek.or_else(|| TYPE_WORDS.iter().find_map(is_whole)).or_else(|| TYPE_WORDS.iter().find_map(is_ending));
    likeliest.or_else(|| WEAKER_TYPE_WORDS.iter().find_map(is_whole))
}

/// For input in which no record had a type, and whose fields have these names.
pub fn block_for_types<'n>(names: impl Iterator<Item = &'n str> + Clone) -> Option<String> {
    let objects: HashSet<&str> = names.clone().filter_map(|name| Some(name.rsplit_once('.')?.0)).collect();
    let name = likely_type(names.filter(|name| *name != "type" && !objects.contains(name)))?;
    let path: Vec<String> = name.split('.').map(field_name).collect();
    Some(format!("`input {{ type: {} }}`", path.join(".")))
}

/// For a record that has no time where the plan looks for one.
pub fn for_missing_time(record: &str, is_json: bool, plan: &DecodePlan) -> Help {
    if !is_json {
        let mut time_key = None;
        Logfmt::each_pair(record, |key, value| {
            let is_likely = value.text().is_some_and(|text| is_time(&text)) && !key.contains(['|', ',', ';']);
            time_key = time_key.or(Some(key).filter(|_| is_likely));
        });
        if let Some(key) = time_key {
            return help!(format!("read it with `input {{ time: {} }}`, or ", field_name(key)), Setting::TimeField);
        }
        return help!("give it one, or name the column or group that holds it with ", Setting::TimeField);
    }
    if lookup::members(record).any(|(name, _)| name == "__REALTIME_TIMESTAMP") {
        return block("format: journal");
    }
    if let Some(path) = time_path(record, MAX_DEPTH) {
        return help!(format!("read it with `input {{ time: {path} }}`, or "), Setting::TimeField);
    }
    for_envelope(record, plan).unwrap_or_else(|| help!("name the field that holds it with ", Setting::TimeField))
}

/// The first field that holds a time, or the first of those whose names say so.
fn time_path(object: &str, depth: usize) -> Option<String> {
    let says_time = |name: &str| ["time", "date", "created"].iter().any(|word| name.to_lowercase().contains(word));
    let holds_time = |value: &str| RawField::of_json(value).text().is_some_and(|text| is_time(&text));
    let named = || lookup::members(object).filter(|(name, value)| says_time(name) && *value != "null");
    let found = named().find(|(_, value)| holds_time(value));
    let found = found.or_else(|| lookup::members(object).find(|(_, value)| holds_time(value)));
    if let Some((name, _)) = found.or_else(|| named().find(|(_, value)| !value.starts_with(['{', '[']))) {
        return Some(field_name(&name));
    }
    let depth = depth.checked_sub(1)?;
    lookup::members(object)
        .find_map(|(name, inner)| Some(format!("{}.{}", field_name(&name), time_path(inner, depth)?)))
}

/// For an object with a list of objects in it. It may be cut short after the first of those.
pub fn for_envelope(record: &str, plan: &DecodePlan) -> Option<Help> {
    let (path, first) = first_listed_object(record, MAX_DEPTH)?;
    if path == "resourceLogs" {
        return Some(block("format: otlp"));
    }
    let mut settings = format!("records: {path}");
    let names: Vec<_> = lookup::members(first).map(|(name, _)| name).collect();
    let has = |slot: &usize| lookup::find(first, &plan.paths[*slot].0).is_some();
    if !has(&plan.type_slot)
        && let Some(name) = likely_type(names.iter().map(|name| &**name))
    {
        settings += &format!(", type: {}", field_name(name));
    }
    if !plan.time_slots.iter().any(has)
        && let Some(path) = time_path(first, MAX_DEPTH)
    {
        settings += &format!(", time: {path}");
    }
    Some(block(&settings))
}

/// Whether it has nothing but a list of records with times of their own, or is OTLP's.
pub fn is_bare_envelope(record: &str, plan: &DecodePlan) -> bool {
    let Some((path, first)) = first_listed_object(record, 0) else { return false };
    let has_time = plan.time_slots.iter().any(|slot| lookup::find(first, &plan.paths[*slot].0).is_some());
    (has_time || path == "resourceLogs") && lookup::members(record).count() == 1
}

/// The path of the first list of objects, and the text from the first of those on.
fn first_listed_object(object: &str, depth: usize) -> Option<(String, &str)> {
    let scanner = Scanner { text: object, spans_lines: true };
    object.strip_prefix('{')?;
    let mut at = 0;
    while let Ok(Next::Member { key, value, .. }) = scanner.member(at, at == 0) {
        let (name, rest) = (&object[key], &object[value..]);
        if let Some(first) = rest.strip_prefix('[').map(str::trim_ascii_start).filter(|first| first.starts_with('{')) {
            return Some((field_name(name), first));
        }
        if let Some((inner, first)) = depth.checked_sub(1).and_then(|depth| first_listed_object(rest, depth)) {
            return Some((format!("{}.{inner}", field_name(name)), first));
        }
        at = scanner.value(value, 0).ok()?;
    }
    None
}

/// For a line that was taken for JSON, and is not.
pub fn for_line(line: &str) -> Help {
    let line = &line[..line.floor_char_boundary(4096)];
    if let Some(format) = registry::format_of_line(line) {
        let name = format.name();
        return help!(
            format!("it looks like {name}: use `input {{ format: {name} }}`, or "),
            Setting::Format,
            format!(" {name}")
        );
    }
    if matches!(line.trim_start().as_bytes(), [b'[', b'{' | b' ', ..] | [b'[']) {
        return help!("to read a JSON array, use ", Setting::Format, " json");
    }
    let in_brackets = line.split_once(" [").and_then(|(_, rest)| rest.split_once("] \""));
    if in_brackets.is_some_and(|(stamp, _)| is_time(stamp)) {
        return block(ACCESS_LOG);
    }
    if let Some(stamp) = leading_stamp(line) {
        let first = match line.chars().next() {
            Some('[') => r"\[",
            Some('0'..='9') => r"\d",
            _ => r"\S",
        };
        return block(&format!("starts: '^{first}', line: '(?s)^{stamp} +(?<message>.*)$'"));
    }
    let is_header =
        |separator: char| line.split(separator).any(|name| TIME_FIELDS.contains(&&*name.trim().to_lowercase()));
    if [',', ';', '\t', '|'].into_iter().any(|separator| line.contains(separator) && is_header(separator)) {
        return help!("it looks like a table's header: use `input { format: csv }`, or ", Setting::Format, " csv");
    }
    help!("name another format with ", Setting::Format, ", or give a `line` regular expression")
}

/// A regular expression for the time that a line starts with.
fn leading_stamp(line: &str) -> Option<String> {
    if let Some((stamp, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once("] ")) {
        return is_time(stamp).then(|| r"\[(?<time>[^\]]+)\]".into());
    }
    let words: Vec<&str> = line.split_ascii_whitespace().take(6).collect();
    let reading = |count: &usize| TimeFormat::Any.read(&words[..*count].join(" "), &Zone::new(None)).ok();
    // A word such as `INFO` may follow an offset, so this takes the fewest that say all that any do.
    let fullest = (1..words.len()).rev().find_map(|count| reading(&count))?;
    let count = (1..words.len()).find(|count| reading(count) == Some(fullest))?;
    is_time(&words[..count].join(" ")).then(|| format!("(?<time>{})", vec![r"\S+"; count].join(" +")))
}

/// For a row whose time has no date. `header` is as a table's layout saves it.
pub fn for_row_with_time_of_day(header: &str, row: &str) -> Option<Help> {
    let separator = header.chars().next()?;
    let cells = |text: &str| {
        Vec::from_iter(
            text[..text.floor_char_boundary(256)].split(separator).map(|cell| cell.trim().trim_matches('"').to_owned()),
        )
    };
    in_two_columns(&cells(&header[separator.len_utf8()..]), &cells(row))
}

fn column_with(test: fn(&str) -> bool, header: &[String], row: &[String]) -> Option<String> {
    header.iter().zip(row).find(|(_, cell)| test(cell)).map(|(name, _)| field_name(name))
}

fn is_date_alone(text: &str) -> bool {
    matches!(TimeFormat::Any.read(text, &Zone::new(None)), Ok(Reading::Stamp(stamp)) if stamp.second_of_day == 0)
}

fn in_two_columns(header: &[String], row: &[String]) -> Option<Help> {
    let (date, time) = (column_with(is_date_alone, header, row)?, column_with(is_time_of_day, header, row)?);
    Some(help!(format!("read it with `input {{ time: [{date}, {time}] }}`, or name each with "), Setting::TimeField))
}

/// For a table with no time column, whose first two rows are these.
pub fn for_table(header: &[String], first_row: &[String]) -> Help {
    if let Some(first) = header.iter().position(|cell| is_time(cell)) {
        let time_of_day = header.iter().position(|cell| is_time_of_day(cell)).filter(|_| is_date_alone(&header[first]));
        let name = |position: usize| match position {
            _ if position == time_of_day.unwrap_or(first) => "time".into(),
            _ if position == first => "date".into(),
            _ => format!("column{}", position + 1),
        };
        let names: Vec<String> = (0..header.len().min(50)).map(name).collect();
        return help!(format!("if it has no header, name its columns: `input {{ columns: [{}] }}`", names.join(", ")));
    }
    let in_one_column = || {
        let time = column_with(is_time, header, first_row)?;
        Some(help!(format!("read it with `input {{ time: {time} }}`, or "), Setting::TimeField))
    };
    let found = in_two_columns(header, first_row).or_else(in_one_column);
    found.unwrap_or_else(|| help!("name the one that holds the time with ", Setting::TimeField))
}
