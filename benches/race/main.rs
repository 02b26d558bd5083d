//! Cantab against Flink CEP, and against itself, by whole-process wall time: `cargo bench --bench race`.
//!
//! It writes the workloads, runs each command several times in turn, checks the counts, and prints
//! tables in Markdown. After `--`: `--no-flink`, `--only-tables`, `--only-formats`, and `--chart FILE` to draw the first table.

mod chart;
mod files;
mod formats;
mod measure;
mod tables;
#[path = "../workloads/mod.rs"]
mod workloads;

use std::path::{Path, PathBuf};
use std::process::Command;

use files::Files;
use measure::{Measured, in_turns};
use workloads::{EVERYDAY, FlatCost, LOGIN, START, Workload};

const EVENTS: usize = 2_000_000;
const ROUNDS: usize = 9;
const FLINK_ROUNDS: usize = 1;
const PAIRS_HEADING: &str = "\n| Pair | First | Second | Ratio | Target | Ratio of memory |\n|---|--:|--:|--:|--:|--:|";

fn cantab(files: &Files, rules: &str, input: &Path, flags: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cantab"));
    command.arg("run").arg(files.rules(rules)).arg(input).arg("--quiet").args(flags);
    command
}

fn flink(files: &Files, workload: Workload, input: &Path) -> Measured {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/race/flink/flink");
    let prepared = Command::new(&script).arg(files.folder()).status();
    assert!(prepared.is_ok_and(|status| status.success()), "Flink needs a JDK 17 and pip; or pass --no-flink");
    let mut command = Command::new(script);
    let last_order_time = START + EVENTS as u64 - 1;
    command.arg(files.folder()).arg(workload.name()).arg(input).arg(last_order_time.to_string());
    let [measured] = in_turns(FLINK_ROUNDS, [command]);
    measured
}

/// Gives each workload's seconds for Cantab and for Flink.
fn against_flink(files: &Files, with_flink: bool) -> Vec<(&'static str, f64, f64)> {
    println!(
        "| Workload | Detections | Cantab | Peak memory | One thread | Two threads gain | Flink CEP | Peak memory | Ratio |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    let mut results = Vec::new();
    for (workload, rules) in EVERYDAY {
        let input = files.json_lines(workload, EVENTS);
        let [two, one] =
            in_turns(ROUNDS, ["2", "1"].map(|threads| cantab(files, rules, &input, &["--threads", threads])));
        assert!(two.output == one.output, "the output of {} depends on the threads", workload.name());
        let (name, detections, gain) = (workload.name(), two.lines(), one.seconds / two.seconds);
        print!(
            "| `{name}` | {detections} | {:.2} s | {} MB | {:.2} s | {gain:.2} ",
            two.seconds, two.megabytes, one.seconds
        );
        if !with_flink {
            println!("| | | |");
            continue;
        }
        let peer = flink(files, workload, &input);
        assert_eq!(peer.last_line(), detections.to_string(), "Flink's count for {name}");
        println!("| {:.1} s | {} MB | **{:.0}** |", peer.seconds, peer.megabytes, peer.seconds / two.seconds);
        results.push((name, two.seconds, peer.seconds));
    }
    results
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

fn against_itself(files: &Files) {
    println!("{PAIRS_HEADING}");
    let on = |rules: &str, input: &PathBuf| cantab(files, rules, input, &[]);
    for FlatCost { name, workload, hard, easy, most } in workloads::flat_costs() {
        let input = files.json_lines(workload, EVENTS);
        equal_pair(name, [on(&hard, &input), on(&easy, &input)], most);
    }
    for FlatCost { name, workload, hard, easy, most } in workloads::flat_costs_of_unlike_rules() {
        let input = files.json_lines(workload, EVENTS);
        let counts = pair(name, [on(&hard, &input), on(&easy, &input)], most);
        assert!(!counts.contains(&0), "{name}: {counts:?} detections");
    }
    let (logins, explosion) = (files.json_lines(Workload::Login, EVENTS), files.json_lines(Workload::Explode, EVENTS));
    let commands = [on(&workloads::exploding("4000ms"), &explosion), on(LOGIN, &logins)];
    equal_pair("`select any` with a window of 4 s, against `login`", commands, 1.0);
    equal_pair(
        "`login` as CSV, against JSON Lines",
        [on(LOGIN, &files.csv(Workload::Login, EVENTS)), on(LOGIN, &logins)],
        1.0,
    );
    let log = files.syslog(Workload::Login, EVENTS);
    equal_pair(
        "syslog with 50 `event` declarations, against 5",
        [50, 5].map(|count| on(&declarations(count), &log)),
        2.0,
    );
}

/// `login` for a syslog file, behind declarations that nearly fit its lines.
fn declarations(count: usize) -> String {
    let declare =
        |name: &str, rest: &str| format!("event {name} where message matches '^{rest} user=(?<user>\\S+) ip=\\S+'\n");
    let others = (2..count).map(|number| declare(&format!("Other{number}"), &format!("Log\\w+ code{number}=\\d+")));
    let wanted = ["LoginFailed", "LoginOk"].map(|name| declare(name, name));
    format!("input {{ format: syslog, year: 2025 }}\n{}{LOGIN}", others.chain(wanted).collect::<String>())
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let files = Files::new(Path::new(env!("CARGO_TARGET_TMPDIR")).join("race"));
    if arguments.iter().any(|argument| argument == "--only-tables") {
        return tables::measure(&files);
    }
    if arguments.iter().any(|argument| argument == "--only-formats") {
        return formats::measure(&files);
    }
    let results = against_flink(&files, !arguments.iter().any(|argument| argument == "--no-flink"));
    against_itself(&files);
    tables::measure(&files);
    formats::measure(&files);
    if let Some([_, path]) = arguments.array_windows().find(|[flag, _]| flag == "--chart") {
        std::fs::write(path, chart::draw(EVENTS, &results)).expect("the chart can be written");
    }
}
