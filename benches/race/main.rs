//! Cantab against other engines and against itself, by whole-process wall time: `cargo bench --bench race [NAME…]`.
//!
//! It writes the workloads, runs each command several times in turn, checks the counts, and prints tables in Markdown.
//! After `--`: `--chart FILE` draws the table of `peers`, and `--against BINARY` adds one that compares two builds.

mod chart;
mod files;
mod formats;
mod measure;
mod peers;
mod rules;
mod tables;
mod threads;
#[path = "../workloads/mod.rs"]
mod workloads;

use std::path::Path;
use std::process::Command;

use files::Files;
use measure::in_turns;

const EVENTS: usize = 2_000_000;
const ROUNDS: usize = 9;
const PAIRS_HEADING: &str = "\n| Pair | First | Second | Ratio | Target | Ratio of memory |\n|---|--:|--:|--:|--:|--:|";

type Measurement = fn(&Files);

const MEASUREMENTS: [(&str, Measurement); 7] = [
    ("libraries", rules::text_libraries),
    ("shapes", rules::crowded_shapes),
    ("pairs", rules::flat_costs),
    ("memory", rules::attempt_sizes),
    ("threads", threads::measure),
    ("tables", tables::measure),
    ("formats", formats::measure),
];

fn cantab(files: &Files, rules: &str, input: &Path, flags: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cantab"));
    command.arg("run").arg(files.rules(rules)).arg(input).arg("--quiet").args(flags);
    command
}

/// One row. Gives how much each command detected.
fn pair(name: &str, commands: [Command; 2], most: f64) -> [usize; 2] {
    let [this, that] = in_turns(ROUNDS, commands);
    let ratio = this.seconds / that.seconds;
    let verdict = if ratio <= most { "" } else { ", missed" };
    let memory = this.megabytes as f64 / that.megabytes as f64;
    println!("| {name} | {:.2} s | {:.2} s | {ratio:.2} | {most}{verdict} | {memory:.2} |", this.seconds, that.seconds);
    [this.lines(), that.lines()]
}

/// The same, for two commands that must detect equally much.
fn equal_pair(name: &str, commands: [Command; 2], most: f64) {
    let [this, that] = pair(name, commands, most);
    assert!(this == that || this == 0, "{name}: {this} and {that} detections");
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let value_of = |flag: &str| arguments.array_windows().find(|[name, _]| name == flag).map(|[_, value]| value);
    let names: Vec<&String> = arguments.iter().take_while(|argument| !argument.starts_with("--")).collect();
    let is_wanted = |name: &str| names.is_empty() || names.iter().any(|wanted| *wanted == name);
    let files = Files::new(Path::new(env!("CARGO_TARGET_TMPDIR")).join("race"));
    if let Some(binary) = value_of("--against") {
        peers::against_another_build(&files, binary);
    }
    if is_wanted("peers") {
        let races = peers::against_other_engines(&files);
        if let Some(path) = value_of("--chart") {
            std::fs::write(path, chart::draw(EVENTS, &races)).expect("the chart can be written");
        }
    }
    for (_, measure) in MEASUREMENTS.iter().filter(|(name, _)| is_wanted(name)) {
        measure(&files);
    }
}
