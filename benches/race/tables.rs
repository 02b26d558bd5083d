//! What tables cost: long windows, long files and many rows.

use std::path::{Path, PathBuf};

use super::files::Files;
use super::measure::in_turns;
use super::workloads::{START, TICKS, Workload};
use super::{EVENTS, PAIRS_HEADING, ROUNDS, cantab, equal_pair, pair};

const ROWS: usize = 1_000_000;
const MOST_MEGABYTES: i64 = 250;

fn baseline(window: &str) -> String {
    format!(
        "table T by symbol {{
           from t: Tick within {window} emit mean: avg(t.price), spread: stddev(t.price), top: max(t.price)
         }}
         rule R {{ match Tick(price > T[symbol].mean + 1000 * T[symbol].spread + 1000) }}"
    )
}

/// In no order. No event has an address in any of them.
fn networks(count: usize) -> impl Iterator<Item = String> {
    let mut numbers: Vec<usize> = (0..1 << 20).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut numbers);
    numbers.into_iter().take(count).map(|it| format!("{}.{}.{}.0/24", 200 + (it >> 16), it >> 8 & 255, it & 255))
}

fn bad_networks(files: &Files, count: usize) -> String {
    files.write(format!("networks-{count}.txt"), networks(count));
    format!("table Bad by net {{ from 'networks-{count}.txt' }} rule R {{ match LoginOk(cidr(ip, Bad)) }}")
}

/// The same file serves as a table and as input.
fn timed_csv(files: &Files, name: &str, header: &str, rows: impl Iterator<Item = String>) -> PathBuf {
    let rows = (START..).zip(rows).map(|(time, row)| format!("{time},{row}"));
    files.write(name.into(), [format!("time,{header}")].into_iter().chain(rows))
}

pub fn measure(files: &Files) {
    println!("{PAIRS_HEADING}");
    let on = |rules: &str, input: &Path| cantab(files, rules, input, &[]);
    let (ticks, logins) = (files.json_lines(Workload::Ticks, EVENTS), files.json_lines(Workload::Login, EVENTS));
    let windows = ["1000s", "10s"].map(|window| on(&baseline(window), &ticks));
    pair("a table of `avg`, `stddev` and `max` within 1000 s, against 10 s", windows, 2.0);
    pair("that table within 10 s, against `ticks`", [on(&baseline("10s"), &ticks), on(TICKS, &ticks)], 3.0);
    let feeds = [100_000, 10].map(|count| on(&bad_networks(files, count), &logins));
    equal_pair("`cidr` in a table of 100,000 networks, against 10", feeds, 2.0);

    let one_event =
        files.write("one.jsonl".into(), [r#"{"type":"LoginOk","time":1,"ip":"10.0.0.1"}"#.into()].into_iter());
    let customers = (0..ROWS).map(|number| format!("c{number},team{},{}", number % 50, number % 1_000));
    let customers = timed_csv(files, "customers.csv", "id,owner,limit", customers);
    let load = "table T by id { from 'customers.csv' } rule R { match LoginOk(ip in T) }";
    let read = "rule R { match any(id == owner and limit < 0) }";
    equal_pair(
        "loading a million keys, against reading them as input",
        [on(load, &one_event), on(read, &customers)],
        3.0,
    );
    let feed = timed_csv(files, "networks.csv", "net", networks(ROWS));
    let commands = [on(&bad_networks(files, ROWS), &one_event), on("rule R { match any(net == 'none') }", &feed)];
    equal_pair("loading a million networks, against reading them as input", commands, 3.0);

    let [totals] =
        in_turns(ROUNDS, [on("table T by id { from t: any emit n: count(t), mean: avg(t.limit) }", &customers)]);
    let verdict = if totals.megabytes <= MOST_MEGABYTES { "" } else { ", missed" };
    println!(
        "\nA million rows of `count` and `avg`: {} MB, for a target of {MOST_MEGABYTES}{verdict}",
        totals.megabytes
    );
}
