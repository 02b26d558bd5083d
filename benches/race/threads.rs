//! What a second thread gains, for each kind of rule and each way of running.

use std::process::Command;

use super::files::Files;
use super::measure::in_turns;
use super::workloads::{LOGIN, Workload};
use super::{EVENTS, ROUNDS, cantab};

const LEAST_GAIN: f64 = 1.6;
const KEYED_RULES: [(&str, &str); 3] = [
    (
        "a cascade on one key",
        "private rule Twice by user { match LoginFailed{2} within 1m }
         rule Entered by user { match Twice -> LoginOk within 10s }",
    ),
    ("`suppress`", "rule R by user { match LoginFailed{2} within 1m  suppress 10m }"),
    ("a look-behind", "rule R by user { match not LoginOk for 3m -> Logout }"),
];

fn row(name: &str, command: impl Fn(&str) -> Command) {
    let [one, two] = in_turns(ROUNDS, ["1", "2"].map(command));
    assert!(one.lines() > 0 && one.output == two.output, "the output of {name} depends on the threads");
    let gain = one.seconds / two.seconds;
    let verdict = if gain >= LEAST_GAIN { "" } else { ", missed" };
    println!("| {name} | {:.2} s | {:.2} s | {gain:.2} | {LEAST_GAIN}{verdict} |", one.seconds, two.seconds);
}

pub fn measure(files: &Files) {
    println!("\n| On `login`'s events | One thread | Two | Gain | Target |\n|---|--:|--:|--:|--:|");
    let logins = files.json_lines(Workload::Login, EVENTS);
    for (name, rules) in KEYED_RULES {
        row(name, |threads| cantab(files, rules, &logins, &["--threads", threads]));
    }
    row("`login` with `--state`", |threads| {
        let folder = files.folder().join("state");
        let run = cantab(files, LOGIN, &logins, &["--threads", threads]);
        let mut afresh = Command::new("sh");
        afresh.args(["-c", r#"rm -rf "$0" && exec "$@" --state "$0""#]).arg(folder);
        afresh.arg(run.get_program()).args(run.get_args());
        afresh
    });
}
