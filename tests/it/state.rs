//! `cantab run --state`.

use crate::support::{Ran, Scratch};

const RULES: &str = "rule Unpaid by order { match Placed -> not Paid for 10s }";

fn run(scratch: &Scratch, more: &[&str]) -> Ran {
    scratch.run(&[&["run", "-e", RULES, "--state", "kept"], more].concat())
}

fn event(kind: &str, time: u32, order: u32) -> String {
    format!("{{\"type\":\"{kind}\",\"time\":{time},\"order\":{order}}}\n")
}

fn orders(random: &mut fastrand::Rng, count: u32, line: fn(&str, u32, u32) -> String) -> String {
    let lines = (0..count).map(|at| line(if random.bool() { "Placed" } else { "Paid" }, at / 3, random.u32(..20)));
    // No timer is due at the last instant, which only a run without a state closes.
    lines.chain([line("Paid", count, 0)]).collect()
}

#[test]
fn a_file_cut_at_any_byte_gives_the_detections_of_one_run() {
    for seed in 0..6 {
        let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(seed));
        let (name, text) = match seed % 2 {
            0 => ("a.jsonl", orders(&mut random, 200, event)),
            _ => (
                "a.csv",
                "type,time,order\n".to_owned() + &orders(&mut random, 200, |a, b, c| format!("{a},{b},{c}\n")),
            ),
        };
        let mut cuts: Vec<usize> = (0..5).map(|_| random.usize(..text.len())).chain([text.len(); 2]).collect();
        cuts.sort();
        let pieces =
            cuts.iter().map(|cut| run(scratch.write(name, &text[..*cut]), &[name]).expect(0, &[]).stdout.clone());
        let pieces: String = pieces.collect();
        assert!(!pieces.is_empty());
        assert_eq!(pieces, scratch.run(&["run", "-e", RULES, name]).stdout, "seed {seed}");
        scratch.append(name, "junk\n");
        run(&scratch, &[name]).expect(3, &[&format!("{name}:{}:", text.lines().count() + 1)]);
    }
}

#[test]
fn a_rotated_file_is_finished_and_the_last_instant_stays_open() {
    let scratch = Scratch::new();
    scratch.write("a.log", event("Placed", 0, 1) + &event("Placed", 10, 2));
    assert_eq!(run(&scratch, &["a.log"]).stdout, "");
    scratch.append("a.log", event("Placed", 10, 3));
    scratch.shell("mv a.log a.log.1 && gzip a.log.1").expect(0, &[]);
    scratch.write("a.log", event("Paid", 11, 2));
    let ran = run(&scratch, &["a.log", "--until", "+1m"]);
    assert_eq!(ran.expect(0, &["goes on in a.log.1.gz", "2 records read"]).column("order"), "1 3");
    run(&scratch, &["a.log.1.gz", "a.log"]).expect(0, &["0 records read"]);
}

#[test]
fn rotations_between_runs_are_read_but_old_ones_and_copies_are_not() {
    let row = |kind: &str, time: u32, order: u32| format!("{kind},{time},{order}\n");
    for (name, header, line) in
        [("a.log", "", event as fn(&str, u32, u32) -> String), ("a.csv", "type,time,order\n", row)]
    {
        let scratch = Scratch::new();
        let write = |end: &str, text: String| scratch.write(&format!("{name}{end}"), header.to_owned() + &text);
        write(".9", line("Placed", 0, 9)).shell(&format!("touch -t 202001010000 {name}.9")).expect(0, &[]);
        run(write("", String::new()), &[name]).expect(0, &["0 records read"]);
        write("-2024-03-25", line("Placed", 1, 1));
        write(".1", line("Placed", 2, 2));
        write(".bak", line("Placed", 2, 8));
        write(".0", line("Placed", 3, 3));
        let ran = run(write("", line("Placed", 3, 3) + &line("Paid", 99, 0)), &[name]);
        assert_eq!(ran.expect(0, &[&format!("{name}.1 has been written since")]).column("order"), "1 2 3");
        run(&scratch, &[name]).expect(0, &["0 records read"]);
    }
}

#[test]
fn a_crash_before_the_first_regular_checkpoint_loses_no_rotated_file() {
    let scratch = Scratch::new();
    scratch.write("a.log", event("Placed", 0, 1) + &event("Placed", 20, 2));
    let running =
        scratch.spawn(&["run", "-e", RULES, "--state=kept", "--checkpoint=1h", "-f", "--clock=event", "a.log"]);
    running.line();
    scratch.append("a.log", event("Paid", 40, 0));
    running.line();
    drop(running);
    scratch.shell("mv a.log a-old.log").expect(0, &[]);
    let ran = run(scratch.write("a.log", event("Paid", 50, 0)), &["a.log"]);
    // The first detection comes again if the checkpoint was before it.
    assert!(["2", "1 2"].contains(&&*ran.expect(0, &["goes on in a-old.log"]).column("order")), "{ran:?}");
}

#[test]
fn a_run_that_stops_in_a_rotated_file_is_taken_up_there() {
    let scratch = Scratch::new();
    run(scratch.write("a.log", event("Placed", 0, 1)), &["a.log"]).expect(0, &[]);
    scratch.append("a.log", "junk\n".to_owned() + &event("Placed", 1, 2));
    scratch.shell("mv a.log a.log.1 && touch -t 202001010000 a.log.1").expect(0, &[]);
    let stopped = run(scratch.write("a.log", event("Paid", 50, 0)), &["a.log", "-f", "--strict", "--clock=event"]);
    stopped.expect(3, &["because of --strict"]);
    assert_eq!(run(&scratch, &["a.log"]).expect(3, &["a.log.1:2"]).column("order"), "1 2");
}

#[test]
fn the_summary_and_the_exit_code_are_of_one_run() {
    let scratch = Scratch::new();
    scratch.write("a.log", event("Placed", 0, 1) + &event("Placed", 1, 2) + &event("Paid", 50, 0));
    run(&scratch, &["a.log", "--max-attempts=1"]).expect(3, &["1 detection, 1 attempt dropped"]);
    scratch.append("a.log", event("Placed", 60, 3));
    run(&scratch, &["a.log"]).expect(0, &["0 detections, 1 attempt still waiting"]);
}

#[test]
fn a_followed_file_loses_nothing_to_a_signal() {
    for (seed, signal) in (0..).zip(["TERM", "KILL", "INT", "KILL"]) {
        let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(seed));
        let text = orders(&mut random, 12_000, event);
        let cut = random.usize(text.len() / 2..text.len());
        scratch.write("a.jsonl", &text[..cut]);
        let flags = ["--state", "kept", "--checkpoint", "1ms", "--follow", "--clock", "event", "a.jsonl"];
        let running = scratch.spawn(&[&["run", "-e", RULES][..], &flags].concat());
        let mut before: String = (0..random.usize(1..500)).map(|_| running.line() + "\n").collect();
        running.signal(signal);
        before += &running.finish().stdout;
        scratch.append("a.jsonl", &text[cut..]);
        let after = run(&scratch, &["a.jsonl"]).expect(0, &[]).stdout.clone();
        let whole = scratch.run(&["run", "-e", RULES, "a.jsonl"]).stdout;
        assert!(whole.starts_with(before.trim_end()) && whole.ends_with(&after), "seed {seed}");
        let length = before.len() + after.len();
        assert!(length == whole.len() || (signal == "KILL" && length > whole.len()), "seed {seed}");
    }
}

#[test]
fn a_folder_that_cannot_be_used_is_left_as_it_is() {
    let scratch = Scratch::new();
    scratch.write("a.jsonl", event("Placed", 0, 1));
    let running = scratch.spawn(&["run", "-e", RULES, "--state", "kept", "tcp://127.0.0.1:0"]);
    running.address("tcp");
    run(&scratch, &["a.jsonl"]).expect(1, &["another process"]);
    running.interrupt().expect(0, &[]);
    let good = std::fs::read(scratch.path("kept/state")).unwrap();
    std::fs::create_dir(scratch.path("kept/state.new")).unwrap();
    run(&scratch, &["a.jsonl"]).expect(1, &["cannot save the state"]);
    assert_eq!(std::fs::read(scratch.path("kept/state")).unwrap(), good);
    for (at, cause) in [(9, "use a newer Cantab"), (20, "checksum")] {
        let mut bad = good.clone();
        bad[at] ^= 1;
        run(scratch.write("kept/state", &bad), &["a.jsonl"]).expect(1, &[cause]);
        assert_eq!(std::fs::read(scratch.path("kept/state")).unwrap(), bad);
    }
}

/// It has read the first two events: one is an attempt, and the other was still held.
#[test]
fn the_first_format_opens_with_edited_rules() {
    let scratch = Scratch::new();
    let fixture = std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/state-1/state")).unwrap();
    scratch.write("kept/state", fixture);
    scratch.write("a.jsonl", event("Placed", 0, 1) + &event("Placed", 5, 2) + &event("Paid", 99, 3));
    let ran = run(&scratch, &["-e", "rule New { match Refund }", "a.jsonl"]);
    assert_eq!(ran.expect(0, &["1 record read", "rules kept: Unpaid", "rules added: New"]).column("order"), "1 2");
}

/// It was saved when `until quiet` did not imply `report each`, and `count` of a condition counted every event. It has
/// had errors at 0, 40 and 80, with one alert, and requests of status 500 and 200 at 60 and 70.
#[test]
fn a_burst_and_a_count_in_the_first_format_carry_on() {
    let rules = "rule Burst { match Error{2} within 60s suppress until quiet 60s }
        rule Failing {
          match r: Request+ within 60s where count(r) >= 3 and count(r.status >= 500) >= 2
          emit  n: count(r.status >= 500)
        }";
    let scratch = Scratch::new();
    scratch.write("kept/state", include_bytes!("../fixtures/state-1-burst/state"));
    let rows = "type,time,status\nRequest,85,200\nError,90,\nRequest,95,503\nError,140,\nError,190,\n";
    scratch.write("a.csv", rows.to_owned() + "Error,400,\nError,410,\n");
    let ran = scratch.run(&["run", "-e", rules, "--state", "kept", "a.csv"]);
    assert!(!ran.stderr.contains("afresh"), "{}", ran.stderr);
    assert_eq!(ran.expect(0, &[]).column("began"), "1970-01-01T00:01:00Z 1970-01-01T00:06:40Z");
    assert_eq!(ran.column("n"), "2 null");
}

/// Stops a run while its events are held, by `--lateness`. `sample` ends with an unreadable record, whose report
/// shows that the rest have been read.
fn stop_with_events_held(scratch: &Scratch, rules: &str, name: &str, sample: &str) {
    scratch.write(name, sample);
    let flags = ["--state=kept", "--follow", "--clock=event", "--lateness=1h", name];
    let running = scratch.spawn(&[&["run", "-e", rules][..], &flags].concat());
    running.said(&format!("{name}:"));
    running.interrupt().expect(3, &[]);
}

#[test]
fn held_events_have_the_types_and_fields_that_edited_rules_name() {
    let old = "rule Old { match Placed -> Refund }";
    let new = "rule Unpaid by id { match Placed -> not Paid(sum > 5) for 10s emit note }";
    let objects = [
        r#"{"type":"Placed","time":1,"id":1}"#,
        r#"{"type":"Placed","time":1,"id":2,"note":"a\nb"}"#,
        r#"{"type":"Paid","time":2,"id":1,"sum":5.5}"#,
        r#"{"type":"Paid","time":2,"id":2,"sum":4}"#,
        r#"{"time":"never"}"#,
    ];
    let table = "Type;Time;ID;Sum;Note\nPlaced;1;1;;\nPlaced;1;2;;\"a\nb\"\nPaid;2;1;5,5;\nPaid;2;2;4;\n;never;;;\n";
    let array = format!("[{}]\n", objects.join(",\n").replace(",\"id", ",\n \"id"));
    for (name, sample) in [("a.jsonl", objects.join("\n") + "\n"), ("a.json", array), ("a.csv", table.into())] {
        let scratch = Scratch::new();
        stop_with_events_held(&scratch, old, name, &sample);
        // The events are saved again by a run that only took them up, and read one more bad record.
        stop_with_events_held(&scratch, old, "other.jsonl", "oops\n");
        let ran = scratch.run(&["run", "-e", new, "--state=kept", name, "--until=+1m"]);
        assert_eq!(ran.expect(0, &["0 records read"]).column("note"), "a\nb", "{name}");
        assert_eq!(ran.stdout, scratch.run(&["run", "-e", new, name, "--until=+1m"]).stdout, "{name}");
    }
}

#[test]
fn held_events_are_given_to_edited_declarations() {
    let log = "Mar  7 13:06:56 web sshd: message repeated 2 times: [ Failed for al]\noops\n";
    let counted = "43 <13>Mar  7 13:06:56 web sshd: Failed for aloops\n";
    let line = r"line: '^(?<time>\w+ +\d+ \S+) \S+ \S+ (?<message>.*)'";
    for (setting, sample, users) in
        [("format: syslog", log, "al al"), ("format: syslog", counted, "al"), (line, log, "al")]
    {
        let (scratch, input) = (Scratch::new(), format!("input {{ year: 2024, {setting} }}"));
        let old = format!("{input} event Any where has(message) rule Old {{ match Any }}");
        stop_with_events_held(&scratch, &old, "a.log", sample);
        let new = format!(
            r"{input} event Failed where message matches 'for (?<user>\w+)' rule R {{ match Failed emit user }}"
        );
        let flags = ["a.log", "--events", "--until=+1m"];
        let ran = scratch.run(&[&["run", "-e", &new, "--state=kept"][..], &flags].concat());
        assert_eq!(ran.expect(0, &["0 records read"]).column("user"), users, "{sample}");
        assert_eq!(ran.stdout, scratch.run(&[&["run", "-e", &new][..], &flags].concat()).stdout);
    }
}

#[test]
fn a_held_report_has_the_fields_that_edited_rules_name() {
    let scratch = Scratch::new();
    stop_with_events_held(&scratch, "rule R { match sys.Rejected }", "a.jsonl", &(event("Placed", 1, 1) + "oops\n"));
    let ran = scratch.run(&["run", "-e", "rule R { match sys.Rejected emit record }", "--state=kept", "a.jsonl"]);
    assert_eq!(ran.expect(0, &[]).column("record"), "oops");
}

#[test]
fn a_held_event_that_new_settings_cannot_read_keeps_what_it_had() {
    let scratch = Scratch::new();
    stop_with_events_held(&scratch, RULES, "a.jsonl", &(event("Placed", 1, 7) + "oops\n"));
    assert_eq!(
        run(&scratch, &["a.jsonl", "--time-format=%Y-%m-%d", "--until=+1m"]).expect(0, &[]).column("order"),
        "7"
    );
}

/// It has read a table: one order is an attempt, and another and its refund were still held.
#[test]
fn the_second_format_opens_with_edited_rules() {
    let scratch = Scratch::new();
    scratch.write("kept/state", include_bytes!("../fixtures/state-2/state"));
    scratch.write("a.jsonl", event("Paid", 99, 3));
    let ran = run(&scratch, &["-e", "rule New { match Refund emit order, reason }", "a.jsonl"]);
    assert_eq!(ran.expect(0, &["rules kept: Unpaid", "rules added: New"]).column("order"), "2 1 2");
    assert_eq!(ran.column("reason"), "broken null null");
}

/// Two orders were placed before its checkpoint, and its journal has the payment for the first.
#[test]
fn the_third_format_opens_with_its_journal() {
    let scratch = Scratch::new();
    scratch.write("kept/state", include_bytes!("../fixtures/state-3/state"));
    scratch.write("kept/journal-1", include_bytes!("../fixtures/state-3/journal-1"));
    scratch.write("a.jsonl", event("Paid", 99, 3));
    assert_eq!(run(&scratch, &["a.jsonl"]).expect(0, &["2 records read"]).column("order"), "2");
}

/// It has read three orders from a topic. A run without that topic keeps its offset.
#[test]
fn the_fourth_format_opens_with_its_offsets() {
    let scratch = Scratch::new();
    scratch.write("kept/state", include_bytes!("../fixtures/state-4/state"));
    scratch.write("a.jsonl", event("Paid", 99, 3));
    assert_eq!(run(&scratch, &["a.jsonl"]).expect(0, &[]).column("order"), "1 2 3");
    let topic_partition_and_offset = b"\x06orders\x00\x03";
    let saved = std::fs::read(scratch.path("kept/state")).unwrap();
    assert!(saved.windows(topic_partition_and_offset.len()).any(|bytes| bytes == topic_partition_and_offset));
}

#[test]
fn an_attempt_finishes_under_the_rule_that_began_it_unless_it_is_dropped() {
    let edited = "rule Unpaid by order { match Placed -> not Paid for 20s emit edited: true }";
    for (flags, note, found) in [
        (&[][..], "Unpaid: 1 attempt going on under an earlier version, until 1970-01-01T00:00:11Z", "null true"),
        (&["--drop-waiting"], "Unpaid: 1 waiting attempt ended", "true"),
    ] {
        let scratch = Scratch::new();
        scratch.write("a.jsonl", event("Placed", 1, 1)).write("b.jsonl", event("Placed", 2, 2));
        run(&scratch, &["a.jsonl"]).expect(0, &[]);
        let run_edited =
            |more: &[&str]| scratch.run(&[&["run", "-e", edited, "--state=kept", "b.jsonl"], more].concat());
        run_edited(flags).expect(0, &["rules changed: Unpaid", note]);
        assert_eq!(run_edited(&["--until=+1m"]).expect(0, &[]).column("edited"), found);
    }
}

#[test]
fn a_clock_that_wild_stamps_have_moved_can_be_set_back() {
    let scratch = Scratch::new();
    scratch.write("wild.jsonl", event("Placed", 2_900_000_000, 1) + &event("Placed", 2_900_000_001, 2));
    scratch.write("a.jsonl", event("Placed", 100, 3) + &event("Paid", 200, 4));
    run(&scratch, &["wild.jsonl"]).expect(0, &[]);
    let rewound = scratch.run(&["rewind", "kept", "--to=1970-01-01T00:01:00Z"]);
    assert!(rewound.expect(0, &[]).stdout.contains("Unpaid: 2 waiting attempts ended"), "{}", rewound.stdout);
    assert_eq!(run(&scratch, &["a.jsonl"]).expect(0, &["0 late"]).column("order"), "3");
    assert!(scratch.run(&["rewind", "kept"]).expect(0, &[]).stdout.contains("unchanged"));
    scratch.run(&["rewind", "nowhere"]).expect(2, &["not a folder"]);
    assert!(!scratch.path("nowhere").exists());
}

#[test]
fn a_period_that_is_open_when_the_zone_changes_finishes_in_the_old_zone() {
    let scratch = Scratch::new();
    let run = |zone| {
        let rule = "rule Hourly { match a: A+ per 1h emit orders: list(a.order) }";
        scratch.run(&["run", "-e", rule, "a.jsonl", "--state", "kept", "--timezone", zone])
    };
    let events = |range: std::ops::Range<u32>| range.map(|order| event("A", order * 600, order)).collect::<String>();
    scratch.write("a.jsonl", events(0..3));
    run("UTC").expect(0, &[]);
    scratch.append("a.jsonl", events(3..17));
    let ran = run("Asia/Kolkata");
    ran.expect(0, &["rules changed: Hourly", "until 1970-01-01T01:00:00Z at the latest"]);
    assert_eq!(ran.column("orders"), "[0,1,2,3,4,5] [6,7,8] [9,10,11,12,13,14]");
}
