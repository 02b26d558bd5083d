//! `serve --from` with files.

use std::fs;

use super::broker::{Broker, column, events, eventually};
use crate::support::Scratch;

const PAIR: &str = "rule Pair by id { match A -> B within 1h }";

#[track_caller]
fn wait_for_ids(broker: &Broker, kind: &str, ids: &str) {
    let found = || column(&broker.history(&format!("type={kind}")), "id");
    eventually(|| found().len() >= ids.len());
    assert_eq!(found(), ids);
}

#[test]
fn every_line_is_taken_once_through_kills_and_rotations() {
    let scratch = Scratch::new();
    let start = || Broker::at_once(&scratch, &["--data=data", "-e", PAIR, "--from=logs/app.log"]);
    scratch.write("logs/app.log", events(1, "A:1 A:2") + r#"{"type":"A","ti"#);
    let broker = start();
    wait_for_ids(&broker, "A", "1 2");
    drop(broker);
    scratch.append("logs/app.log", "me\":3,\"id\":3}\n");
    fs::rename(scratch.path("logs/app.log"), scratch.path("logs/app.log.1")).unwrap();
    scratch.write("logs/app.log", events(4, "A:4 B:1"));
    let broker = start();
    wait_for_ids(&broker, "A", "1 2 3 4");
    fs::rename(scratch.path("logs/app.log"), scratch.path("logs/app.log.1")).unwrap();
    scratch.write("logs/app.log", events(6, "A:5 B:3"));
    wait_for_ids(&broker, "Pair", "1 3");
    broker.ask("PUT /v1/rules", &[], format!("{PAIR} rule Other {{ match C }}")).expect(200, "");
    scratch.append("logs/app.log", events(8, "A:6"));
    wait_for_ids(&broker, "A", "1 2 3 4 5 6");
    broker.process.interrupt().expect(0, &[]);
    scratch.append("logs/app.log", events(9, "A:7"));
    wait_for_ids(&start(), "A", "1 2 3 4 5 6 7");
}

#[test]
fn kills_while_a_long_file_is_read_lose_and_repeat_nothing() {
    const COUNT: u64 = 150_000;
    let scratch = Scratch::new();
    scratch.write(
        "big.jsonl",
        (1..=COUNT).map(|id| events(id, &format!("A:{id}"))).collect::<String>() + &events(COUNT, "Z"),
    );
    let rule = "rule Total { match a: A+ -> Z  report serial  emit n: count(a), sum: sum(a.id) }";
    let start = || Broker::at_once(&scratch, &["--data=data", "-e", rule, "--from=big.jsonl"]);
    for _ in 0..3 {
        start().stream("type=A,Z&from=start", &[]).next().unwrap();
    }
    let total = start().stream("type=Total&from=start", &[]).next().unwrap()["event"].take();
    assert_eq!((total["n"].as_u64(), total["sum"].as_u64()), (Some(COUNT), Some(COUNT * (COUNT + 1) / 2)));
}

#[test]
fn a_glob_s_files_are_merged_by_time_and_a_new_one_is_found() {
    let scratch = Scratch::new();
    let of_kind = |kind: &str, offset: u64| {
        (0..20_000).map(|id| events(2 * id + offset, &format!("{kind}:{id}"))).collect::<String>()
    };
    scratch.write("logs/a.log", of_kind("B", 2)).write("logs/b.log", of_kind("A", 1)).write("logs/c.txt", "{oops");
    let broker = Broker::start(&scratch, &["-e", PAIR, "--from=logs/*.log"]);
    eventually(|| broker.metric(r#"rule_detections_total{rule="Pair"}"#) == Some(20_000.0));
    scratch.write("logs/d.log", r#"{"type":"C","id":7}"#.to_owned() + "\n");
    wait_for_ids(&broker, "C", "7");
    assert_eq!(broker.history("type=sys.Late,sys.Rejected").len(), 0);
}

#[test]
fn a_csv_file_keeps_its_header_across_a_restart() {
    let scratch = Scratch::new();
    let start = || Broker::at_once(&scratch, &["--data=data", "--from=in.csv"]);
    scratch.write("in.csv", "type,time,id\nA,1,1\n");
    wait_for_ids(&start(), "A", "1");
    scratch.append("in.csv", "A,2,2\n");
    wait_for_ids(&start(), "A", "1 2");
}

#[test]
fn from_end_passes_over_only_what_the_first_start_finds() {
    let scratch = Scratch::new();
    let start = || Broker::at_once(&scratch, &["--data=data", "--from=in.jsonl", "--from-end"]);
    scratch.write("in.jsonl", events(1, "A:1"));
    let broker = start();
    eventually(|| broker.ask("GET /v1/status", &[], "").json()["inputs"].to_string().contains(r#""unread_bytes":0"#));
    drop(broker);
    scratch.append("in.jsonl", events(2, "A:2"));
    wait_for_ids(&start(), "A", "2");
}

#[test]
fn lines_that_were_unread_at_a_copytruncate_are_taken_from_the_copy() {
    let scratch = Scratch::new();
    let broker = Broker::at_once(scratch.write("app.log", events(1, "A:1")), &["--from=app.log*"]);
    for (round, ids) in [(0, "1"), (1, "1 2 3")] {
        wait_for_ids(&broker, "A", ids);
        broker.process.signal("STOP");
        scratch.append("app.log", events(2 + 2 * round, &format!("A:{}", 2 + 2 * round)));
        fs::copy(scratch.path("app.log"), scratch.path("app.log.1")).unwrap();
        scratch.write("app.log", events(3 + 2 * round, &format!("A:{}", 3 + 2 * round)));
        broker.process.signal("CONT");
    }
    wait_for_ids(&broker, "A", "1 2 3 4 5");
}
