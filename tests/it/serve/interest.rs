//! `GET /v1/interest`, and `cantab pub --only-wanted`.

use serde_json::{Value, json};

use super::broker::{Broker, column, eventually};
use super::wire::Connection;
use crate::support::Scratch;

const RULES: &str = "rule Unpaid by id { match Order(total > 100) -> not Paid for 10s }";

fn shown(answer: &Value) -> String {
    format!("{} {}", answer["types"], answer["where"].as_str().unwrap_or_default()).replace('"', "").trim().into()
}

fn interest(broker: &Broker, headers: &[&str]) -> String {
    shown(&broker.ask("GET /v1/interest", headers, "").expect(200, "").body.parse().unwrap())
}

#[test]
fn it_follows_the_rules_and_the_subscribers() {
    let broker = Broker::at_once(&Scratch::new(), &[]);
    let mut changes =
        std::io::BufRead::lines(Connection::new(&broker.address).stream_from("/v1/interest?follow=true", &[]));
    let mut next = || shown(&changes.next().unwrap().unwrap().parse::<Value>().unwrap()["event"]);
    assert_eq!(next(), "[]");
    broker.ask("PUT /v1/rules", &[], RULES).expect(200, "");
    let of_rules = "[Order,Paid] type == Order and total > 100 or type == Paid";
    assert_eq!(next(), of_rules);

    // These two add nothing, so the next change is that of the third.
    let _covered = broker.stream("type=Order&where=total > 500", &[]);
    let _detections = broker.stream("detections=true", &[]);
    broker.ask("PUT /v1/subscriptions/wider?type=Order&where=total > 50", &[], "").expect(201, "");
    assert_eq!(next(), of_rules.replace("100", "50"));
    broker.ask("DELETE /v1/subscriptions/wider", &[], "");
    assert_eq!(next(), of_rules);

    let pattern = broker.stream("match=Paid -> Refund&by=id", &[]);
    assert!(next().starts_with("[Order,Paid,Refund]"));
    drop(pattern);
    eventually(|| interest(&broker, &[]) == of_rules);
    let version = broker.ask("GET /v1/interest", &[], "").body.parse::<Value>().unwrap()["version"].clone();
    broker.ask(&format!("GET /v1/interest?known={}", version.as_str().unwrap()), &[], "").expect(204, "");
}

#[test]
fn a_token_learns_only_its_own_types_and_conditions_only_with_their_scope() {
    let scratch = Scratch::new();
    scratch
        .write("tokens", "till till-0123456789abcdef publish=Order\nshop shop-0123456789abcdef publish interest=Order");
    let broker = Broker::at_once(&scratch, &["--tokens=tokens", "-e", RULES]);
    assert_eq!(interest(&broker, &["Authorization: Bearer till-0123456789abcdef"]), "[Order]");
    assert_eq!(
        interest(&broker, &["Authorization: Bearer shop-0123456789abcdef"]),
        "[Order] type == Order and total > 100"
    );
}

#[test]
fn only_what_is_wanted_is_sent_and_the_detections_are_the_same() {
    let scratch = Scratch::new();
    let mut random = fastrand::Rng::with_seed(1);
    let event = |time: u32| {
        let kind = ["Order", "Paid", "View", "View"][random.usize(..4)];
        format!("{}\n", json!({"type": kind, "time": time, "id": random.u8(..40), "total": random.u8(..200)}))
    };
    let events: String = (1..30_000).map(event).collect();
    let ending = [
        json!({"type": "View", "time": 30_000}),
        json!({"type": "Paid", "time": "never"}),
        json!({"type": "sys.Heartbeat", "time": 40_000}),
    ];
    scratch.write("events.jsonl", events.clone() + &ending.map(|event| format!("{event}\n")).concat());
    let expected = scratch.run(&["run", "-e", RULES, "events.jsonl"]).column("id");

    let broker = Broker::at_once(&scratch, &["-e", RULES]);
    let is_wanted =
        |event: &Value| event["type"] == "Paid" || event["type"] == "Order" && event["total"].as_u64() > Some(100);
    let wanted = events.lines().filter(|line| is_wanted(&line.parse().unwrap())).count();
    let summary =
        format!("{} events published, 1 rejected, {} not wanted (62% of the bytes)", wanted + 1, 30_000 - wanted);
    let published = scratch.run(&["pub", "--only-wanted", "--server", &broker.address, "events.jsonl"]);
    published.expect(3, &["events.jsonl:30001: its time `never`", &summary]);
    assert_eq!(column(&broker.history("type=Unpaid"), "id"), expected);
}

#[test]
fn what_cannot_be_tested_at_the_publisher_is_sent_whole() {
    let scratch = Scratch::new();
    scratch.write("a.csv", "type,time\nView,1\n").write("a.json", "[\n{\"type\":\"View\",\"time\":2}\n]\n");
    scratch.write("a.jsonl", r#"{"type":"View","time":3,"log":"{\"type\":\"Paid\"}"}"#);
    for (settings, file, note) in [
        ("", "a.csv", "tests JSON Lines"),
        ("", "a.json", "tests JSON Lines"),
        ("input { unpack: log }", "a.jsonl", "change records as they are read"),
    ] {
        let broker = Broker::at_once(&scratch, &["-e", &format!("{settings} {RULES}")]);
        let published = scratch.run(&["pub", "--only-wanted", "--server", &broker.address, file]);
        published.expect(0, &[note, "1 event published, 0 rejected, 0 not wanted"]);
    }
}
