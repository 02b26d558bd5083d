use serde_json::Value;

use super::broker::{Broker, column, events};
use super::wire::Answer;
use crate::support::Scratch;

const RULES: &str = "rule Pair by id { match A -> B within 1m }
rule Twice { match Pair{2} }
private rule Hidden by id { match C{2} }
rule Shown { match Hidden -> not D for 5s }";

fn seqs_of(broker: &Broker, rule: &str) -> Vec<u64> {
    broker.history(&format!("type={rule}")).iter().map(|delivery| delivery["seq"].as_u64().unwrap()).collect()
}

fn trace(broker: &Broker, seq: u64, headers: &[&str]) -> Answer {
    broker.ask(&format!("GET /v1/detections/{seq}"), headers, "")
}

#[track_caller]
fn behind(broker: &Broker, seq: u64) -> Vec<Value> {
    trace(broker, seq, &[]).expect(200, "<svg").json()["events"].as_array().unwrap().clone()
}

fn fillers(first: u64, count: usize) -> String {
    format!("{{\"type\":\"Z\",\"time\":{first}}}\n").repeat(count)
}

#[test]
fn a_detection_leads_to_its_own_events_with_or_without_the_flag() {
    for flags in [&[][..], &["--events"]] {
        let broker = Broker::at_once(&Scratch::new(), &[&["-e", RULES], flags].concat());
        broker.publish(events(1, "A:1 A:2 A:1 B:1 A:1 B:1 C:7 C:8 C:7") + &events(20, "Z"));
        let pairs = seqs_of(&broker, "Pair");
        assert_eq!(column(&behind(&broker, pairs[0]), "time"), "1 4");
        assert_eq!(column(&behind(&broker, pairs[1]), "time"), "5 6");
        let twice = behind(&broker, seqs_of(&broker, "Twice")[0]);
        assert!(twice.iter().zip(&pairs).all(|(event, seq)| event["seq"] == *seq && event["detection"] == true));
        assert_eq!(column(&behind(&broker, seqs_of(&broker, "Shown")[0]), "time"), "7 9");
        trace(&broker, 1, &[]).expect(404, "no detection 1");
        trace(&broker, 999, &[]).expect(404, "no detection 999");
        broker.ask("GET /v1/detections/last", &[], "").expect(400, "sequence number");
    }
}

#[test]
fn events_are_found_far_back_and_on_disk_after_a_restart() {
    let scratch = Scratch::new();
    let start = || Broker::at_once(&scratch, &["-e", RULES, "--data=data"]);
    // A replay that missed the first A would pair the second with that B.
    start().publish(events(1, "A:1") + &fillers(2, 51_000) + &events(3, "A:1 B:1 A:1 B:1"));
    let broker = start();
    let times = |seq| column(&behind(&broker, seq), "time");
    assert_eq!(seqs_of(&broker, "Pair").into_iter().map(times).collect::<Vec<_>>(), ["1 4", "5 6"]);
}

#[test]
fn what_cannot_be_found_is_not_guessed() {
    let broker = Broker::at_once(&Scratch::new(), &["-e", RULES, "--retain=64KiB"]);
    broker.publish(events(1, "A:1"));
    for _ in 0..2 {
        broker.publish(fillers(2, 2_000));
    }
    broker.publish(events(3, "A:1 B:1"));
    let seq = seqs_of(&broker, "Pair")[0];
    trace(&broker, seq, &[]).expect(410, "left the log").expect(410, "--events");

    broker.publish(events(5, "A:2"));
    broker.ask("PUT /v1/rules", &[], "rule Pair by id { match A -> B within 2m }").expect(200, "");
    broker.publish(events(6, "A:2 B:2"));
    let seq = *seqs_of(&broker, "Pair").last().unwrap();
    assert_eq!(column(&behind(&broker, seq), "time"), "5 7");
    broker.ask("PUT /v1/rules", &[], "# none").expect(200, "");
    trace(&broker, seq, &[]).expect(410, "`Pair` is no longer running");
}

/// The new rule makes the same detection from other events.
#[test]
fn an_edited_rule_is_not_replayed_for_what_it_detected_before() {
    let rules = |id| {
        format!(
            "private rule Step {{ match B(id == {id}) }} rule Direct {{ match A -> B(id == {id}) -> C }} \
             rule Fed {{ match A -> Step -> C }}"
        )
    };
    for flags in [&["--data=data"][..], &["--data=data", "--events"]] {
        let scratch = Scratch::new();
        let mut broker = Broker::at_once(&scratch, flags);
        broker.ask("PUT /v1/rules", &[], rules(1)).expect(200, "");
        broker.publish(events(1, "A B:1 B:2 C"));
        let seqs = [seqs_of(&broker, "Direct")[0], seqs_of(&broker, "Fed")[0]];
        broker.ask("PUT /v1/rules", &[], rules(1) + " rule Other { match D }").expect(200, "");
        assert_eq!(seqs.map(|seq| column(&behind(&broker, seq), "time")), ["1 2 4"; 2]);

        broker.ask("PUT /v1/rules", &[], rules(2)).expect(200, "");
        broker.publish(fillers(5, 5_000));
        for _ in ["before a restart", "after it"] {
            for seq in seqs {
                if flags.contains(&"--events") {
                    let answer = trace(&broker, seq, &[]).expect(200, r#""complete":true"#).json();
                    assert_eq!(column(answer["events"].as_array().unwrap(), "time"), "1 2 4");
                } else {
                    trace(&broker, seq, &[]).expect(410, "its rule has changed");
                }
            }
            drop(broker);
            broker = Broker::at_once(&scratch, flags);
        }
    }
}

#[test]
fn a_private_rule_that_was_edited_during_the_match_is_not_replayed() {
    let rules = |id| format!("private rule Step {{ match B(id == {id}) }} rule Fed {{ match A -> Step -> C }}");
    let broker = Broker::at_once(&Scratch::new(), &["-e", &rules(1)]);
    broker.publish(events(1, "A B:1"));
    broker.ask("PUT /v1/rules", &[], rules(2)).expect(200, "");
    broker.publish(events(3, "B:2 C"));
    trace(&broker, seqs_of(&broker, "Fed")[0], &[]).expect(410, "the rules changed");
}

#[test]
fn a_long_match_shows_its_two_ends() {
    let broker = Broker::at_once(&Scratch::new(), &["-e", "rule Many { match A{300} }"]);
    broker.publish(events(1, &["A"; 300].join(" ")));
    let answer = trace(&broker, seqs_of(&broker, "Many")[0], &[]).expect(200, r#""complete":false"#).json();
    let events = answer["events"].as_array().unwrap();
    assert_eq!((events.len(), column(&events[99..101], "time")), (200, "100 201".into()));
}

#[test]
fn a_token_is_shown_only_its_types() {
    let tokens = "all all-0123456789abcdef publish subscribe
some some-0123456789abcdef subscribe=Pair,B\nother other-0123456789abcdef subscribe=A\nops ops-0123456789abcdef admin";
    let broker = Broker::at_once(Scratch::new().write("tokens", tokens), &["-e", RULES, "--tokens=tokens"]);
    let [all, some, other, ops] =
        ["all", "some", "other", "ops"].map(|name| format!("Authorization: Bearer {name}-0123456789abcdef"));
    broker.ask("POST /v1/events", &[&all], events(1, "A:1 B:1")).expect(200, "");
    trace(&broker, 3, &[]).expect(401, "token");
    trace(&broker, 3, &[&ops]).expect(403, "scope `subscribe`");
    trace(&broker, 3, &[&other]).expect(404, "no detection 3");
    trace(&broker, 3, &[&all]).expect(200, r#""complete":true"#).expect(200, ">A<");
    let answer = trace(&broker, 3, &[&some]).expect(200, r#""complete":false"#);
    assert_eq!(column(answer.json()["events"].as_array().unwrap(), "type"), "B");
    assert!(!answer.body.contains(">A<"));
}

#[test]
fn a_stream_can_be_of_detections_alone() {
    let broker = Broker::at_once(&Scratch::new(), &["-e", RULES]);
    let mut live = broker.stream("detections=true", &[]);
    broker.publish(events(1, "A:1 B:1 A:2 B:2"));
    assert_eq!(live.column(3, "type"), "Pair Pair Twice");
    assert_eq!(column(&broker.history("detections=true&type=A,Tw*"), "type"), "Twice");
}
