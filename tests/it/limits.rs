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
        ("Mar  1 00:00:00 h x: a\n", "\nMar  1 00:00:01 h x: b\n", "--format syslog"),
    ] {
        let ran = limited(before, huge, after, flags);
        assert_eq!(ran.expect(3, &["limit of 1 MiB", "--max-record", "1 unparsed"]).column("n"), "a b");
    }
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
