//! Events that come late or out of order, with no flags about time.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::broker::{Broker, column, events, eventually};
use crate::support::Scratch;

const PAIR: &str = "rule Pair by id { match A -> B within 1h }";

fn at(time: Timestamp, millis: i64, kind: &str, id: u64) -> String {
    let time = time + SignedDuration::from_millis(millis);
    json!({"type": kind, "time": time.to_string(), "id": id}).to_string() + "\n"
}

fn seqs(deliveries: &[Value]) -> Vec<u64> {
    deliveries.iter().map(|delivery| delivery["seq"].as_u64().unwrap()).collect()
}

fn hold(broker: &Broker) -> Value {
    broker.ask("GET /v1/status", &[], "").json()["hold"].clone()
}

#[test]
fn subscribers_get_every_event_as_it_comes_and_the_rules_get_them_in_order() {
    let broker = Broker::start(&Scratch::new(), &["-e", PAIR]);
    let mut ordered = broker.stream("order=time", &[]);
    let now = Timestamp::now();
    broker.publish(at(now, 600_000, "Soon", 0) + &at(now, 0, "B", 1) + &at(now, -500, "A", 1));
    assert_eq!(column(&broker.history("type=Soon,A,B"), "type"), "Soon B A");
    assert_eq!(ordered.column(3, "type"), "A B Pair");

    let answer = broker.ask("POST /v1/events", &[], at(now, -120_000, "A", 2)).expect(200, "").json();
    assert_eq!(
        (&answer["accepted"], &answer["rejected"], &answer["late"][0]["line"]),
        (&json!(1), &json!([]), &json!(1))
    );
    assert_eq!(column(&broker.history(""), "type"), "Soon B A Pair A");
    assert_eq!(column(&broker.history("order=time"), "type"), "A B Pair");
    assert_eq!(broker.history("type=sys.Late")[0]["event"]["record"]["id"], 2);

    let pair = seqs(&broker.history("type=Pair"))[0];
    let traced = broker.ask(&format!("GET /v1/detections/{pair}"), &[], "").expect(200, "").json();
    assert_eq!(column(traced["events"].as_array().unwrap(), "type"), "A B");
}

#[test]
fn an_ordered_subscriber_resumes_after_any_event_and_through_a_crash() {
    let scratch = Scratch::new();
    let start = || Broker::with_defaults(&scratch, &["-e", PAIR, "--clock=event"]);
    let broker = start();
    broker.ask("PUT /v1/subscriptions/s?order=time", &[], "").expect(201, "");
    broker.publish(events(300, "B:1 B:2") + &events(100, "A:2 A:1"));
    broker.publish(events(700, "C:4") + &events(500, "C:3") + &events(1, "Late"));
    broker.publish(events(900, "sys.Heartbeat"));
    let all = broker.history("order=time");
    assert_eq!(column(&all, "type"), "A A B Pair B Pair C C");
    assert_eq!(column(&all, "id"), "2 1 1 1 2 2 3 4");
    assert_eq!(seqs(&broker.pull("s", "max=3")), seqs(&all[..3]));
    broker.ask(&format!("POST /v1/subscriptions/s/ack?through={}", all[1]["seq"]), &[], "").expect(200, ":2");

    drop(broker);
    let broker = start();
    assert_eq!(broker.history("order=time"), all);
    for (index, seq) in seqs(&all).into_iter().enumerate() {
        let rest: Vec<Value> = broker.stream(&format!("order=time&follow=false&from={}", seq + 1), &[]).collect();
        assert_eq!(rest, all[index + 1..]);
    }
    assert_eq!(seqs(&broker.pull("s", "")), seqs(&all[2..]));
    broker.ask("PUT /v1/subscriptions/s?type=A", &[], "").expect(409, "order=time");
    let printed = scratch.run(&["sub", "--ordered", "--from=start", "--no-follow", "--server", &broker.address]);
    assert_eq!(printed.expect(0, &[]).column("id"), column(&all, "id"));
}

#[test]
fn retention_spares_the_events_that_are_held() {
    let scratch = Scratch::new();
    for place in ["--in-memory", "--data=data"] {
        let broker = Broker::with_defaults(&scratch, &["-e", PAIR, place, "--retain=1KiB", "--clock=event"]);
        let mut ordered = broker.stream("order=time", &[]);
        broker.publish(events(100, "A:1"));
        for _ in 0..20 {
            broker.publish(events(100, "Other").repeat(50));
            broker.ask("PUT /v1/rules", &[], PAIR).expect(200, "");
        }
        assert_eq!(column(&broker.history("type=A,sys.Gap"), "type"), "A");
        broker.publish(events(101, "B:1") + &events(200, "Other"));
        assert!(ordered.any(|delivery| delivery["event"]["type"] == "Pair"));
        eventually(|| broker.ask("GET /v1/status", &[], "").json()["log"]["first"] != 1 || place != "--in-memory");
    }
}

#[test]
fn two_shippers_out_of_step_lose_nothing_and_the_status_names_the_one_that_set_the_hold() {
    let scratch = Scratch::new();
    let rules = "rule Unpaid by id { match Order -> not Paid for 700ms }";
    let start = || Broker::with_defaults(&scratch, &["-e", rules]);
    let broker = start();
    assert_eq!(hold(&broker), json!({"seconds": 1.0, "sender": null, "waiting_for": null}));
    // Each sends the last four seconds, and they are two seconds out of step. Order 7 is never paid.
    let began = Timestamp::now() - SignedDuration::from_secs(4);
    let orders = |ids: std::ops::Range<u64>| ids.map(|id| at(began, id as i64 * 500, "Order", id)).collect::<String>();
    let payments = |ids: std::ops::Range<u64>| {
        ids.filter(|id| *id != 7).map(|id| at(began, id as i64 * 500 + 100, "Paid", id)).collect::<String>()
    };
    broker.publish(orders(0..8));
    std::thread::sleep(Duration::from_millis(300));
    broker.publish(payments(0..4));
    std::thread::sleep(Duration::from_secs(2));
    broker.publish(payments(4..12));
    let learnt = hold(&broker);
    assert!(learnt["seconds"].as_f64().unwrap() >= 5.0 && learnt["sender"].as_str().unwrap().contains("127.0.0.1"));
    assert_eq!(broker.metric("hold_seconds"), learnt["seconds"].as_f64());
    assert_eq!(broker.stream("type=Unpaid,sys.Late&from=start", &[]).column(1, "id"), "7");
    drop(broker);
    assert_eq!(hold(&start())["seconds"], learnt["seconds"]);
}

#[test]
fn silence_alone_makes_nothing_late_but_an_absence_that_has_rung_does() {
    let rules = "rule Unpaid by id { match Order -> not Paid for 200ms }";
    let broker = Broker::start(&Scratch::new(), &["-e", rules]);
    let mut ordered = broker.stream("order=time", &[]);
    let now = Timestamp::now();
    broker.publish(at(now, 0, "Order", 1) + &at(now, 10, "Paid", 1));
    assert_eq!(ordered.column(2, "type"), "Order Paid");
    eventually(|| {
        broker.metric("clock_seconds").unwrap() > now.as_second() as f64 + 1.0
            || now + Duration::from_secs(3) < Timestamp::now()
    });
    assert!(!broker.ask("POST /v1/events", &[], at(now, 20, "Order", 2)).body.contains("late"));
    assert_eq!(ordered.column(2, "type"), "Order Unpaid");
    broker.ask("POST /v1/events", &[], at(now, 100, "Paid", 2)).expect(200, r#""late":[{"line":1"#);
}

#[test]
fn a_lone_wild_stamp_is_set_aside_even_across_a_crash() {
    let scratch = Scratch::new();
    let rules = "rule Unpaid by id { match Order -> not Paid for 1h }";
    let start = || Broker::with_defaults(&scratch, &["-e", rules, "--clock=event"]);
    let (now, wild) = (1_700_000_000, 2_900_000_000);
    let broker = start();
    let body = events(now, "Order:1") + &events(wild, "Order:8") + &events(now + 5, "Order:2");
    broker.ask("POST /v1/events", &[], body).expect(200, r#""rejected":[{"line":2,"error":"its time 2061-11-23"#);
    broker.publish(events(wild, "Order:9"));
    drop(broker);
    let broker = start();
    broker.publish(events(now + 10, "Paid:1") + &events(now + 4_000, "Other"));
    assert_eq!(column(&broker.history("type=sys.Rejected&where=record.id == 9"), "type"), "sys.Rejected");
    drop(broker);
    let broker = start();
    broker.publish(events(wild, "Other") + &events(wild + 10, "Other"));
    let seen = broker.history("order=time&type=Order,Unpaid,sys.Late");
    assert_eq!((column(&seen, "type"), column(&seen, "id")), ("Order Order Unpaid".into(), "1 2 2".into()));
}

#[test]
fn the_grace_after_a_restart_fits_the_downtime() {
    let scratch = Scratch::new();
    let start = || Broker::with_defaults(&scratch, &["-e", "rule Unpaid by id { match Order -> not Paid for 3s }"]);
    let broker = start();
    let now = Timestamp::now();
    broker.publish(at(now, 0, "Order", 1) + &at(now, 1, "Order", 2));
    drop(broker);
    std::thread::sleep(Duration::from_secs(9));
    let broker = start();
    std::thread::sleep(Duration::from_secs(6));
    assert!(hold(&broker)["waiting_for"].as_str().unwrap().contains("catch up"));
    broker.publish(at(now, 2_000, "Paid", 1));
    assert_eq!(broker.stream("type=Unpaid,sys.Late&from=start", &[]).column(1, "id"), "2");
}
