//! Senders whose stamps are ahead of the wall clock, far behind it, or in another zone.

use std::net::UdpSocket;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::broker::{Broker, column, events};
use crate::support::{Running, Scratch};

fn stamped(kind: &str, seconds_ahead: i64) -> String {
    let time = Timestamp::now() + SignedDuration::from_secs(seconds_ahead);
    json!({"type": kind, "time": time.to_string(), "padding": "x".repeat(1_000)}).to_string() + "\n"
}

#[test]
fn a_flood_from_the_future_is_refused_and_moves_no_clock() {
    let scratch = Scratch::new();
    let broker = Broker::start(&scratch, &["--max-held=1MiB", "-e", "rule Silent { match A -> not B for 30m }"]);
    broker.publish(r#"{"type":"A"}"#);
    let mut accepted = 0;
    let mut answer = String::new();
    for _ in 0..30 {
        let posted = broker.ask("POST /v1/events", &[], stamped("Fast", 59 * 60).repeat(100));
        accepted += posted.json()["accepted"].as_u64().unwrap();
        answer = posted.body;
    }
    assert!((100..1_000).contains(&accepted), "{accepted}");
    assert!(answer.contains("no room to hold it"), "{answer}");
    broker.publish(r#"{"type":"B"}"#);
    assert_eq!(broker.stream("from=start&order=time", &[]).column(2, "type"), "A B");
}

#[test]
fn a_sender_that_is_ahead_is_named_once() {
    let scratch = Scratch::new();
    let broker = Broker::start(&scratch, &[]);
    broker.publish(stamped("A", 1_800));
    broker.publish(stamped("A", 1_800));
    let warning = broker.process.said("ahead of this machine's clock");
    for part in ["127.0.0.1", "30m", "--timezone"] {
        assert!(warning.contains(part), "{warning}");
    }
    assert!(!broker.process.interrupt().stderr.contains("ahead of"));
}

#[test]
fn history_behind_a_current_event_is_told_how_to_be_replayed() {
    let scratch = Scratch::new();
    let broker = Broker::start(&scratch, &[]);
    broker.publish(stamped("A", 0));
    broker.stream("from=start&order=time", &[]).next();
    let answer = broker.ask("POST /v1/events", &[], stamped("A", -86_400)).body;
    assert!(answer.contains("a current event has already set the clock") && answer.contains("cantab run"), "{answer}");
}

#[test]
fn a_syslog_stamp_with_no_zone_is_in_the_machines() {
    let scratch = Scratch::new();
    let arguments = ["serve", "--http=0", "--syslog=0", "--year=2024", "-e", "rule Seen { match any }"];
    let process = Running::start(scratch.command(&arguments).env("TZ", "Asia/Tokyo"));
    let broker = Broker { address: process.address("http"), process };
    let syslog = broker.process.address("syslog");
    UdpSocket::bind("127.0.0.1:0").unwrap().send_to(b"<13>Mar 25 14:05:09 gate sshd: hello", syslog).unwrap();
    assert_eq!(broker.stream("type=Seen&from=start", &[]).column(1, "time"), "2024-03-25T05:05:09Z");
    broker.process.said("Asia/Tokyo");
}

#[test]
fn a_stopped_folder_s_clock_is_set_back_and_keeps_the_attempts_from_before() {
    let scratch = Scratch::new();
    let rules = "rule Unpaid by id { match Order -> not Paid for 1h } rule Pair by id { match Order -> Shipped }";
    let start = || Broker::start(&scratch, &["--data=data", "--clock=event", "-e", rules]);
    let (now, wild) = (1_700_000_000, 2_900_000_000);
    let broker = start();
    broker.publish(events(now, "Order:1") + &events(wild, "Order:2") + &events(wild + 9, "Order:3"));
    broker.ask("POST /v1/events", &[], events(now + 5, "Shipped:1")).expect(200, r#""late":["#);
    scratch.run(&["rewind", "data"]).expect(1, &["in use"]);
    drop(broker);

    let rewound = scratch.run(&["rewind", "data", "--to=2023-11-14T22:13:24Z"]);
    insta::assert_snapshot!(rewound.expect(0, &[]).stdout, @r"
    the clock is set back from 2061-11-23T19:33:29Z to 2023-11-14T22:13:24Z
    Unpaid: 1 waiting attempt ended, as later than that
    Pair: 1 waiting attempt ended, as later than that
    1 held event set aside, as later than that
    the log keeps 1 detection with a later time, which may be false
    1 event came too late for the rules since; publish them again
    ");
    let broker = start();
    broker.publish(events(now + 5, "Shipped:1 Shipped:2 Order:4") + &events(now + 4_000, "Other"));
    assert_eq!(column(&broker.history("detections=true"), "id"), "1 1 4");
}
