use std::io::{Read, Write};
use std::net::{Shutdown, UdpSocket};

use serde_json::json;

use super::broker::{Broker, column, events, eventually};
use super::wire;
use crate::support::Scratch;

const PAIR: &str = "rule Pair by id { match A -> B within 1m }";

#[test]
fn every_form_of_body_gives_the_same_events() {
    let a = r#"{"type":"A","time":1,"id":7}"#;
    let b = r#"{"type":"B","time":2,"id":7}"#;
    let utf16: Vec<u8> = format!("\u{feff}{a}\n{b}\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    write!(zipped, "{a}\n{b}").unwrap();
    let bodies: [(&str, Vec<u8>); 9] = [
        ("Content-Type: application/x-ndjson", format!("{a}\n{b}\n").into()),
        ("Content-Type: application/x-www-form-urlencoded", format!("\u{feff}{a}\r\n\r\n{b}").into()),
        ("Content-Type: application/json", format!("{a}\n{b}").into()),
        ("Content-Type: application/json; charset=utf-8", format!("[{a},{b}]").replace(',', ",\n  ").into()),
        ("Content-Type: application/cloudevents-batch+json", format!("[{a},{b}]").into()),
        ("Accept: */*", format!("[{a}, {b}]").into()),
        ("Accept: */*", utf16),
        ("Content-Type: text/csv", "type,time,id\nA,1,7\nB,2,7\n".into()),
        ("Content-Encoding: gzip", zipped.finish().unwrap()),
    ];
    for (header, body) in bodies {
        let broker = Broker::at_once(&Scratch::new(), &["-e", PAIR]);
        assert_eq!(broker.ask("POST /v1/events", &[header], body).json(), json!({"accepted": 2, "rejected": []}));
        let log = broker.history("");
        assert_eq!((column(&log, "type"), column(&log, "id")), ("A B Pair".into(), "7 7 7".into()), "{header}");
        assert_eq!(log.iter().map(|line| line["seq"].as_u64().unwrap()).collect::<Vec<_>>(), [1, 2, 3]);
    }
}

#[test]
fn bad_records_are_named_and_the_rest_are_kept() {
    let broker = Broker::at_once(&Scratch::new(), &["-e", PAIR, "--max-record=1KiB", "--max-body=64KiB"]);
    let long = format!(r#"{{"type":"A","time":5,"x":"{}"}}"#, "x".repeat(2000));
    let body = [&events(5, "A"), "oops\n", &events(5, "sys.Gap"), &events(5, "Pair"), &events(1, "B"), &long].concat();
    let answer = broker.ask("POST /v1/events", &[], body).expect(200, r#"{"accepted":2,"#).json();
    assert_eq!(answer["late"][0]["line"], 5);
    let causes = [(2, "not a JSON object"), (3, "Cantab's own"), (4, "the name of a rule"), (6, "limit of 1 KiB")];
    assert_eq!(answer["rejected"].as_array().unwrap().len(), causes.len());
    for (at, (line, cause)) in causes.into_iter().enumerate() {
        assert_eq!(answer["rejected"][at]["line"], line);
        assert!(answer["rejected"][at]["error"].as_str().unwrap().contains(cause), "{answer}");
    }
    assert_eq!(column(&broker.history(""), "type"), "A B");
    assert_eq!(column(&broker.history("type=sys.Rejected"), "line"), "2 3 4 6");
    assert_eq!(broker.history("type=sys.Late")[0]["event"]["record"]["type"], "B");
    assert_eq!((broker.metric("events_rejected_total"), broker.metric("events_late_total")), (Some(4.0), Some(1.0)));

    broker.ask("POST /v1/events", &[], "{").expect(400, "cut short");
    broker.ask("POST /v1/events", &[], " \n").expect(400, "empty");
    broker.ask("POST /v1/events", &[], "[]").expect(200, r#""accepted":0"#);
    broker.ask("POST /v1/events", &[], "x\n".repeat(1500)).expect(400, r#""more_rejected":500"#);
    broker.ask("POST /v1/events", &[], "x".repeat(4 << 20)).expect(413, "--max-body");
    broker.ask("POST /v1/events", &["Content-Encoding: gzip"], "{}").expect(400, "gzip");
    broker.ask("POST /v1/events?fromat=csv", &[], "{}").expect(400, "did you mean `format`");
    broker.ask("DELETE /v1/events", &[], "").expect(405, "DELETE");
    broker.ask("GET /v2", &[], "").expect(404, "no route");
}

#[test]
fn a_repeated_key_stores_nothing_twice() {
    let broker = Broker::at_once(&Scratch::new(), &[]);
    let post = |key: &str, list: &str| broker.ask("POST /v1/events", &[key], events(1, list) + "oops");
    let first = post("Idempotency-Key: one", "A");
    assert_eq!(post("Idempotency-Key: one", "A").body, first.body);
    post("Idempotency-Key: one", "B").expect(422, "another body");
    post("Idempotency-Key: two", "A").expect(200, "");
    assert_eq!(column(&broker.history("type=*,sys.*"), "type"), "A sys.Rejected A sys.Rejected");
}

#[test]
fn a_binary_cloudevent_is_its_structured_form() {
    let broker = Broker::at_once(&Scratch::new(), &[]);
    let head = ["ce-specversion: 1.0", "ce-type: a.b", "ce-id: 1+%C3%A9", "ce-time: 2020-01-01T00:00:00Z"];
    let post = |media: &str, body: &[u8]| {
        let source = media.replace("Content-Type", "ce-source");
        broker.ask("POST /v1/events", &[&head[..], &[media, &source]].concat(), body)
    };
    post("Content-Type: application/json", b"{\n\"n\": 1}").expect(200, "");
    post("Content-Type: text/plain", b"hi").expect(200, "");
    post("Content-Type: image/png", b"\xff\0").expect(200, "");
    post("Content-Type: application/json", b"{").expect(400, "not the JSON");
    broker.ask("POST /v1/events", &head[..2], "").expect(400, "ce-source");
    let log = broker.history("type=a.*&where=id == '1+é'");
    assert_eq!(
        (column(&log, "data"), column(&log, "data_base64")),
        (r#"{"n":1} hi null"#.into(), "null null /wA=".into())
    );
}

#[test]
fn events_are_put_in_order_and_absences_are_detected_in_silence() {
    let rule = "rule Silent by id { match A -> not B for 200ms }";
    let broker = Broker::start(&Scratch::new(), &["-e", rule, "--lateness=300ms"]);
    let mut stream = broker.stream("order=time", &[]);
    broker.publish("{\"type\":\"B\",\"id\":1,\"time\":9.1}\n{\"type\":\"A\",\"id\":1,\"time\":9}");
    assert_eq!(stream.column(2, "type"), "A B");
    broker.publish(r#"{"type":"A","id":2 }"#);
    let stamped = stream.next().unwrap();
    let silent = stream.next().unwrap();
    assert_eq!((&silent["event"]["type"], &silent["event"]["began"]), (&json!("Silent"), &stamped["event"]["time"]));
    broker.ask("POST /v1/events", &[], r#"{"time":"2200-01-01T00:00:00Z"}"#).expect(400, "--max-ahead");
}

#[test]
fn rules_can_read_the_brokers_own_events() {
    let rules = "rule Bad { match sys.Rejected{2} emit line } rule Joined { match sys.Subscribed emit subscription }";
    let broker = Broker::at_once(&Scratch::new(), &["-e", rules]);
    broker.ask("POST /v1/events", &[], events(1, "A") + "x\ny").expect(200, "");
    broker.ask("PUT /v1/subscriptions/mine", &[], "").expect(201, "");
    let log = broker.history("type=*,sys.*");
    assert_eq!(column(&log, "type"), "A sys.Rejected sys.Rejected Bad sys.Subscribed Joined");
    assert_eq!((&log[3]["event"]["line"], &log[5]["event"]["subscription"]), (&json!(3), &json!("mine")));
}

#[test]
fn tcp_takes_lines_however_they_are_cut() {
    let broker = Broker::at_once(&Scratch::new(), &["-e", PAIR, "--tcp=0"]);
    let address = broker.process.address("tcp");
    let send = |pieces: &[&[u8]]| {
        let mut stream = wire::connect(&address);
        for piece in pieces {
            stream.write_all(piece).unwrap();
        }
        stream.shutdown(Shutdown::Write).unwrap();
        _ = stream.read(&mut [0]);
    };
    let lines = events(1, "A:1 A:2") + "\u{1}bad\n" + events(3, "B:2").trim_end();
    send(&lines.as_bytes().chunks(7).collect::<Vec<_>>());
    send(&[format!("POST / HTTP/1.1\r\n\r\n{}", events(9, "B:1")).as_bytes()]);
    broker.process.said("an HTTP request");
    assert_eq!(column(&broker.history(""), "type"), "A A B Pair");
}

#[test]
fn syslog_comes_by_udp_and_in_both_framings() {
    let rules = r"event Failed where message matches 'failed for (?<user>\w+)' rule Many { match f: Failed{4} emit users: list(f.user) }";
    let broker = Broker::at_once(&Scratch::new(), &["-e", rules, "--syslog=0"]);
    let address = broker.process.address("syslog");
    let mut stream = broker.stream("", &[]);
    let message = |user: &str| format!("<34>1 2020-01-01T00:00:00Z box sshd 1 - - failed for {user}");
    UdpSocket::bind("127.0.0.1:0").unwrap().send_to(message("ann").as_bytes(), &address).unwrap();
    assert_eq!(stream.column(1, "host"), "box");
    writeln!(wire::connect(&address), "{}", message("bob")).unwrap();
    assert_eq!(stream.column(1, "user"), "bob");
    write!(wire::connect(&address), "{0} {1}{0} {2}", message("cat").len(), message("cat"), message("dan")).unwrap();
    assert_eq!(stream.column(3, "users"), r#"null null ["ann","bob","cat","dan"]"#);
}

#[test]
fn a_datagram_is_one_message_and_changes_no_other() {
    let broker = Broker::at_once(&Scratch::new(), &["--syslog=0"]);
    let address = broker.process.address("syslog");
    let mut stream = broker.stream("", &[]);
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    for datagram in crate::live::troublesome_datagrams() {
        socket.send_to(&datagram, &address).unwrap();
    }
    assert_eq!(stream.column(5, "host"), "first second third fourth last");
}

#[test]
fn a_stop_delivers_what_was_held_and_ends_the_streams() {
    let broker = Broker::start(&Scratch::new(), &["-e", PAIR, "--lateness=1h", "--log-format=json"]);
    broker.process.said("keeping nothing");
    let stream = broker.stream("", &[]);
    broker.publish(events(1, "A B"));
    eventually(|| broker.metric("events_held") == Some(2.0));
    let ended = broker.process.interrupt();
    assert_eq!(crate::support::field_of(&ended.expect(0, &[]).stderr, "message"), "stopping");
    assert_eq!(column(&stream.collect::<Vec<_>>(), "type"), "A B Pair");
}

#[test]
fn text_where_the_rules_expect_a_number_is_logged_once() {
    let broker = Broker::at_once(&Scratch::new(), &["-e", "rule Big { match Sale(amount > 1000) }"]);
    broker.publish(r#"{"type":"Note","time":1,"amount":"none"}"#);
    for time in [2, 3] {
        let sale = |amount: &str| json!({"type": "Sale", "time": time, "amount": amount});
        broker.publish(format!("{}\n{}\n", sale("1200"), sale("£1,200")));
    }
    assert_eq!(column(&broker.history("type=Big"), "type"), "Big Big");
    let ended = broker.process.interrupt();
    ended.expect(0, &["the rules use `amount` as a number, but `£1,200` is text", "line=2"]);
    assert_eq!(ended.stderr.matches("as a number").count(), 1);
}

#[test]
fn every_described_route_is_there() {
    let broker = Broker::at_once(&Scratch::new(), &[]);
    let described = broker.ask("GET /openapi.json", &[], "").json();
    for (path, item) in described["paths"].as_object().unwrap() {
        for method in item.as_object().unwrap().keys().filter(|key| *key != "parameters") {
            let answer =
                broker.ask(&format!("{} {}?follow=false", method.to_uppercase(), path.replace("{name}", "x")), &[], "");
            assert!(answer.status != 405 && !answer.body.contains("no route"), "{method} {path}");
        }
    }
}
