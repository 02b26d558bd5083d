//! Runs the cases in `tests/inputs`: a small file, how it is to be read, and the values or the message that it gives.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use crate::agreement::assert_all_read_alike;
use crate::support::{ROOT, Scratch, files_in};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    /// The inside of the `input` block.
    #[serde(default)]
    input: String,
    /// Without them, one rule detects every record, and emits `fields`.
    rules: Option<String>,
    #[serde(default)]
    fields: String,
    /// The file's name, and its text.
    name: String,
    text: String,
    /// For each detection, its time without the `Z`, and then the list that it emits as `all`.
    #[serde(default)]
    expect: Vec<String>,
    #[serde(default)]
    exit: i32,
    /// A part of what is said on standard error.
    #[serde(default)]
    says: String,
}

impl Case {
    fn rules(&self) -> String {
        let echo = || format!("rule Seen {{ match any  emit all: [{}] }}", self.fields);
        format!("input {{ {} }}\n{}", self.input, self.rules.clone().unwrap_or_else(echo))
    }

    /// What differs from what is expected, when the file has `text`.
    fn fault(&self, text: &str, flags: &[&str]) -> Option<String> {
        let scratch = Scratch::new();
        scratch.write("r.cep", self.rules()).write(&self.name, text);
        let ran = scratch.run(&[&["run", "r.cep", &self.name], flags].concat());
        let found: Vec<String> = ran.stdout.lines().map(time_and_list).collect();
        let is_right = found == self.expect && ran.code == self.exit && ran.stderr.contains(&self.says);
        (!is_right).then(|| format!("exit {}, {found:#?}\n{}", ran.code, ran.stderr))
    }
}

/// As they are written, so that numbers have their digits.
fn time_and_list(detection: &str) -> String {
    let members: BTreeMap<&str, &serde_json::value::RawValue> = serde_json::from_str(detection).unwrap();
    format!("{} {}", members["time"].get().trim_matches(['"', 'Z']), members.get("all").map_or("[]", |all| all.get()))
}

fn cases() -> BTreeMap<String, Case> {
    let read = |file| toml::from_str::<BTreeMap<String, Case>>(&std::fs::read_to_string(file).unwrap()).unwrap();
    let all: BTreeMap<_, _> = files_in(&Path::new(ROOT).join("tests/inputs")).into_iter().flat_map(read).collect();
    assert!(all.len() > 50, "only {} cases were found", all.len());
    all
}

#[test]
fn each_gives_its_values_however_it_is_saved() {
    let mut faults = Vec::new();
    for (name, case) in cases() {
        let from_windows = format!("\u{feff}{}", case.text.replace('\n', "\r\n"));
        let runs = [(&case.text, &[][..]), (&case.text, &["--events", "--threads=1"]), (&from_windows, &[])];
        faults.extend(
            runs.into_iter().find_map(|(text, flags)| Some(format!("{name} {flags:?}: {}", case.fault(text, flags)?))),
        );
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_command_reads_it_as_run_does() {
    // The library has no name to go by, and would take any other `.log` for syslog.
    for case in cases().into_values().filter(|case| !case.name.ends_with(".log") || case.input.contains("format:")) {
        assert_all_read_alike(&case.rules(), &case.name, case.text.as_bytes());
    }
}
