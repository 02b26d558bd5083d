//! What log shippers, OpenTelemetry, Knative and `cantab pub` send.

use std::io::Write;
use std::net::UdpSocket;

use super::broker::{Broker, column};
use super::wire::connect;
use crate::support::Scratch;

const JSON: &str = "Content-Type: application/json";

fn otlp(records: &str) -> String {
    let resource = r#"{"attributes":[{"key":"service.name","value":{"stringValue":"shop"}}]}"#;
    format!(r#"{{"resourceLogs":[{{"resource":{resource},"scopeLogs":[{{"logRecords":[{records}]}}]}}]}}"#)
}

#[test]
fn otlp_has_its_own_route_and_answers() {
    let rules = "rule Twice by app: resource.service.name { match Paid{2} }";
    let broker = Broker::at_once(&Scratch::new(), &["-e", rules]);
    let post = |body: &str| broker.ask("POST /v1/logs", &[JSON], body);
    let paid = r#"{"timeUnixNano":"1711360800000000000","eventName":"Paid","body":{"stringValue":"ok"}}"#;
    assert_eq!(post(&otlp(paid)).expect(200, "").json().to_string(), "{}");
    assert_eq!(post("{}").expect(200, "").json().to_string(), "{}");
    let partly = post(&otlp(&format!(r#"{paid},{{"eventName":"Twice"}}"#))).expect(200, "name of a rule").json();
    assert_eq!(partly["partialSuccess"]["rejectedLogRecords"], "1");
    assert!(post(&otlp(paid)[..150]).expect(400, "").json()["message"].is_string());
    broker.ask("POST /v1/logs", &["Content-Type: application/x-protobuf"], "\n\0").expect(415, "encoding: json");
    broker.ask("POST /v1/events", &[JSON], otlp(paid)).expect(400, "format: otlp");
    let log = broker.history("");
    assert_eq!((column(&log, "body"), column(&log, "app")), ("ok ok null".into(), "null null shop".into()));
    assert_eq!(column(&log, "time"), ["2024-03-25T10:00:00Z"; 3].join(" "));
}

#[test]
fn an_envelope_is_opened_or_refused_with_the_block_that_would_open_it() {
    let metrics = r#"{"metrics":[{"name":"cpu","timestamp":1711360800},{"name":"mem","timestamp":1711360800}]}"#;
    let plain = Broker::at_once(&Scratch::new(), &[]);
    plain.ask("POST /v1/events", &[JSON], metrics).expect(400, "input { records: metrics, type: name }");
    plain.publish(r#"{"type":"Order","items":[{"time":1}]}"#);
    let broker = Broker::at_once(&Scratch::new(), &["-e", "input { records: metrics, type: name, sender: via }"]);
    broker.ask("POST /v1/events", &[JSON], metrics).expect(200, r#""accepted":2"#);
    broker.publish(r#"{"name":"alone","date":1711360801.5}"#);
    assert_eq!(column(&broker.history("type=mem,alone"), "via"), "127.0.0.1 127.0.0.1");
    assert_eq!(column(&broker.history("where=time == '2024-03-25T10:00:01.5Z'"), "name"), "alone");
}

#[test]
fn a_body_s_charset_and_compression_are_followed() {
    let broker = Broker::at_once(&Scratch::new(), &[]);
    let post = |headers: &[&str], body: &[u8]| broker.ask("POST /v1/events", headers, body);
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(b"n\nJos\xe9\n").unwrap();
    post(&["Content-Type: text/csv; Charset=\"ISO-8859-1\"", "Content-Encoding: X-GZIP"], &zipped.finish().unwrap())
        .expect(200, "");
    post(&["Content-Type: application/json; charset=iso-8859-1"], r#"{"n":"José"}"#.as_bytes()).expect(200, "");
    post(&["Content-Type: application/json; charset=iso-8859-1"], b"{\"n\":\"Jos\xe9\"}").expect(200, "");
    let wide: Vec<u8> = r#"{"n":"José"}"#.encode_utf16().flat_map(u16::to_be_bytes).collect();
    post(&["Content-Type: application/json; charset=utf-16be"], &wide).expect(200, "");
    post(&["Content-Type: text/csv; charset=martian"], b"n\n1\n").expect(415, "martian");
    assert_eq!(column(&broker.history(""), "n"), ["José"; 4].join(" "));
}

#[test]
fn a_cloudevent_that_is_sent_again_counts_once_even_after_a_restart() {
    let scratch = Scratch::new();
    let structured = |id: &str| format!(r#"{{"specversion":"1.0","type":"A","source":"/a \"b\"","id":"{id}"}}"#);
    let binary = ["ce-specversion: 1.0", "ce-type: \"A\"", r#"ce-source: "/a \"b\"""#, "ce-id: 1", "Prefer: reply"];
    let batch = format!("[{}]", ["1", "2", "2", "3"].map(structured).join(","));
    for _ in 0..2 {
        let broker = Broker::at_once(&scratch, &["--data=d"]);
        assert!(broker.ask("POST /v1/events", &binary, "").expect(202, "").body.is_empty());
        broker
            .ask("POST /v1/events", &["Content-Type: application/cloudevents+json"], structured("1"))
            .expect(200, r#""accepted":1"#);
        broker
            .ask("POST /v1/events", &["Content-Type: application/cloudevents-batch+json"], &batch)
            .expect(200, r#""accepted":4"#);
        assert_eq!(column(&broker.history("type=A"), "id"), "1 2 3");
    }
}

#[test]
fn a_connection_may_send_a_table_or_json_with_no_line_ends() {
    let broker = Broker::at_once(&Scratch::new(), &["-e", "input { format: csv }", "--tcp=0"]);
    let tcp = broker.process.address("tcp");
    let mut stream = broker.stream("type=A", &[]);
    let mut table = connect(&tcp);
    table.write_all(b"type,n\nA,1\n").unwrap();
    assert_eq!(stream.column(1, "n"), "1");
    broker.ask("PUT /v1/rules", &[], "input { format: csv } rule R { match A(n == 2) }").expect(200, "");
    let mut detections = broker.stream("type=R", &[]);
    table.write_all(b"A,2\n").unwrap();
    assert_eq!((stream.column(1, "n"), detections.column(1, "type")), ("2".into(), "R".into()));
    let mut objects = connect(&tcp);
    objects.write_all(br#"{"type":"A","n":3}{"type":"A","n":4}"#).unwrap();
    assert_eq!(stream.column(2, "n"), "3 4");
}

#[test]
fn pub_sends_a_large_file_in_parts_that_a_proxy_would_pass() {
    const COUNT: usize = 9_000;
    let padding = "x".repeat(200);
    let all = |record: &dyn Fn(usize) -> String| String::from_iter((0..COUNT).map(record));
    let utf16 = |text: String| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    let table = format!("Title\n\nwhen;n;note\n{}bad\n", all(&|n| format!("25/03/2024;{n};\"{padding}\n\"\"é\"\n")));
    let columns = |n| if n < COUNT / 2 { format!("{n} {padding}\n") } else { format!("{padding} {n}\n") };
    let switch = |n| if n == COUNT / 2 { "#Fields: note n\n" } else { "" };
    let files = [
        ("title.csv", table.clone().into_bytes(), 4 + 2 * COUNT),
        ("title-wide.csv", utf16(table), 4 + 2 * COUNT),
        ("bare.tsv", (all(&|n| format!("{n}\t{padding}\n")) + "1\t2\t3\n").into(), 1 + COUNT),
        (
            "array.json",
            format!("[\n{}7]", all(&|n| format!("{{\"n\":{n},\n\"note\":\"{padding}\"}},\n"))).into(),
            2 + 2 * COUNT,
        ),
        ("line.json", format!("[{}7]", all(&|n| format!("{{\"n\":{n},\"note\":\"{padding}\"}},"))).into(), 1),
        (
            "web.log",
            format!("#Fields: n note\n{}bad\n", all(&|n| switch(n).to_owned() + &columns(n))).into(),
            3 + COUNT,
        ),
        ("trace.txt", (all(&|n| format!("{n}\nat {padding}\n")) + "1x\n").into(), 1 + 2 * COUNT),
    ];
    let rules = format!(
        r#"input "title*" {{ time: when }}  input "bare.tsv" {{ columns: [n, note] }}
        input "trace.txt" {{ starts: '^\d', line: '^(?<n>\d+)\nat' }}
        rule Whole {{ match a: any{{{COUNT}}}  emit total: sum(a.n) }}"#
    );
    for (name, bytes, bad_line) in files {
        let scratch = Scratch::new();
        let broker = Broker::at_once(scratch.write(name, bytes), &["-e", &rules, "--max-body=1MiB"]);
        let ran = scratch.run(&["pub", name, "--server", &broker.address]);
        ran.expect(3, &[&format!("{name}:{bad_line}: "), "9000 events published, 1 rejected"]);
        assert_eq!(column(&broker.history("type=Whole"), "total"), (COUNT * (COUNT - 1) / 2).to_string(), "{name}");
    }
}

#[test]
fn new_rules_may_ask_for_the_senders_of_datagrams() {
    let broker = Broker::at_once(&Scratch::new(), &["--syslog=0"]);
    let port = broker.process.address("syslog");
    broker.ask("PUT /v1/rules", &[], "input { sender: peer }").expect(200, "");
    let mut stream = broker.stream("", &[]);
    for address in ["127.0.0.2", "127.0.0.3"] {
        UdpSocket::bind((address, 0)).unwrap().send_to(b"<13>a: hi", &port).unwrap();
    }
    assert_eq!(stream.column(2, "peer"), "127.0.0.2 127.0.0.3");
}

#[test]
fn a_trial_s_name_picks_its_block() {
    let broker = Broker::at_once(&Scratch::new(), &[]);
    let rules = r#"input "*.txt" { format: logfmt, time: at }  rule R { match any }"#;
    let trial = serde_json::json!({"rules": rules, "events": "at=5 n=1", "name": "app.txt"});
    broker.ask("POST /v1/trials", &[], trial.to_string()).expect(200, r#""time":"1970-01-01T00:00:05Z""#);
}

#[test]
fn pub_carries_what_earlier_parts_and_files_have_shown() {
    let padding = "x".repeat(500);
    let day = |n: usize| ["12/01", "13/01", "01/02"][(n / 400).min(2)];
    let price = |n: usize| if n == 400 { "0,5" } else { "1.234" };
    let table = String::from_iter((0..4000).map(|n| format!("{}/2024;{};{padding}\n", day(n), price(n))));
    let trace = String::from_iter((0..4000).map(|n| format!("{n} a\nTraceback\n  {padding}\nEnd\n")));
    let rules = r#"input "a.log" { format: syslog, year: 2023 }
        input "http://*" { starts: '^\d', line: '(?s)^\d+ a\n.*End$' }"#;
    let scratch = Scratch::new();
    scratch.write("a.log.1", "Dec 31 23:59:59 h a: old\n").write("a.log", "Jan  1 00:00:00 h a: new\n");
    let broker = Broker::at_once(
        scratch.write("t.csv", format!("time;price;note\n{table}")).write("trace", trace),
        &["-e", rules],
    );
    let publish = |line: &str| scratch.shell(&format!("{line} --server {}", broker.address));
    publish("cantab pub a.log a.log.1").expect(0, &["2 events published"]);
    assert_eq!(column(&broker.history(""), "time"), "2023-12-31T23:59:59Z 2024-01-01T00:00:00Z");
    publish("cantab pub t.csv").expect(0, &["4000 events published, 0 rejected"]);
    assert_eq!(broker.history("where=price == 1234").len(), 3999);
    publish("cat trace | cantab pub").expect(0, &["4000 events published, 0 rejected"]);
}
