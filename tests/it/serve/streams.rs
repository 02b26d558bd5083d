use serde_json::{Value, json};

use super::broker::{Broker, column, events, eventually};
use crate::support::Scratch;

#[test]
fn filters_give_the_same_live_and_from_the_log() {
    let queries = [
        ("", "1 2 3 4 4 5"),
        ("type=shares.asx.*", "1 2"),
        ("type=shares.*.bhp,Big", "1 3 4"),
        ("type=shares.*&where=price >= 10 and price < 30", "1 2"),
        ("where=venue.city in ['Perth', 'Leeds'] or type like '*rio'", "2 3"),
        ("type=Big&where=id == 4", "4"),
        ("where=not has(type)", "5"),
        ("type=sys.*&where=type == 'sys.Subscribed' and filter.type == 'Big'", "null"),
    ];
    let broker = Broker::at_once(&Scratch::new(), &["-e", "rule Big { match order(price > 50) emit id }"]);
    let streams: Vec<_> = queries.iter().rev().map(|(query, _)| broker.stream(query, &[])).collect();
    broker.publish(
        r#"{"type":"shares.asx.bhp","time":1,"id":1,"price":10}
           {"type":"shares.asx.rio","time":2,"id":2,"price":"29.5"}
           {"type":"shares.lse.bhp","time":3,"id":3,"price":30,"venue":{"city":"Leeds"}}
           {"type":"order","time":4,"id":4,"price":99}
           {"time":5,"id":5}"#,
    );
    for (query, ids) in queries {
        assert_eq!(column(&broker.history(query), "id"), ids, "{query}");
    }
    broker.process.interrupt();
    for (stream, (query, ids)) in streams.into_iter().rev().zip(queries) {
        assert_eq!(column(&stream.collect::<Vec<_>>(), "id"), ids, "{query}");
    }
}

#[test]
fn bad_subscriptions_are_refused_with_the_cause() {
    let broker = Broker::at_once(&Scratch::new(), &[]);
    for (query, cause) in [
        ("where=a = 1", "=="),
        ("wher=a", "did you mean `where`"),
        ("type=a&type=b", "twice"),
        ("type=a,", "empty"),
        ("from=-1", "`from` must be"),
        ("from=18446744073709551615", "`from` must be"),
        ("qos=fast", "best-effort"),
        ("by=id", "need a `match`"),
        ("match=A ->", "pattern:"),
        ("match=A -> not B every 1ms", "at least `1s`"),
        ("match=A(input_name() == 'a')", "only a rule file"),
        ("where=has(input_name())", "only a rule file"),
        ("match=A&type=A", "do not go together"),
        ("match=A } rule X { match B", "one pattern"),
        ("match=A } input { year: 2000", "one pattern"),
        ("match=A+ -> B select any", "select any"),
    ] {
        broker.ask(&format!("GET /v1/events?{query}"), &[], "").expect(400, cause);
    }
}

#[test]
fn server_sent_events_resume_after_the_last_id() {
    let broker = Broker::at_once(&Scratch::new(), &[]);
    broker.publish(events(1, "A B C"));
    let mut stream = broker.stream("from=start", &["Accept: text/event-stream", "Last-Event-ID: 2"]);
    let lines = [(); 3].map(|()| stream.line().unwrap());
    assert_eq!(lines, ["id: 3", r#"data: {"type":"C","time":3,"id":0}"#, ""]);
    assert_eq!(broker.stream("from=2", &[]).column(2, "type"), "B C");
    for mut stranger in [broker.stream("", &["Last-Event-ID: 999"]), broker.stream("from=3&log=another", &[])] {
        assert_eq!(stranger.column(1, "reason"), "restarted");
        assert_eq!(stranger.column(3, "type"), "A B C");
    }
}

#[test]
fn equal_patterns_share_a_detector_that_goes_with_the_last() {
    let broker = Broker::at_once(&Scratch::new(), &["-e", "rule Two by id { match A{2} }", "--max-patterns=2"]);
    let mut first = broker.stream("match=Two -> not B for 5s&by=id&linger=0s", &[]);
    let mut second = broker.stream("match=Two->not  B for 5s # same&by=id&where=id == 2&linger=0s", &[]);
    let mut third = broker.stream("match=a: any -> B emit from: a.type&events=true&linger=0s", &[]);
    assert_eq!(broker.metric("patterns"), Some(2.0));
    broker.ask("GET /v1/events?match=C", &[], "").expect(429, "--max-patterns");
    broker.publish(events(1, "A:1 A:1 A:2 A:2 A:3 A:3 B:3") + &events(60, "C"));
    assert_eq!((first.column(2, "id"), second.column(1, "id")), ("1 2".into(), "2".into()));
    let found = third.next().unwrap();
    assert_eq!((&found["event"]["from"], &found["event"]["events"][1]["id"]), (&json!("A"), &json!(3)));
    assert!(!column(&broker.history(""), "type").contains("Match"));
    drop((first, third));
    eventually(|| broker.metric("patterns") == Some(1.0));
    drop(second);
    eventually(|| broker.metric("patterns") == Some(0.0));
    assert_eq!(broker.stream("match=C&from=start", &[]).column(1, "reason"), "unwatched");
    eventually(|| broker.history("type=sys.Unsubscribed").len() == 4);
}

#[test]
fn a_pattern_that_outgrows_its_limit_says_so() {
    let broker = Broker::at_once(&Scratch::new(), &["--max-pattern-attempts=2"]);
    let mut stream = broker.stream("match=A -> B&by=id", &[]);
    broker.publish(events(1, "A:1 A:2 A:3 A:4 B:4"));
    assert_eq!(stream.by_ref().next().unwrap()["event"]["type"], "sys.Overflow");
    assert_eq!(stream.find(|found| found["event"]["type"] == "Match").unwrap()["event"]["id"], 4);
}

/// Reads as far as the id `last`. Ids must come in order, and skip only after a gap. It gives the gaps' reasons.
fn gaps_until(stream: impl Iterator<Item = Value>, last: u64) -> Vec<String> {
    let mut next = 1;
    let mut reasons = Vec::new();
    let mut may_skip = false;
    for line in stream {
        let Some(id) = line["event"]["id"].as_u64() else {
            assert_eq!((&line["event"]["type"], &line["event"]["to"]), (&json!("sys.Gap"), &line["seq"]));
            reasons.push(line["event"]["reason"].as_str().unwrap().to_owned());
            may_skip = true;
            continue;
        };
        assert!(id == next || (id > next && may_skip), "{id} after {}", next - 1);
        next = id + 1;
        may_skip = false;
        if id == last {
            reasons.dedup();
            return reasons;
        }
    }
    panic!("the stream ended before {next}");
}

#[test]
fn a_stalled_subscriber_holds_up_nobody_and_is_told_what_it_lost() {
    let broker = Broker::at_once(&Scratch::new(), &["--retain=1MiB", "--max-backlog=50"]);
    let stalled = broker.stream("", &[]);
    let skipping = broker.stream("qos=best-effort", &[]);
    let mut healthy = broker.stream("", &[]);
    let padding = "x".repeat(20_000);
    for round in 0..100 {
        let ids = round * 10 + 1..=round * 10 + 10;
        broker.publish(
            ids.clone().map(|id| format!("{{\"time\":1,\"id\":{id},\"x\":\"{padding}\"}}\n")).collect::<String>(),
        );
        for id in ids {
            assert!(healthy.line().unwrap().contains(&format!("\"id\":{id},")));
        }
    }
    assert!(broker.metric("log_memory_bytes").unwrap() <= f64::from(1 << 20));
    assert_eq!(gaps_until(stalled, 1000), ["retention"]);
    assert_eq!(gaps_until(skipping, 1000), ["best-effort"]);
    assert_eq!(gaps_until(broker.stream("from=1", &[]), 1000), ["retention"]);
    assert_eq!(broker.metric("subscription_gaps_total{subscription=\"stream:3\"}"), Some(0.0));
}

#[test]
fn old_events_go_by_age() {
    let broker = Broker::at_once(&Scratch::new(), &["--retain=100ms"]);
    broker.publish(events(1, "A B"));
    eventually(|| broker.history("").is_empty());
}

#[test]
fn a_quiet_stream_gives_signs_of_life_on_request() {
    let broker = Broker::at_once(&Scratch::new(), &["-e", "table T by id { from A }"]);
    assert_eq!(broker.stream("keep_alive=100ms", &[]).line().unwrap(), "");
    let mut table = broker.follow("T", "&keep_alive=100ms");
    assert!(table.line().unwrap().contains("sys.CaughtUp") && table.line().unwrap().is_empty());
}

#[test]
fn server_sent_events_open_with_an_id_to_resume_from() {
    let broker = Broker::at_once(&Scratch::new(), &[]);
    broker.publish(events(1, "A:1"));
    let id = broker.stream("", &["Accept: text/event-stream"]).line().unwrap();
    broker.publish(events(2, "A:2"));
    assert_eq!(broker.stream("", &[&id.replace("id:", "Last-Event-ID:")]).column(1, "id"), "2");
}

#[test]
fn a_prompt_reconnection_to_a_pattern_loses_nothing_and_a_lingering_one_gives_way() {
    let broker = Broker::at_once(&Scratch::new(), &["--max-patterns=1"]);
    let mut closed = broker.stream("type=sys.Unsubscribed", &[]);
    let mut stream = broker.stream("match=A -> B&by=id", &[]);
    broker.publish(events(1, "A:1 A:2 A:3 B:1"));
    let next = stream.next().unwrap()["seq"].as_u64().unwrap() + 1;
    drop(stream);
    closed.next().unwrap();
    broker.publish(events(5, "B:2"));
    let mut stream = broker.stream(&format!("match=A -> B&by=id&from={next}"), &[]);
    broker.publish(events(6, "B:3"));
    assert_eq!(stream.column(2, "id"), "2 3");
    drop(stream);
    closed.next().unwrap();
    broker.stream("match=C -> D", &[]);
}

#[test]
fn an_ordered_stream_s_opening_id_is_before_the_events_that_are_held() {
    let scratch = Scratch::new();
    let start = || Broker::start(&scratch, &["--data=data", "--clock=event", "--lateness=10s"]);
    for (time, id) in [(100, "1"), (200, "2")] {
        let broker = start();
        broker.publish(events(time, &format!("A:{id}")));
        let opening = broker.stream("order=time", &["Accept: text/event-stream"]).line().unwrap();
        broker.publish(events(time + 50, "sys.Heartbeat"));
        assert_eq!(broker.stream("order=time", &[&opening.replace("id:", "Last-Event-ID:")]).column(1, "id"), id);
    }
}
