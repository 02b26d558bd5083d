//! `test`, `explain`, trials and the library must read a file as `run` does. The tests of formats, of order and of
//! the corpus pass their inputs through here too.

use std::io::Read;
use std::path::Path;

use cantab::{Engine, ErrorKind, Rules};

use crate::support::{ROOT, Scratch, field_of, files_in};

const ECHO: &str = "rule Seen { match e: any  emit e.n }";
/// A trial has a few seconds, in which a debug build might not get through more.
#[cfg(feature = "server")]
const LONGEST_TRIAL: usize = 1 << 20;

/// What `run` made of a file.
struct Expected {
    /// False if it gave up on the file.
    is_readable: bool,
    detections: Vec<String>,
    /// The line of each record that was unreadable or late.
    set_aside: Vec<String>,
}

struct Case {
    scratch: Scratch,
    rules: String,
    extension: &'static str,
    /// The sample, beside `r.cep`.
    file: String,
    /// For messages.
    title: String,
}

/// Gives the detections that all agree on. `name` gives the format, by its extension.
pub fn assert_all_read_alike(rules: &str, name: &str, bytes: &[u8]) -> Vec<String> {
    let has_extension = |extension: &&str| name.to_lowercase().split('.').skip(1).any(|part| part == *extension);
    let extension = ["json", "csv", "tsv", "log"].into_iter().find(has_extension).unwrap_or("jsonl");
    let case = Case {
        scratch: Scratch::new(),
        // A test's own year is fixed, so that it does not depend on the day.
        rules: with_setting(rules, "year", "2017"),
        extension,
        file: format!("r.{extension}"),
        title: format!("{name} with {rules}"),
    };
    case.scratch.write("r.cep", &case.rules).write(&case.file, bytes);
    let expected = case.run();
    case.check_test(&expected);
    case.check_explain(&expected);
    if let Some(text) = as_text(bytes) {
        case.check_library(&text, &expected);
        #[cfg(feature = "server")]
        if text.len() <= LONGEST_TRIAL {
            case.check_trial(&text, &expected);
        }
    }
    expected.detections
}

/// Adds a setting to the `input` block, unless that has it.
pub fn with_setting(rules: &str, name: &str, value: &str) -> String {
    match rules.split_once("input {") {
        Some((_, rest)) if rest.contains(&format!(" {name}:")) => rules.into(),
        Some((before, rest)) => format!("{before}input {{ {name}: {value},{rest}"),
        None => format!("{rules}\ninput {{ {name}: {value} }}"),
    }
}

/// A file as a program would have it in a string, if it could.
fn as_text(bytes: &[u8]) -> Option<String> {
    if bytes.starts_with(&[0x1f, 0x8b]) {
        let mut text = String::new();
        return flate2::read::MultiGzDecoder::new(bytes).read_to_string(&mut text).ok().map(|_| text);
    }
    String::from_utf8(bytes.into()).ok().or_else(|| {
        let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
        (!is_damaged).then(|| text.into_owned())
    })
}

fn lines_starting<'t>(text: &'t str, start: &str) -> Vec<&'t str> {
    text.lines().filter(|line| line.starts_with(start)).collect()
}

/// The rows of tables follow them.
fn detections_in(snapshot: &str) -> Vec<&str> {
    lines_starting(snapshot.split("\n## table ").next().unwrap(), "{")
}

impl Case {
    fn run(&self) -> Expected {
        let ran = self.scratch.run(&["run", "r.cep", &self.file, "--rejects", "rejects"]);
        let rejects = std::fs::read_to_string(self.scratch.path("rejects")).unwrap_or_default();
        Expected {
            is_readable: matches!(ran.code, 0 | 3),
            detections: ran.stdout.lines().map(String::from).collect(),
            set_aside: rejects.lines().map(|reject| format!("line {}", field_of(reject, "line"))).collect(),
        }
    }

    fn check_test(&self, expected: &Expected) {
        let ran = self.scratch.run(&["test", "--update", &self.file]);
        assert_eq!(ran.code == 0, expected.is_readable, "test: {}: {ran:?}", self.title);
        if expected.is_readable {
            let snapshot = self.scratch.read("r.snap");
            assert_eq!(detections_in(&snapshot), expected.detections, "test: {}", self.title);
            assert_eq!(lines_starting(&snapshot, "line "), expected.set_aside, "test: {}", self.title);
        }
    }

    fn check_explain(&self, expected: &Expected) {
        for rule in Rules::compile(&self.rules).unwrap().names() {
            let ran = self.scratch.run(&["explain", "r.cep", &self.file, "--rule", rule]);
            assert_eq!(matches!(ran.code, 0 | 3), expected.is_readable, "explain: {}: {ran:?}", self.title);
            if expected.is_readable {
                let count = expected.detections.iter().filter(|line| field_of(line, "type") == rule).count();
                let heading = ran.stdout.lines().next().unwrap();
                let told = heading.rsplit(", ").next().unwrap().replace(',', "");
                let count = if count == 0 { "no".into() } else { count.to_string() };
                assert!(told.starts_with(&format!("{count} detection")), "explain: {}: {heading}", self.title);
            }
        }
    }

    fn check_library(&self, text: &str, expected: &Expected) {
        // The library has no file name to go by.
        let format = match self.extension {
            _ if self.rules.contains("line:") => "lines",
            "log" if text.starts_with('{') => "jsonl",
            "log" => "syslog",
            extension => extension,
        };
        let rules = Rules::compile(&with_setting(&self.rules, "format", format)).unwrap();
        let is_sound = expected.is_readable && expected.set_aside.is_empty();
        let snapshot = rules.snapshot(text);
        assert_eq!(snapshot.is_ok(), is_sound, "library: {}: {snapshot:?}", self.title);
        if let Ok(snapshot) = snapshot {
            assert_eq!(detections_in(&snapshot), expected.detections, "library: {}", self.title);
        }

        let mut engine = Engine::new(&rules);
        match engine.push_text(text) {
            Ok(mut found) => {
                found.extend(engine.advance_by(std::time::Duration::ZERO).unwrap());
                let found: Vec<&str> = found.iter().map(|detection| detection.json()).collect();
                assert!(is_sound, "push_text: {}", self.title);
                assert_eq!(found, expected.detections, "push_text: {}", self.title);
            }
            // An engine does not sort, and takes an event that no rule could see for a mistake.
            Err(error) => {
                let is_its_own = error.kind() == ErrorKind::Late || error.to_string().contains("no type");
                assert!(is_its_own || !is_sound, "push_text: {}: {error}", self.title);
            }
        }
    }

    /// Runs the process that the broker starts for a trial.
    #[cfg(feature = "server")]
    fn check_trial(&self, text: &str, expected: &Expected) {
        use serde_json::{Value, json};

        let format = Some(self.extension).filter(|extension| extension.starts_with("json"));
        let format = format.filter(|_| !self.rules.contains(" format:") && !self.rules.contains("line:"));
        let trial = json!({"rule_files": [{"text": self.rules}], "samples": [{"text": text}], "format": format});
        self.scratch.write("trial", trial.to_string());
        let ran = self.scratch.shell("cantab serve --one-trial < trial");
        let answer: Value = serde_json::from_str(ran.stdout.strip_prefix("ran ").expect(&ran.stderr)).unwrap();
        let has_errors = answer["problems"].as_array().unwrap().iter().any(|problem| problem["severity"] == "error");
        assert_eq!(has_errors, !expected.is_readable || !expected.set_aside.is_empty(), "trial: {}", self.title);
        let found = answer["detections"].as_array().unwrap();
        let wanted = expected.detections.iter().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let count = found.len() + answer["more_detections"].as_u64().unwrap() as usize;
        assert_eq!(count, expected.detections.len(), "trial: {}", self.title);
        for (found, wanted) in found.iter().zip(wanted) {
            assert_eq!(found["event"], wanted, "trial: {}", self.title);
        }
    }
}

fn column(detections: &[String], field: &str) -> String {
    detections.iter().map(|line| field_of(line, field)).collect::<Vec<_>>().join(" ")
}

#[test]
fn on_every_example() {
    let mut count = 0;
    for sample in files_in(&Path::new(ROOT).join("examples")) {
        // Trials and the library read no table's file.
        let has_table_files = sample.with_file_name("tables").exists() || sample.parent().unwrap().ends_with("tables");
        let is_sample = sample.extension().is_some_and(|it| ["jsonl", "csv", "log"].iter().any(|known| it == *known));
        if is_sample && !has_table_files {
            let name = sample.file_name().unwrap().to_str().unwrap();
            let rules = sample.with_file_name(format!("{}.cep", name.split('.').next().unwrap()));
            let rules = std::fs::read_to_string(rules).unwrap();
            count += assert_all_read_alike(&rules, name, &std::fs::read(&sample).unwrap()).len();
        }
    }
    assert!(count > 10, "only {count} detections were compared");
}

#[test]
fn equal_times_in_a_newest_first_file_are_taken_from_the_bottom_up() {
    let rules = "rule Unpaid by id { match Placed -> not Paid for 5s }";
    let table = "type,time,id\nPaid,30,9\nPlaced,20,2\nPaid,10,1\nPlaced,10,1\n";
    assert_eq!(column(&assert_all_read_alike(rules, "e.csv", table.as_bytes()), "id"), "2");
}

/// More than is decoded at once, so that the start of a file has to be judged without its end.
fn long_table(rows: impl Iterator<Item = String>) -> Vec<u8> {
    let padding = "x".repeat(4_000);
    let rows = rows.enumerate().map(|(n, time)| format!("{time},{n},{padding}\n"));
    ("time,n,padding\n".to_owned() + &rows.collect::<String>()).into()
}

#[test]
fn the_start_of_a_long_file_decides_whether_it_is_newest_first() {
    let falls_then_rises = (0..70).map(|row| 100 - row / 2).chain((0..100).map(|row| 200 + row / 2));
    let found = assert_all_read_alike(ECHO, "e.csv", &long_table(falls_then_rises.map(|time| time.to_string())));
    assert_eq!(column(&found[..2], "n"), "69 68");
}

#[test]
fn the_end_of_a_long_file_settles_its_dates() {
    let dates = std::iter::repeat_n("03/04/2024", 100).chain(["03/13/2024"]).map(String::from);
    let found = assert_all_read_alike(ECHO, "e.csv", &long_table(dates));
    assert_eq!(column(&found[..1], "time"), "2024-03-04T00:00:00Z");

    let stamps =
        (1..=90).rev().map(|day| format!("{} {} 10:00:00", ["Nov", "Dec", "Jan"][(day - 1) / 30], day % 30 + 1));
    let found = assert_all_read_alike(ECHO, "e.csv", &long_table(stamps));
    assert_eq!(column(&found[..1], "time"), "2017-11-01T10:00:00Z");
}

#[test]
fn reports_and_heartbeats_take_their_turn() {
    let rules = "rule Bad { match sys.Rejected emit line } rule Quiet { match A -> not B for 5s }";
    let lines = r#"{"type":"sys.Heartbeat","time":25}
        {"type":"A","time":20}
        oops
        {"type":"B","time":10}
        {"type":"A","time":10}"#;
    assert_eq!(column(&assert_all_read_alike(rules, "e.jsonl", lines.as_bytes()), "type"), "Bad Quiet");
}
