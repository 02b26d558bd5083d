//! `login` in each format, against JSON Lines, by the time that a byte takes.

use std::path::Path;

use super::files::Files;
use super::measure::in_turns;
use super::workloads::{LOGIN, Record, Workload};
use super::{EVENTS, ROUNDS, cantab};

const MOST: f64 = 2.0;
/// How many log records a request of OTLP has, and how many items an envelope.
const BATCH: usize = 500;

fn records() -> impl Iterator<Item = Record> {
    Workload::Login.records().take(EVENTS)
}

fn joined(record: &Record, separator: &str, write: impl Fn(&str, &str) -> String) -> String {
    record.fields().map(|(name, value, _)| write(name, value)).collect::<Vec<_>>().join(separator)
}

fn names(separator: &str) -> String {
    records().take(1).map(|first| joined(&first, separator, |name, _| name.into())).collect()
}

fn pairs(record: &Record) -> String {
    joined(record, " ", |name, value| format!("{name}={value}"))
}

fn stamp(record: &Record, between: char) -> String {
    let time = jiff::Timestamp::from_millisecond(record.millis as i64).expect("it is in range");
    format!("{}{between}{}", time.strftime("%F"), time.strftime("%T%.3f"))
}

fn in_batches(start: &str, end: &str, write: impl Fn(Record) -> String) -> impl Iterator<Item = String> {
    let mut items = records().map(write).peekable();
    std::iter::from_fn(move || {
        items.peek()?;
        Some(format!("{start}{}{end}", items.by_ref().take(BATCH).collect::<Vec<_>>().join(",")))
    })
}

pub fn measure(files: &Files) {
    println!(
        "\n| Format | Bytes an event | Time | JSON Lines | Ratio for each byte | Target |\n|---|--:|--:|--:|--:|--:|"
    );
    let json_lines = files.json_lines(Workload::Login, EVENTS);
    let bytes = |path: &Path| path.metadata().expect("it was written").len() as f64;
    let row = |name: &str, settings: &str, lines: &mut dyn Iterator<Item = String>| {
        let input = files.write(format!("formats-{}", name.replace(['`', ' '], "")), lines);
        let rule =
            if settings.contains("otlp") { LOGIN.replace("by user", "by user: attributes.user") } else { LOGIN.into() };
        let rules = format!("input {{ {settings} }}\n{rule}");
        let [this, that] =
            in_turns(ROUNDS, [cantab(files, &rules, &input, &[]), cantab(files, LOGIN, &json_lines, &[])]);
        assert!(this.output == that.output, "{name} gives other detections than JSON Lines");
        let ratio = (this.seconds / bytes(&input)) / (that.seconds / bytes(&json_lines));
        let verdict = if ratio <= MOST { "" } else { ", missed" };
        let size = bytes(&input) / EVENTS as f64;
        println!(
            "| {name} | {size:.0} | {:.2} s | {:.2} s | {ratio:.2} | {MOST}{verdict} |",
            this.seconds, that.seconds
        );
        std::fs::remove_file(input).expect("it was written");
    };

    let logfmt = |record: Record| format!("time={}Z type={} {}", stamp(&record, 'T'), record.kind, pairs(&record));
    row("`logfmt`", "format: logfmt", &mut records().map(logfmt));

    let cef = |record: Record| {
        format!("CEF:0|Example|Gate|1.0|100|{}|3|rt={} {}", record.kind, record.millis, pairs(&record))
    };
    row("`cef`", "format: cef, type: name", &mut records().map(cef));

    let header = format!("#separator \\x09\n#fields\tts\ttype\t{}\n#types\ttime\tenum\tstring", names("\t"));
    let zeek = |record: Record| {
        let cells = joined(&record, "\t", |_, value| value.into());
        format!("{}.{:03}000\t{}\t{cells}", record.millis / 1000, record.millis % 1000, record.kind)
    };
    row("`zeek`", "format: zeek", &mut [header].into_iter().chain(records().map(zeek)));

    let header = format!("#Fields: date time type {}", names(" "));
    let w3c = |record: Record| {
        format!("{} {} {}", stamp(&record, ' '), record.kind, joined(&record, " ", |_, value| value.into()))
    };
    row("`w3c`", "format: w3c", &mut [header].into_iter().chain(records().map(w3c)));

    let journal = |record: Record| {
        let fields = joined(&record, ",", |name, value| format!(r#""{name}":"{value}""#));
        format!(r#"{{"__REALTIME_TIMESTAMP":"{}000","MESSAGE":"{}",{fields}}}"#, record.millis, record.kind)
    };
    row("`journal`", "format: journal, type: message", &mut records().map(journal));

    let envelope = &mut in_batches(r#"{"Records":["#, "]}", |record| record.json());
    row("`records`", "records: Records", envelope);

    let container = |record: Record| {
        format!(r#"{{"log":{:?},"stream":"stdout","time":"{}Z"}}"#, record.json(), stamp(&record, 'T'))
    };
    row("`unpack`", "unpack: log", &mut records().map(container));

    let otlp = |record: Record| {
        let attributes =
            joined(&record, ",", |name, value| format!(r#"{{"key":"{name}","value":{{"stringValue":"{value}"}}}}"#));
        format!(
            r#"{{"timeUnixNano":"{}000000","eventName":"{}","attributes":[{attributes}]}}"#,
            record.millis, record.kind
        )
    };
    let requests = &mut in_batches(r#"{"resourceLogs":[{"scopeLogs":[{"logRecords":["#, "]}]}]}", otlp);
    row("`otlp`", "format: otlp", requests);
}
