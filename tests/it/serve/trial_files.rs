//! A trial reads files as `run` does, and a page gives the account that the terminal does.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::broker::{Broker, events};
use super::trials::try_it;
use crate::support::Scratch;

const PAIR: &str = "rule Pair by id { match a: A -> B within 1m emit a.n }";

fn trial_of(scratch: &Scratch, rules: &str, names: &[&str]) -> Value {
    let sample =
        |name: &&str| json!({"name": name, "base64": BASE64_STANDARD.encode(fs::read(scratch.path(name)).unwrap())});
    json!({"rule_files": [{"name": "r.cep", "text": rules}], "samples": names.iter().map(sample).collect::<Value>()})
}

fn files_as_people_save_them() -> Scratch {
    let scratch = Scratch::new();
    scratch
        .write("latin.csv", b"type,time,id\nA,1,Jos\xe9\nB,2,Jos\xe9\n")
        .write("commas.csv", "type;time;id;n\nA;1;7;1,5\nB;2;7;2,5\n")
        .write("marked.csv", "\u{feff}type,time,id\r\nA,1,7\r\nB,2,7\r\n")
        .write("a.jsonl", events(1, "A:1 A:2"))
        .write("b.jsonl", events(3, "B:2 B:1"))
        .write("packed.jsonl.xz", liblzma::encode_all(events(1, "A:1 B:1").as_bytes(), 1).unwrap())
        .write("keyless.jsonl", "{\"type\":\"A\",\"time\":1}\n{\"type\":\"B\",\"time\":2}\n")
        .write("unreadable.jsonl", events(1, "A:1") + &"{\"type\":\"B\",\"time\":\"never\"}\n".repeat(9))
        .write("long.jsonl", events(1, &["A:1 C:2"; 20_000].join(" ")));
    let pack = "gzip -c a.jsonl >members.jsonl.gz && gzip -c b.jsonl >>members.jsonl.gz && \
                gzip -c long.jsonl | head -c 30000 >cut.jsonl.gz";
    scratch.shell(pack).expect(0, &[]);
    scratch
}

#[test]
fn a_trial_gives_the_detections_of_run() {
    let (scratch, broker) = (files_as_people_save_them(), Broker::at_once(&Scratch::new(), &[]));
    let with_encoding = format!("input {{ encoding: \"windows-1252\" }} {PAIR}");
    for (rules, names) in [
        (&*with_encoding, &["latin.csv"][..]),
        (PAIR, &["commas.csv"]),
        (PAIR, &["marked.csv"]),
        (PAIR, &["members.jsonl.gz"]),
        (PAIR, &["packed.jsonl.xz"]),
        (PAIR, &["b.jsonl", "a.jsonl"]),
    ] {
        let ran = scratch.write("r.cep", rules).run(&[&["run", "r.cep"], names].concat()).stdout;
        let ran: Vec<Value> = ran.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let answer = try_it(&broker, &trial_of(&scratch, rules, names)).expect(200, "").json();
        let tried = answer["detections"].as_array().unwrap().iter().map(|found| &found["event"]);
        assert!(!ran.is_empty() && tried.eq(&ran), "{names:?}: {answer}");
    }
    try_it(&broker, &trial_of(&scratch, PAIR, &["latin.csv"])).expect(200, "it is not valid UTF-8");
}

/// With no markup, and none of the marks that only one of the two has.
fn words(text: &str) -> String {
    let text =
        ["<code>", "</code>", "`", "█", "warning: "].iter().fold(text.to_owned(), |text, it| text.replace(it, ""));
    let mut parts = text.split('<');
    let first = parts.next();
    let between_tags = parts.map(|part| part.split_once('>').map_or(part, |(_, rest)| rest));
    let text = first.into_iter().chain(between_tags).collect::<Vec<_>>().join(" ");
    let text = text.replace("&quot;", "\"").replace("&#39;", "'").replace("&gt;", ">").replace("&lt;", "<");
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn the_page_and_the_trial_say_every_line_that_the_terminal_does() {
    let (scratch, broker) = (files_as_people_save_them(), Broker::at_once(&Scratch::new(), &[]));
    scratch.write("r.cep", PAIR);
    for (name, key, cause) in [
        ("keyless.jsonl", None, "`id`"),
        ("keyless.jsonl", Some("1"), "`id`"),
        ("unreadable.jsonl", None, "9 records in all"),
        ("cut.jsonl.gz", None, "cut.jsonl.gz"),
    ] {
        let flags = key.map(|key| format!("--key {key}")).unwrap_or_default();
        let ran = scratch.shell(&format!("cantab explain r.cep {name} --html page.html {flags}"));
        assert!(format!("{}{}", ran.stdout, ran.stderr).contains(cause), "{name}: {}{}", ran.stdout, ran.stderr);
        let mut trial = trial_of(&scratch, PAIR, &[name]);
        trial["key"] = key.into();
        let answer = try_it(&broker, &trial).expect(200, "").json();
        for page in [&scratch.read("page.html"), answer["explanation"].as_str().unwrap()] {
            let page = words(page);
            assert!(page.contains(&words(cause)), "{name}: {page}");
            for line in ran.stdout.lines().map(|line| line.trim_start_matches("Pair (r.cep:1):")) {
                assert!(page.contains(&words(line)), "{name}: the page lacks `{line}`: {page}");
            }
        }
    }
}

#[test]
fn a_long_story_has_the_chosen_detection_and_marks_what_it_leaves_out() {
    let broker = Broker::at_once(&Scratch::new(), &[]);
    let sample = events(1, &["A:1 B:1"; 500].join(" "));
    let trial = json!({"rules": PAIR, "events": sample, "key": "1", "at": "1970-01-01T00:08:20Z"});
    let answer = try_it(&broker, &trial).expect(200, "").json();
    let page = answer["explanation"].as_str().unwrap();
    assert!(page.contains(r#"<tr class="detects chosen"><td>1970-01-01 00:08:20"#), "{page}");
    assert_eq!(page.matches(r#"<rect class="cut""#).count(), 2);
}

#[test]
fn a_rule_is_explained_with_only_its_own_warnings_and_its_absence_is_named() {
    let broker = Broker::at_once(&Scratch::new(), &[]);
    let rules = "rule Unpaid by id { match A -> not B for 1s }  rule Other { match Never }";
    let trial = json!({"rules": rules, "events": events(1, "A:1 B:2 C C"), "key": "1"});
    let answer = try_it(&broker, &trial).expect(200, "").json();
    assert_eq!(answer["problems"][0]["message"], "the input had no event of type `Never`");
    let page = answer["explanation"].as_str().unwrap();
    assert!(!page.contains("Never") && page.contains(">no B</text>"), "{page}");
}

#[test]
fn a_step_that_only_other_keys_had_is_not_said_to_have_had_no_events() {
    let broker = Broker::at_once(&Scratch::new(), &[]);
    let answer = try_it(&broker, &json!({"rules": PAIR, "events": events(1, "A:1 B:2"), "key": "1"})).json();
    let page = answer["explanation"].as_str().unwrap();
    assert!(page.contains("none had this key") && !page.contains("no event of this type"), "{page}");
}

#[test]
fn the_time_format_that_is_suggested_reads_the_time() {
    let broker = Broker::at_once(&Scratch::new(), &[]);
    for time in ["03/04/25 1:00 PM", "3.4.25 10h00", "25.03.25 10:00:05", "20250304 1000"] {
        let trial = |rules: &str| json!({"rules": rules, "events": format!("type,time\nA,{time}\n")});
        let refused = try_it(&broker, &trial("rule R { match A }")).json();
        let format = refused["problems"][0]["help"].as_str().unwrap().split('\'').nth(1).unwrap();
        let read = try_it(&broker, &trial(&format!("input {{ time_format: '{format}' }} rule R {{ match A }}"))).json();
        assert!(read["detections"][0]["event"]["time"].as_str().unwrap().starts_with("2025-0"), "{time}: {read}");
    }
}
