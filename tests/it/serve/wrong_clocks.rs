//! Senders whose stamps are ahead of the wall clock, far behind it, or in another zone.

use std::net::UdpSocket;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::broker::Broker;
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
