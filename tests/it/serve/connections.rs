//! No client keeps a connection that it makes no use of, and those past the limit are told so.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::broker::{Broker, events, eventually};
use super::wire::{self, Connection};
use crate::support::Scratch;

#[test]
fn idle_and_trickling_connections_are_closed_but_streams_are_not() {
    let broker = Broker::at_once(&Scratch::new(), &["--timeout=1s", "--tcp=0", "--tcp-timeout=1s"]);
    let tcp = broker.process.address("tcp");
    let mut stream = broker.stream("", &[]);
    let mut slow = Connection::new(&broker.address);
    slow.send("POST /v1/events", &["Content-Length: 100"], b"{");
    let starts = [(&broker.address, ""), (&broker.address, "GET /healthz HTT"), (&tcp, "{\"type\":")];
    let connections = starts.map(|(address, start)| {
        let mut connection = wire::connect(address);
        connection.write_all(start.as_bytes()).unwrap();
        connection
    });
    for mut connection in connections {
        connection.read_to_end(&mut Vec::new()).unwrap();
    }
    slow.answer().expect(408, "too slowly");
    broker.publish(events(1, "A"));
    assert_eq!(stream.column(1, "type"), "A");
}

#[test]
fn a_connection_past_the_limit_is_told_so() {
    let broker = Broker::at_once(&Scratch::new(), &["--max-connections=2"]);
    let streams = [broker.stream("", &[]), broker.stream("", &[])];
    broker.ask("GET /healthz", &[], "").expect(503, "--max-connections");
    drop(streams);
    eventually(|| broker.ask("GET /healthz", &[], "").status == 200);
}

/// If they were refused a few at a time, the last would wait for minutes.
#[test]
fn a_request_behind_many_surplus_connections_is_refused_at_once() {
    let broker = Broker::at_once(&Scratch::new(), &["--max-connections=1"]);
    let _stream = broker.stream("", &[]);
    let _silent: Vec<TcpStream> = (0..600).map(|_| wire::connect(&broker.address)).collect();
    broker.ask("GET /healthz", &[], "").expect(503, "--max-connections");
}

#[test]
fn a_client_that_never_reads_its_answers_loses_its_place_but_a_stalled_subscriber_does_not() {
    let broker = Broker::at_once(&Scratch::new(), &["--max-connections=3", "--timeout=1s"]);
    let mut stalled = broker.stream("", &[]);
    let event = format!("{{\"type\":\"A\",\"time\":1,\"text\":\"{}\"}}\n", "x".repeat(500_000));
    broker.publish(event.repeat(30));
    let requests = "GET /openapi.json HTTP/1.1\r\nHost: localhost\r\n\r\n".repeat(1_000);
    let mut deaf = Vec::new();
    // One that is refused, since the publisher's place is not yet free, is followed by another.
    while deaf.len() < 2 {
        let mut connection = Connection::new(&broker.address);
        if connection.ask("GET /healthz", &[], "").status == 200 {
            connection.socket().write_all(requests.as_bytes()).unwrap();
            deaf.push(connection);
        }
    }
    eventually(|| broker.ask("GET /healthz", &[], "").status == 200);
    assert_eq!(stalled.by_ref().take(30).count(), 30);
}

#[test]
fn a_connection_that_shows_no_token_is_closed_however_busy_it_is() {
    let scratch = Scratch::new();
    scratch.write("tokens", "ann ann-0123456789abcdef subscribe");
    let broker = Broker::at_once(&scratch, &["--tokens=tokens", "--timeout=2s"]);
    let mut stream = broker.stream("type=sys.Subscribed", &["Authorization: Bearer ann-0123456789abcdef"]);
    let mut anonymous = wire::connect(&broker.address);
    eventually(|| {
        let asked = anonymous.write_all(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n");
        asked.and_then(|()| anonymous.read(&mut [0; 4096])).unwrap_or(0) == 0
    });
    broker.ask("PUT /v1/subscriptions/late", &["Authorization: Bearer ann-0123456789abcdef"], "").expect(201, "");
    assert!(stream.any(|delivery| delivery["event"]["subscription"] == "late"));
}
