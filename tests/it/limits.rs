//! Each limit is refused by name, in little memory, and the records around it are still read.

use crate::support::Scratch;

const RULES: &str = "rule Seen { match e: any  emit n: e.n ?? e.message }";

/// `middle` is a shell command that prints what stands between two good records.
fn limited(before: &str, middle: &str, after: &str, flags: &str) -> crate::support::Ran {
    let scratch = Scratch::new();
    scratch.write("r.cep", RULES).write("before", before).write("after", after);
    scratch.shell(&format!("(cat before; {middle}; cat after) | (ulimit -v 300000; cantab run r.cep {flags})"))
}

#[test]
fn a_record_longer_than_memory_is_passed_over() {
    let huge = "head -c 320000000 /dev/zero";
    for (before, after, flags) in [
        ("{\"time\":1,\"n\":\"a\"}\n{\"n\":\"", "\"}\n{\"time\":2,\"n\":\"b\"}\n", ""),
        ("time,n\n1,a\n1,\"", "\"\n2,b\n", "--format csv"),
    ] {
        let ran = limited(before, huge, after, flags);
        assert_eq!(ran.expect(3, &["limit of 1 MiB", "--max-record", "1 unparsed"]).column("n"), "a b");
    }
    let syslog =
        |middle: &str| limited("Mar  1 00:00:00 h x: a\n", middle, "\nMar  1 00:00:01 h x: b\n", "--format syslog");
    assert_eq!(syslog(&format!("{huge} | tr '\\0' x")).expect(3, &["limit of 1 MiB", "1 unparsed"]).column("n"), "a b");
    let (before, after) = ("[{\"time\":1,\"n\":\"a\"},{\"n\":\"", "\",\"time\":2},{\"time\":2,\"n\":\"b\"}]");
    let large = "head -c 2000000 /dev/zero | tr '\\0' x";
    assert_eq!(limited(before, large, after, "").expect(3, &["limit of 1 MiB", "1 unparsed"]).column("n"), "a b");
    limited(before, large, after, "--max-record 2MiB").expect(0, &["3 detections"]);
}

#[test]
fn nesting_stops_at_128() {
    let nested = |depth: usize| format!("printf '%s' '{}{}'", "[".repeat(depth), "]".repeat(depth));
    let (before, after) = ("{\"time\":1,\"n\":\"a\"}\n{\"time\":1,\"n\":0,\"x\":", "}\n{\"time\":2,\"n\":\"b\"}\n");
    assert_eq!(limited(before, &nested(127), after, "").expect(0, &[]).column("n"), "a 0 b");
    for depth in [128, 50_000] {
        assert_eq!(
            limited(before, &nested(depth), after, "").expect(3, &["stdin:2", "limit of 128"]).column("n"),
            "a b"
        );
    }
}

#[test]
fn repeats_stop_at_100_000() {
    let middle = "echo 'Mar  1 00:00:00 h x: message repeated 100001 times: [ c]'";
    let ran = limited("Mar  1 00:00:00 h x: a\n", middle, "Mar  1 00:00:01 h x: b\n", "--format syslog");
    assert_eq!(ran.expect(3, &["stdin:2", "limit of 100,000"]).column("n"), "a b");
}

#[test]
fn rule_text_stops_at_16_mib() {
    Scratch::new().shell("ulimit -v 300000; cantab run /dev/zero").expect(2, &["limit of 16 MiB"]);
}

#[test]
fn dropped_attempts_and_a_full_queue_are_reported() {
    let scratch = Scratch::new();
    scratch.write("e", "{\"type\":\"A\",\"time\":1}\n".repeat(100)).write("r.cep", "rule R { match A -> B }");
    let ran = scratch.run(&["run", "r.cep", "e", "--max-attempts", "10", "--quiet"]);
    assert_eq!(ran.expect(3, &["`R` dropped", "--max-attempts"]).stdout, "");
    scratch
        .shell("cat e | cantab run r.cep --max-held 1KiB")
        .expect(0, &["limit of 1 KiB", "--max-held", "100 attempts"]);
}

/// `Two`'s only attempt gets the record that the first of `One` had, while that is still on `One`'s list to drop.
#[test]
fn one_rule_s_overflow_ends_no_attempt_of_another_of_the_same_shape() {
    let rules = "rule One by id { match A(n == 1) -> B(n == 1) } rule Two by id { match A(n == 2) -> B(n == 2) }";
    let line = |word: &str| format!(r#"{{"type":"{}","time":1,"n":{},"id":{}}}"#, &word[..1], &word[1..2], &word[3..]);
    let events = "B2:0 A1:1 A1:2 A1:3 B1:2 A1:4 A2:9 A1:5 B2:9".split(' ').map(line);
    let scratch = Scratch::new();
    scratch.write("e.jsonl", events.collect::<Vec<_>>().join("\n"));
    let ran = scratch.run(&["run", "-e", rules, "e.jsonl", "--max-attempts=2", "--threads=1"]);
    assert_eq!(ran.expect(3, &["`One` dropped"]).column("type"), "One Two");
}

/// If nothing lapsed, the look-behind would pass its limit, and the run would say so.
#[test]
fn a_look_behind_forgets_old_keys_after_an_interval_and_still_serves_the_next() {
    let rule = "rule Alone by id { match not Badge for 2s -> Opened }";
    let event =
        |kind, began, time, id| format!("{{\"type\":\"{kind}\",\"began\":{began},\"time\":{time},\"id\":{id}}}\n");
    let mut events = event("Opened", 99_995, 100_000, 0);
    for time in 100_001..101_000 {
        events += &event("Badge", time, time, time);
        if time % 10 == 0 {
            events += &event("Opened", time - 5, time, time - 6);
        }
    }
    let ran = Scratch::new().write("e.jsonl", events).run(&["run", "-e", rule, "e.jsonl", "--max-attempts=200"]);
    assert_eq!(ran.expect(0, &[]).column("id"), "0");
}

#[test]
fn the_detections_of_one_event_that_wait_for_another_rule_are_limited() {
    let rules = "private rule Every { match A{3} -> B select any report all } private rule Many { match Every }";
    let events = "{\"type\":\"A\",\"time\":1}\n".repeat(90) + "{\"type\":\"B\",\"time\":2}\n";
    let ran = Scratch::new().write("e.jsonl", events).run(&["run", "-e", rules, "e.jsonl", "--max-attempts=100"]);
    ran.expect(3, &["117480 detections", "100000 detections", "`Many` dropped 17480"]);
}

#[test]
fn an_attempt_whose_window_is_over_is_not_counted_as_dropped() {
    let scratch = Scratch::new();
    let event = |(time, key)| format!("{{\"type\":\"A\",\"time\":{time},\"k\":{key}}}\n");
    let events = [(1, 1), (5, 1), (7, 1), (13, 2), (13, 3)].map(event).concat();
    scratch.write("r.cep", "rule R by k { match A -> B within 7s select any }").write("e", events);
    scratch.run(&["run", "r.cep", "e", "--max-attempts=3"]).expect(0, &["3 attempts still waiting"]);
    scratch.run(&["run", "r.cep", "e", "--max-attempts=2"]).expect(3, &["2 attempts dropped"]);
}
