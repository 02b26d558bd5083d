//! `cantab explain`: each usual mistake must be plain from the output alone.

use crate::support::Scratch;

const EVENTS: &str = r#"{"type":"Order","time":"2025-05-01T10:00:00Z","id":1,"region":"eu"}
{"type":"Order","time":"2025-05-01T10:00:05Z","id":2,"region":"eu"}
{"type":"Payment","time":"2025-05-01T10:00:20Z","id":1,"region":"eu","amount":3}
{"type":"Cancel","time":"2025-05-01T10:00:25Z","id":2,"region":"eu"}
{"type":"Payment","began":"2025-05-01T09:59:00Z","time":"2025-05-01T10:00:40Z","id":1,"region":"eu","amount":30}
{"type":"Payment","time":"2025-05-01T10:00:50Z","amount":7}
{"type":"Order","time":"2025-05-01T10:05:00Z","id":3,"region":"<b>\u001b[2J"}
"#;

fn explain(rules: &str, flags: &[&str]) -> String {
    let scratch = Scratch::new();
    let ran = scratch.write("e.jsonl", EVENTS).run(&[&["explain", "-e", rules, "e.jsonl"], flags].concat());
    ran.expect(0, &[]).stdout.clone()
}

#[test]
fn funnels_name_the_mistake() {
    let mistakes = [
        ("misspelt_type", "rule R by id { match Order -> Paymnet within 1m }"),
        ("misspelt_field", "rule R by id { match Order -> Payment(amuont > 10) within 1m }"),
        ("short_window", "rule R by id { match Order -> Payment within 5s }"),
        ("misspelt_key", "rule R by idd { match Order -> Payment within 1m }"),
        ("false_where", "rule R by id { match Order -> p: Payment+ within 1m where sum(p.amount) > 100 }"),
        ("suppressed", "rule R by region { match Order suppress 1h }"),
        ("deferred", "rule R { match Order -> Payment -> not Cancel -> Refund within 2m select any }"),
    ];
    for (name, rules) in mistakes {
        insta::assert_snapshot!(name, explain(rules, &[]));
    }
}

#[test]
fn stories_give_the_cause_and_the_values() {
    let stories = [
        ("story_unfit", "rule R by id { match Order -> Payment(amount > 10) within 1m }", "1"),
        ("story_cancelled", "rule R by id { match Order -> not Cancel for 1m }", "2"),
        ("story_timer", "rule R by region, id { match Order -> not Cancel for 1m }", "region=eu,id=1"),
        ("story_overlap", "rule R by id { match Order ; Payment(amount > 10) within 1m }", "1"),
        ("story_look_behind", "rule R by id { match not Order for 1m -> Payment }", "1"),
        ("story_strict", "rule R by region { match Order -> Cancel select strict }", "eu"),
        ("story_earlier_event", "rule R { match o: Order -> Cancel(id == o.id) within 1m }", ""),
        ("story_unknown_key", "rule R by region { match Order -> Cancel within 1m }", "us"),
    ];
    for (name, rules, key) in stories {
        insta::assert_snapshot!(name, explain(rules, &["--key", key]));
    }
}

#[test]
fn a_long_story_keeps_its_start_and_its_end() {
    let scratch = Scratch::new();
    scratch.write(
        "e.jsonl",
        (1..=5000).map(|time| format!("{{\"type\":\"A\",\"time\":{time},\"k\":7}}\n")).collect::<String>(),
    );
    let told =
        scratch.run(&["explain", "-e", "rule R by k { match A{9999} within 2h }", "e.jsonl", "--key", "7"]).stdout;
    assert!(told.lines().count() < 55, "{told}");
    for part in ["e.jsonl:1 ", "4,960 lines left out", "e.jsonl:5000 ", "had 5000 of 9999 `A`; still waiting"] {
        assert!(told.contains(part), "no {part} in {told}");
    }
}

#[test]
fn an_event_s_text_is_never_markup_or_a_terminal_command() {
    let scratch = Scratch::new();
    let rules = "rule R by region { match Order -> Payment(region == '<i>') within 1m }";
    let ran = scratch.write("e.jsonl", EVENTS).run(&["explain", "-e", rules, "e.jsonl", "--html", "why.html"]);
    let page = scratch.read("why.html");
    assert!(page.contains("region=&lt;b&gt;␛[2J") && page.contains("<svg"), "{page}");
    assert!(!page.contains("<b>") && !page.contains("<i>") && !page.contains("<script"));
    assert!(ran.stdout.contains("region=<b>␛[2J") && !(page + &ran.stdout).contains('\x1b'));
}

#[test]
fn refuses_an_unknown_rule_and_to_overwrite_its_input() {
    let scratch = Scratch::new();
    let run =
        |flags: &[&str]| scratch.run(&[&["explain", "-e", "rule Ordered { match Order }", "e.jsonl"], flags].concat());
    scratch.write("e.jsonl", EVENTS);
    run(&["--rule", "Orderd"]).expect(2, &["did you mean `Ordered`?"]);
    run(&["--html", "e.jsonl"]).expect(2, &["would overwrite"]);
    assert_eq!(scratch.read("e.jsonl"), EVENTS);
}

/// `Every` would complete more matches than could ever be counted.
#[test]
fn one_rule_is_explained_without_running_those_that_do_not_feed_it() {
    let rules = "rule Every { match A{12} -> B within 1h select any report all emit unrelated }
        rule Top { match Middle -> B }
        rule Middle { match not Blocker -> Bottom{2} }
        private rule Blocker { match A(time - began > 1) }
        private rule Bottom { match A{100} }";
    let scratch = Scratch::new();
    scratch.write("e.csv", format!("type,time\n{}B,2\n", "A,1\n".repeat(300)));
    let running = scratch.spawn(&["explain", "-e", rules, "e.csv", "--rule", "Top"]);
    assert_eq!(running.line(), "Top (-e:2): 2 events, 1 attempt, 1 detection");
    assert!(!running.finish().expect(0, &[]).stdout.contains("unrelated"));
}

#[test]
fn a_rule_that_reads_overflows_is_fed_by_every_rule() {
    let rules = "rule Waits by id { match Order -> Never } rule Alarm { match sys.Overflow }";
    let told = explain(rules, &["--rule", "Alarm", "--max-attempts", "2"]);
    assert!(told.starts_with("Alarm (-e:1): 1 event, 1 attempt, 1 detection"), "{told}");
}
