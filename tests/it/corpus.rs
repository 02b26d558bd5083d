//! The cases of `tests/corpus/`, whose README gives their form.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use serde::Deserialize;
use serde_json::{Value, json};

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

fn run_corpus(without: &str) {
    let folder = tempfile::tempdir().unwrap();
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/corpus")).unwrap();
    let (mut faults, mut count) = (Vec::new(), 0);
    for path in files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|end| end == "toml"))
    {
        let cases: BTreeMap<String, Case> = toml::from_str(&std::fs::read_to_string(&path).unwrap()).unwrap();
        for (name, case) in cases {
            count += 1;
            faults.extend(case.run(without, folder.path()).err().map(|why| format!("{name}: {why}")));
        }
    }
    assert!(count > 100, "only {count} cases were found");
    assert!(faults.is_empty(), "CANTAB_WITHOUT={without}\n{}", faults.join("\n"));
}

impl Case {
    fn run(&self, without: &str, folder: &Path) -> Result<(), String> {
        let lines = || self.events.iter().map(|line| format!("{}\n", event(line))).collect();
        std::fs::write(folder.join("events"), self.raw.clone().unwrap_or_else(lines)).unwrap();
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
