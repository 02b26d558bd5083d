//! One client, or one event, cannot take the broker's time or its memory from the rest.

use std::io::Write;
use std::net::Shutdown;

use serde_json::{Value, json};

use super::broker::{AT_ONCE, Broker, column, events, eventually};
use super::wire::{self, Connection};
use crate::support::{Running, Scratch};

const QUADRATIC: &str = "a: A+ within 1h where median(a.id) < 0";

fn many(kind: &str, count: usize) -> String {
    events(1, &vec![kind; count].join(" "))
}

fn large(count: usize, bytes: usize) -> String {
    format!("{{\"type\":\"A\",\"time\":1,\"text\":\"{}\"}}\n", "x".repeat(bytes)).repeat(count)
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(bytes.as_ref()).unwrap();
    zipped.finish().unwrap()
}

#[track_caller]
fn expect_end(last: Option<Value>, reason: &str) {
    let event = &last.expect("a last event")["event"];
    assert_eq!((&event["type"], &event["reason"]), (&json!("sys.Unsubscribed"), &json!(reason)), "{event}");
    assert!(event["error"].is_string());
}

#[test]
fn a_pattern_that_takes_too_much_work_ends_with_the_reason_and_the_rest_go_on() {
    let scratch = Scratch::new();
    let start = || Broker::at_once(&scratch, &["--data=data"]);
    let broker = start();
    let costly = broker.stream(&format!("match={QUADRATIC}"), &[]);
    let mut cheap = broker.stream("match=a: A+ -> B within 1h emit n: count(a)", &[]);
    broker.ask("PUT /v1/subscriptions/costly", &[], json!({"match": QUADRATIC}).to_string()).expect(201, "");
    let client = scratch.spawn(&["sub", "--server", &broker.address, "--match", QUADRATIC]);
    eventually(|| broker.metric("subscriptions") == Some(4.0));

    broker.publish(many("A", 3000) + &events(3001, "B"));
    expect_end(costly.last(), "too-much-work");
    assert_eq!(cheap.column(1, "n"), "3000");
    client.finish().expect(1, &["the subscription has ended", "budget of work"]);
    broker.ask("GET /v1/subscriptions/costly", &[], "").expect(200, "budget of work");
    broker.ask("POST /v1/subscriptions/costly/pull", &[], "").expect(410, "budget of work");

    drop(broker);
    let broker = start();
    broker.ask("POST /v1/subscriptions/costly/pull", &[], "").expect(410, "budget of work");
    broker.ask("PUT /v1/subscriptions/costly", &[], json!({"match": QUADRATIC}).to_string()).expect(200, "");
    assert_eq!(column(&broker.pull("costly", ""), "reason"), "unwatched");
}

#[test]
fn every_kind_of_costly_condition_ends_and_a_cheaper_one_goes_on_from_its_cursor() {
    let terms = |term: &dyn Fn(usize) -> String| (0..15_000).map(term).collect::<Vec<_>>().join(" or ");
    let costly = [
        terms(&|n| format!("id + 1 == -{n}")),
        terms(&|n| format!("id > -{n} and id % 2 == 3")),
        "text matches 'x.{5000}y'".into(),
        format!("text like '*{}y*'", "x?".repeat(2_000)),
        format!("{}id{} == ''", "text([".repeat(24), "])".repeat(24)),
    ];
    let broker = Broker::at_once(&Scratch::new(), &[]);
    let put = |n: usize, terms: Value| broker.ask(&format!("PUT /v1/subscriptions/{n}"), &[], terms.to_string());
    for (n, condition) in costly.iter().enumerate() {
        put(n, json!({"where": format!("id == 0 or {condition}")})).expect(201, "");
    }
    let mut ordinary = broker.stream("where=id %25 1000 == 999 or text matches 'y$'", &[]);
    let mut sent = events(1, "A:0");
    sent.extend((1..1000).map(|id| {
        format!(
            "{{\"type\":\"A\",\"time\":1,\"id\":{id},\"text\":\"{}\"}}\n",
            "x".repeat(if id < 3 { 500_000 } else { 1 })
        )
    }));
    broker.publish(sent);
    assert_eq!(ordinary.column(1, "id"), "999");
    for n in 0..costly.len() {
        let pulled = broker.pull(&n.to_string(), "");
        assert_eq!(column(&pulled, "id"), "0");
        broker.ask(&format!("POST /v1/subscriptions/{n}/ack?through={}", pulled[0]["seq"]), &[], "").expect(200, "");
        broker.ask(&format!("POST /v1/subscriptions/{n}/pull"), &[], "").expect(410, "budget of work");
    }
    put(0, json!({"where": "id in [0, 1, 999]"})).expect(200, "");
    assert_eq!(column(&broker.pull("0", ""), "id"), "1 999");
    // Old events are tested by their reader, which has a limit for each.
    expect_end(broker.history(&format!("where={}", costly[3])).pop(), "too-much-work");
}

/// Its last event keeps the rules busy for ever, with nothing to show.
#[test]
fn a_stalled_broker_is_unhealthy_and_a_signal_still_ends_it() {
    let rule = "rule Every { match A{12} -> B select any report all suppress 1h }";
    let broker = Broker::at_once(&Scratch::new(), &["-e", rule]);
    broker.ask("GET /healthz", &[], "").expect(200, "ok");
    let mut publisher = Connection::new(&broker.address);
    publisher.send("POST /v1/events", &[], (many("A", 300) + &events(301, "B")).as_bytes());
    eventually(|| broker.ask("GET /healthz", &[], "").status == 503);
    broker.ask("GET /healthz", &[], "").expect(503, "no progress");
    broker.process.signal("TERM");
    broker.process.finish().expect(1, &["did not stop within 20s"]);
}

#[test]
fn a_small_request_that_decodes_to_too_much_is_refused_whole() {
    let broker = Broker::at_once(&Scratch::new(), &["--syslog=0"]);
    let repeated = "<13>1 1970-01-01T00:00:01Z host app - - - message repeated 100000 times: [ x]\n";
    let table = format!("{}\n{}", "n".repeat(500_000), "1\n".repeat(20_000));
    for (format, body) in [("csv", table), ("jsonl", "{}\n".repeat(1 << 20)), ("syslog", repeated.repeat(130))] {
        let answer = broker.ask(&format!("POST /v1/events?format={format}"), &["Content-Encoding: gzip"], gzip(body));
        answer.expect(413, "over 64 MiB");
    }
    assert_eq!(broker.metric("events_accepted_total"), Some(0.0));

    // A socket cannot be told, so there the first few are taken.
    let mut socket = wire::connect(&broker.process.address("syslog"));
    socket.write_all(repeated.repeat(40).as_bytes()).unwrap();
    socket.shutdown(Shutdown::Write).unwrap();
    broker.process.said("more events than can be taken at once");
    let taken = broker.metric("events_accepted_total").unwrap();
    assert!((1e5..1e6).contains(&taken), "{taken}");
}

#[test]
fn conditions_share_a_limit_on_memory() {
    let broker = Broker::at_once(&Scratch::new(), &["--max-subscription-memory=8MiB"]);
    let put = |name: &str, terms: Value| broker.ask(&format!("PUT /v1/subscriptions/{name}"), &[], terms.to_string());
    let regex = r"x matches '\p{L}{150}'";
    put("regex", json!({"where": regex})).expect(429, "regular expressions");
    put("regex", json!({"match": format!("A({regex})")})).expect(429, "regular expressions");

    let list = json!({"where": format!("id in {:?}", (0..5_000).collect::<Vec<_>>())});
    let made = (0..20).take_while(|n| put(&n.to_string(), list.clone()).status == 201).count();
    assert!((2..8).contains(&made), "{made}");
    put("more", list.clone()).expect(429, "--max-subscription-memory");
    put("0", list.clone()).expect(200, "");
    put("small", json!({"where": "name matches '^a' and id > 3"})).expect(201, "");
    broker.ask("DELETE /v1/subscriptions/0", &[], "").expect(204, "");
    eventually(|| put("more", list.clone()).status == 201);
}

#[test]
fn pullers_that_never_acknowledge_share_it_and_leave_room_for_the_others() {
    let broker = Broker::at_once(&Scratch::new(), &["--max-subscription-memory=4MiB"]);
    broker.publish(large(8, 100_000) + &events(2, "B:1"));
    let pull = |name: &str, kind: &str| {
        broker.ask(&format!("PUT /v1/subscriptions/{name}?type={kind}&from=start&ack_within=1h"), &[], "");
        let mut connection = Connection::new(&broker.address);
        let answer = connection.ask(&format!("POST /v1/subscriptions/{name}/pull?wait=0"), &[], "");
        // An answer holds memory until the server has finished writing it, which is before it reads another request.
        connection.ask("GET /healthz", &[], "");
        answer
    };
    let served = (0..50).take_while(|n| pull(&n.to_string(), "A").status == 200).count();
    assert!((3..20).contains(&served), "{served}");
    pull("last", "A").expect(429, "acknowledge");
    assert!(broker.metric("subscriptions_memory_bytes") <= Some(f64::from(4 << 20)));
    pull("other", "B").expect(200, r#""id":1"#);

    for n in 0..served {
        broker.ask(&format!("POST /v1/subscriptions/{n}/ack?through=99"), &[], "").expect(200, "");
    }
    assert_eq!(broker.pull("last", "").len(), 8);
}

#[test]
fn a_pattern_that_holds_too_much_ends_and_gives_its_memory_back() {
    let broker = Broker::at_once(&Scratch::new(), &["--max-subscription-memory=4MiB"]);
    let holding = broker.stream("match=A -> B&events=true", &[]);
    let mut counting = broker.stream("match=A -> B", &[]);
    broker.publish(large(80, 100_000) + &events(2, "B"));
    expect_end(holding.last(), "too-much-memory");
    assert_eq!(counting.column(1, "type"), "Match");
    assert!(broker.metric("subscriptions_memory_bytes") < Some(1e5));
}

/// The limit on the process's memory is less than the detections take.
#[test]
#[cfg(target_os = "linux")]
fn the_detections_of_one_event_are_not_all_kept_in_memory() {
    let rule = "rule Every { match a: A{2} -> B select any report all emit a.text }";
    for data in ["", "--data=data"] {
        let scratch = Scratch::new();
        let line = format!(
            "ulimit -d 200000; exec \"$0\" serve --http=0 --retain=1MiB -e '{rule}' {data} {}",
            AT_ONCE.join(" ")
        );
        let mut shell = std::process::Command::new("sh");
        shell
            .args(["-c", &line, env!("CARGO_BIN_EXE_cantab")])
            .current_dir(scratch.path(""))
            .env("TOKIO_WORKER_THREADS", "2");
        let process = Running::start(&mut shell);
        let broker = Broker { address: process.address("http"), process };
        let mut last = broker.stream("match=e: Every{1225} emit n: count(e)", &[]);
        broker.publish(large(50, 200_000) + &events(2, "B"));
        assert_eq!(broker.metric(r#"rule_detections_total{rule="Every"}"#), Some(1225.0));
        assert_eq!(last.find(|line| line["event"]["type"] == "Match").unwrap()["event"]["n"], 1225);
    }
}

#[test]
fn detections_that_waited_on_disk_for_their_commit_are_stored_and_delivered_once() {
    let scratch = Scratch::new();
    let rule = "rule Every { match a: A{2} -> B select any report all emit a.text }";
    let start = || Broker::at_once(&scratch, &["--data=data", "-e", rule]);
    let broker = start();
    let live = broker.stream("type=Every,C&where=len(text) == 200000 or id == 0", &[]);
    broker.publish(large(16, 200_000) + &events(2, "B C"));
    assert_eq!(live.take_while(|line| line["event"]["type"] == "Every").count(), 120);
    drop(broker);
    assert_eq!(start().history("type=Every").len(), 120);
}
