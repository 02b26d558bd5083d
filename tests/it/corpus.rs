//! The cases of `tests/corpus/`, whose README gives their form.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::agreement::assert_all_read_alike;

#[allow(dead_code, reason = "only the list of names is wanted")]
#[path = "../../src/optimisations.rs"]
mod optimisations;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    rules: String,
    #[serde(default)]
    events: Vec<String>,
    raw: Option<String>,
    until: Option<i64>,
    expect: Option<Vec<String>>,
    #[serde(default)]
    refused: bool,
}

#[test]
fn with_every_optimisation() {
    run_corpus("");
}

#[test]
fn with_each_optimisation_off() {
    optimisations::Optimisation::NAMED.iter().for_each(|(name, _)| run_corpus(name));
}

#[test]
fn with_no_optimisation() {
    run_corpus("all");
}

/// Each input is also read with its lines reversed, which makes most of them newest first.
#[test]
fn every_command_reads_it_as_run_does() {
    for (name, case) in cases().into_iter().filter(|(_, case)| !case.refused) {
        let heartbeat = case.until.map(|time| format!("{}\n", event(&format!("{time} sys.Heartbeat"))));
        let input = case.input() + &heartbeat.filter(|_| case.raw.is_none()).unwrap_or_default();
        let reversed: String = input.lines().rev().flat_map(|line| [line, "\n"]).collect();
        for text in [input, reversed] {
            assert_all_read_alike(&case.rules, &name, text.as_bytes());
        }
    }
}

fn cases() -> Vec<(String, Case)> {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/corpus")).unwrap();
    let mut all = Vec::new();
    for path in files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|end| end == "toml"))
    {
        let cases: BTreeMap<String, Case> = toml::from_str(&std::fs::read_to_string(&path).unwrap()).unwrap();
        all.extend(cases);
    }
    assert!(all.len() > 100, "only {} cases were found", all.len());
    all
}

fn run_corpus(without: &str) {
    let (folder, mut faults) = (tempfile::tempdir().unwrap(), Vec::new());
    for (name, case) in cases() {
        faults.extend(case.run(without, folder.path()).err().map(|why| format!("{name}: {why}")));
    }
    assert!(faults.is_empty(), "CANTAB_WITHOUT={without}\n{}", faults.join("\n"));
}

impl Case {
    fn input(&self) -> String {
        let lines = || self.events.iter().map(|line| format!("{}\n", event(line))).collect();
        self.raw.clone().unwrap_or_else(lines)
    }

    fn run(&self, without: &str, folder: &Path) -> Result<(), String> {
        std::fs::write(folder.join("events"), self.input()).unwrap();
        std::fs::write(folder.join("rules.cep"), &self.rules).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_cantab"));
        command.current_dir(folder).env("CANTAB_WITHOUT", without).args(["run", "rules.cep", "events"]);
        let output =
            command.args(self.until.iter().flat_map(|&time| ["--until".into(), stamp(time)])).output().unwrap();
        if output.status.code() != Some(if self.refused { 2 } else { 0 }) {
            return Err(format!("{}\n{}", output.status, String::from_utf8_lossy(&output.stderr)));
        }
        assert_eq!(self.expect.is_none(), self.refused, "a case has either `expect` or `refused`");
        let printed = String::from_utf8(output.stdout).unwrap();
        let got: Vec<Value> = printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let wanted: Vec<Value> = self.expect.iter().flatten().map(|line| event(line)).collect();
        if got == wanted { Ok(()) } else { Err(format!("wanted {:?}, got\n{printed}", self.expect)) }
    }
}

fn event(line: &str) -> Value {
    let mut words = line.split(' ');
    let (times, kind) = (words.next().unwrap(), words.next().unwrap());
    let (began, time) = times.split_once("..").unwrap_or((times, times));
    let mut event = json!({"type": kind, "began": stamp(began.parse().unwrap()), "time": stamp(time.parse().unwrap())});
    for (name, value) in words.map(|field| field.split_once('=').unwrap()) {
        event[name] = serde_json::from_str(value).unwrap_or_else(|_| value.into());
    }
    event
}

fn stamp(seconds: i64) -> String {
    jiff::Timestamp::from_second(seconds).unwrap().to_string()
}
