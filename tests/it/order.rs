//! Order, lateness and the clock, for files and pipes.

use crate::agreement::assert_all_read_alike;
use crate::support::{Scratch, field_of};

const ECHO: &str = "rule Seen { match e: any  emit e.n }";
const ABSENCE: &str = "rule Unanswered { match Ask -> not Answer for 10s }";

/// One event for each time, numbered from zero.
fn events(times: impl IntoIterator<Item = u64>) -> String {
    times.into_iter().enumerate().map(|(n, time)| format!("{{\"time\":{time},\"n\":{n}}}\n")).collect()
}

fn assert_read_alike(scratch: &Scratch, files: &[&str]) {
    for file in files {
        assert_all_read_alike(&scratch.read("r.cep"), file, scratch.read(file).as_bytes());
    }
}

#[test]
fn files_are_merged_by_time_with_ties_in_the_order_given() {
    let scratch = Scratch::new();
    scratch.write("r.cep", ECHO).write("a.jsonl", events([3, 1, 2])).write("b.csv", "time,n\n2,b\n4,c\n");
    assert_eq!(scratch.run(&["run", "r.cep", "a.jsonl", "b.csv"]).column("n"), "1 2 b 0 c");
    assert_eq!(scratch.run(&["run", "r.cep", "b.csv", "a.jsonl"]).column("n"), "1 b 2 0 c");
    assert_eq!(scratch.shell("cat a.jsonl | cantab run r.cep - b.csv").column("n"), "1 2 b 0 c");
    assert_read_alike(&scratch, &["a.jsonl", "b.csv"]);
}

#[test]
fn a_late_event_is_skipped_used_kept_or_fatal() {
    let scratch = Scratch::new();
    scratch.write("r.cep", ECHO).write("e", events([10, 20, 19, 15, 21]));
    let run = |flags: &str| scratch.shell(&format!("cat e | cantab run r.cep --clock live {flags}"));
    let skipped = run("--lateness 1s --rejects late.jsonl");
    assert_eq!(skipped.expect(3, &["stdin:4: it is late", "--lateness 5s", "1 late"]).column("n"), "0 2 1 4");
    assert_eq!(field_of(&scratch.read("late.jsonl"), "record"), r#"{"time":15,"n":3}"#);
    assert_eq!(run("--lateness 1s --late use").expect(3, &["taken at the clock"]).column("n"), "0 2 3 1 4");
    assert_eq!(run("--lateness 1s --strict").expect(3, &["--strict"]).column("n"), "0 2 1");
    assert_eq!(run("--lateness 5s").expect(0, &[]).column("n"), "0 3 2 1 4");
    assert_eq!(run("").expect(0, &[]).column("n"), "0 3 2 1 4");
    scratch.run(&["run", "r.cep", "e", "--rejects", "e"]).expect(2, &["would overwrite"]);
    assert_read_alike(&scratch, &["e"]);
}

#[test]
fn rules_can_watch_late_and_rejected_records() {
    let scratch = Scratch::new();
    scratch.write("e", events([10, 20, 5]) + "oops\n");
    scratch
        .write("r.cep", "rule R { match e: sys.Late | e: sys.Rejected  emit all: [e.line, e.record.n ?? e.record] }");
    let ran = scratch.shell("cat e | cantab run r.cep --clock live --lateness 1s");
    assert_eq!(ran.expect(3, &[]).column("all"), r#"[3,2] [4,"oops"]"#);
    assert_read_alike(&scratch, &["e"]);
}

#[test]
fn a_file_looks_ahead_so_far_and_a_sort_any_distance() {
    let scratch = Scratch::new();
    scratch.write("r.cep", "rule R { match e: any(n == 100000 or n == 130001)  emit e.n }");
    scratch.write("e", events((10..100_010).chain([1]).chain(100_010..130_010).chain([2])));
    let ran = scratch.run(&["run", "r.cep", "e", "--threads", "1"]);
    assert_eq!(ran.expect(3, &["e:130002: it is late", "--sort would", "1 late"]).column("n"), "100000");
    assert_eq!(scratch.run(&["run", "r.cep", "e", "--threads", "3"]), ran);
    assert_eq!(scratch.run(&["run", "r.cep", "e", "--sort"]).expect(0, &[]).column("n"), "100000 130001");
    assert_read_alike(&scratch, &["e"]);
}

#[test]
fn a_pipe_gives_what_its_file_gives() {
    let mut random = fastrand::Rng::with_seed(1);
    let shuffled = events((0..120_000).map(|n| n + random.u64(..5_000)));
    let newest_first = events((0..30_000).rev().map(|n| n / 2));
    let new_year = "Dec 31 23:59:59 gate sshd: a\n".repeat(5_000) + "Jan  1 00:00:01 gate sshd: b\n";
    for (text, format) in [
        (events([30, 10, 20, 10]), "jsonl"),
        (events([3, 2, 2, 1]), "jsonl"),
        (shuffled, "jsonl"),
        (newest_first, "jsonl"),
        (new_year, "syslog"),
    ] {
        let scratch = Scratch::new();
        scratch.write("r.cep", ECHO).write("e", text);
        let from_file = scratch.run(&["run", "r.cep", "e", "--format", format]);
        let from_pipe = scratch.shell(&format!("(sleep 0.3; cat e) | cantab run r.cep --format {format}"));
        assert!(from_pipe.expect(0, &["0 late"]).stdout == from_file.expect(0, &[]).stdout);
    }
}

#[test]
fn a_pipe_that_breaks_off_gives_what_came_before() {
    let scratch = Scratch::new();
    let syslog = (0..1_000).map(|n| format!("Mar 25 14:05:09 gate sshd: {n}\n")).collect();
    for (text, format) in [(events(0..1_000), "jsonl"), (syslog, "syslog")] {
        scratch.write("r.cep", ECHO).write("e", text).shell("gzip < e | head -c 1500 > cut").expect(0, &[]);
        let from_pipe = scratch.shell(&format!("cat cut | cantab run r.cep --format {format}"));
        assert!(from_pipe.expect(1, &[]).stdout.lines().count() > 100);
        assert!(from_pipe.stdout == scratch.run(&["run", "r.cep", "cut", "--format", format]).stdout);
    }
}

#[test]
fn two_pipes_give_what_their_files_give() {
    let scratch = Scratch::new();
    let mut random = fastrand::Rng::with_seed(2);
    scratch.write("r.cep", "rule Seen { match e: any(n % 100 == 0)  emit e.n }");
    for name in ["a", "b"] {
        scratch.write(name, events((0..130_000).map(|n| n + random.u64(..5_000))));
    }
    let from_pipes = scratch.shell("mkfifo fifo; cat b > fifo & cat a | cantab run r.cep - fifo");
    assert!(from_pipes.expect(0, &["0 late"]).stdout == scratch.run(&["run", "r.cep", "a", "b"]).stdout);
}

#[test]
fn a_pipe_that_pauses_gives_its_detections_and_is_then_held_to_the_lateness() {
    let scratch = Scratch::new();
    let mut run = scratch.spawn(&["run", "-e", ECHO]);
    run.send(events([30, 20, 10]));
    assert_eq!([field_of(&run.line(), "n"), field_of(&run.line(), "n")], ["2", "1"]);
    run.send(events([25]));
    assert_eq!(run.finish().expect(3, &["stdin:4: it is late", "--lateness 5s or --sort"]).column("n"), "0");
}

#[test]
fn the_clock_stops_at_the_last_event_unless_it_is_moved_on() {
    let scratch = Scratch::new();
    scratch.write("r.cep", ABSENCE).write("e", "{\"type\":\"Ask\",\"time\":100}\n");
    let run = |flags: &[&str]| scratch.run(&[&["run", "r.cep", "e"], flags].concat());
    assert_eq!(run(&[]).expect(0, &["1 attempt still waiting"]).stdout, "");
    assert_eq!(run(&["--until", "+9s"]).stdout, "");
    for until in ["+10s", "1970-01-01T00:01:50Z", "now"] {
        assert_eq!(run(&["--until", until]).column("time"), "1970-01-01T00:01:50Z");
    }
    run(&["--until", "soon"]).expect(2, &["+15m"]);
    scratch.append("e", "{\"type\":\"sys.Heartbeat\",\"time\":110}\n");
    assert_eq!(run(&[]).column("type"), "Unanswered");
    assert_read_alike(&scratch, &["e"]);
    scratch.append("e", "{\"type\":\"Answer\",\"time\":110}\n");
    assert_eq!(run(&[]).stdout, "");
    assert_read_alike(&scratch, &["e"]);
}

#[test]
fn one_run_passes_its_clock_to_the_next() {
    let scratch = Scratch::new();
    scratch
        .write("first.cep", "rule Ask { match any(n == 0) }")
        .write("second.cep", ABSENCE)
        .write("e", events([1, 11]));
    assert_eq!(scratch.shell("cantab run first.cep e | cantab run second.cep").stdout, "");
    let ran = scratch.shell("cantab run first.cep e --heartbeat 1m | cantab run second.cep");
    assert_eq!(ran.column("type"), "Unanswered");
}

#[test]
fn the_clock_waits_for_the_slowest_source_and_names_it() {
    let scratch = Scratch::new();
    let mut run = scratch.spawn(&["run", "-e", ABSENCE, "--wait-for", "east,west"]);
    let event = |kind: &str, source: &str, time: u32| {
        format!("{{\"type\":\"{kind}\",\"source\":\"{source}\",\"time\":{time}}}\n")
    };
    run.send(event("Ask", "east", 100) + &event("Ask", "east", 200) + &event("sys.Heartbeat", "east", 900));
    run.said("held back by the source `west`, which has sent nothing yet");
    run.send(event("Answer", "west", 105) + &event("sys.Heartbeat", "west", 300));
    assert_eq!(field_of(&run.line(), "began"), "1970-01-01T00:03:20Z");
    assert_eq!(run.finish().expect(0, &["`west`", "0 late"]).stdout, "");
}

#[test]
fn strange_times_are_warned_of() {
    let scratch = Scratch::new();
    scratch
        .write("r.cep", ECHO)
        .write("jump", events([1_700_000_000, 5, 1_700_000_001]))
        .write("ahead", events([9_000_000_000]));
    scratch.run(&["run", "r.cep", "jump"]).expect(0, &["jump:2: ", "over a year"]);
    let run = |times: &[u64]| scratch.write("e", events(times.iter().copied())).run(&["run", "r.cep", "e", "-q"]);
    run(&[5, 1_700_000_000, 1_700_000_001]).expect(0, &["e:1: ", "over a year"]);
    run(&[5, 6, 1_700_000_000]).expect(0, &["e:3: ", "over a year"]);
    assert_eq!(run(&[5, 6, 1_700_000_000, 1_700_000_001]).stderr, "");
    scratch.run(&["run", "r.cep", "ahead"]).expect(0, &["ahead:1: ", "in the future"]);
    assert_read_alike(&scratch, &["jump", "ahead", "e"]);
}

#[test]
fn a_lone_wild_stamp_is_set_aside_wherever_it_is_in_a_file() {
    let scratch = Scratch::new();
    scratch.write("r.cep", ABSENCE);
    let ask = |time: u64| format!("{{\"type\":\"Ask\",\"time\":{time}}}\n");
    let (now, wild) = (1_700_000_000, 2_900_000_000);
    for (times, line) in [([wild, now, now + 1], 1), ([now, wild, now + 1], 2), ([now, now + 1, wild], 3)] {
        scratch.write("e", times.map(ask).concat());
        let ran = scratch.run(&["run", "r.cep", "e"]);
        ran.expect(3, &[&format!("e:{line}: its time 2061-11-23"), "set aside", "2 attempts still waiting"]);
        assert_eq!(ran.stdout, "");
    }
    // A simulation in the future, and one that gets there in long steps.
    for times in [[wild, wild + 20, wild + 90_000_000], [now, wild, wild + 90_000_000]] {
        scratch.write("e", times.map(ask).concat());
        assert_eq!(scratch.run(&["run", "r.cep", "e"]).expect(0, &["0 unparsed"]).stdout.lines().count(), 2);
    }
}

#[test]
fn a_leap_of_months_is_warned_of_unless_the_records_are_that_sparse() {
    let scratch = Scratch::new();
    scratch.write("r.cep", ECHO);
    let run = |days: &[u64]| {
        scratch.write("e", events(days.iter().map(|day| 1_600_000_000 + day * 86_400)));
        scratch.run(&["run", "r.cep", "e", "-q"])
    };
    run(&[0, 1, 100, 2]).expect(0, &["e:3: ", "leaps 99 days ahead"]);
    assert_eq!(run(&[0, 1, 100, 101]).stderr, "");
    assert_eq!(run(&[0, 90, 180, 270]).stderr, "");
}
