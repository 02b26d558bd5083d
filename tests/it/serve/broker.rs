//! A running `cantab serve`.

use std::io::BufRead;
use std::net::TcpListener;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::wire::{self, Answer, Connection};
use crate::support::{Running, Scratch};

/// Events go on at once, and only they move the clock.
pub const AT_ONCE: [&str; 2] = ["--lateness=0s", "--clock=event"];

pub struct Broker {
    pub process: Running,
    pub address: String,
}

pub struct Stream(Box<dyn BufRead + Send>);

impl Broker {
    /// It is in memory unless it is given `--data`.
    pub fn start(scratch: &Scratch, arguments: &[&str]) -> Broker {
        if arguments.iter().any(|argument| argument.starts_with("--data")) {
            return Broker::with_defaults(scratch, arguments);
        }
        Broker::with_defaults(scratch, &[&["--in-memory"], arguments].concat())
    }

    /// Only the port is chosen for it.
    pub fn with_defaults(scratch: &Scratch, arguments: &[&str]) -> Broker {
        let has_port = arguments.iter().any(|argument| argument.starts_with("--http"));
        let command: &[&str] = if has_port { &["serve"] } else { &["serve", "--http=0"] };
        let process = scratch.spawn(&[command, arguments].concat());
        Broker { address: process.address("http"), process }
    }

    pub fn at_once(scratch: &Scratch, arguments: &[&str]) -> Broker {
        Broker::start(scratch, &[&AT_ONCE[..], arguments].concat())
    }

    pub fn ask(&self, line: &str, headers: &[&str], body: impl AsRef<[u8]>) -> Answer {
        Connection::new(&self.address).ask(line, headers, body)
    }

    /// All of it must be accepted.
    #[track_caller]
    pub fn publish(&self, body: impl AsRef<[u8]>) {
        self.ask("POST /v1/events", &[], body).expect(200, r#""rejected":[]"#);
    }

    #[track_caller]
    pub fn stream(&self, query: &str, headers: &[&str]) -> Stream {
        Stream(Box::new(Connection::new(&self.address).stream(query, headers)))
    }

    /// `more` is added to the query.
    #[track_caller]
    pub fn follow(&self, table: &str, more: &str) -> Stream {
        let target = format!("/v1/tables/{table}?follow=true{more}");
        Stream(Box::new(Connection::new(&self.address).stream_from(&target, &[])))
    }

    /// Each event that is kept and fits, with its number.
    #[track_caller]
    pub fn history(&self, query: &str) -> Vec<Value> {
        self.stream(&format!("from=start&follow=false&{query}"), &[]).collect()
    }

    #[track_caller]
    pub fn pull(&self, name: &str, query: &str) -> Vec<Value> {
        let answer = self.ask(&format!("POST /v1/subscriptions/{name}/pull?{query}"), &[], "").expect(200, "");
        answer.json()["events"].as_array().unwrap().clone()
    }

    pub fn metric(&self, name: &str) -> Option<f64> {
        wire::metric(&self.ask("GET /metrics", &[], "").body, &format!("cantab_{name}"))
    }
}

impl Stream {
    pub fn line(&mut self) -> Option<String> {
        (&mut self.0).lines().next().map(Result::unwrap)
    }

    /// One field of each of the next events.
    pub fn column(&mut self, count: usize, field: &str) -> String {
        column(&self.take(count).collect::<Vec<_>>(), field)
    }
}

impl Iterator for Stream {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        self.line().map(|line| serde_json::from_str(&line).unwrap())
    }
}

/// One field of each event, with text unquoted, joined by spaces.
pub fn column(deliveries: &[Value], field: &str) -> String {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    deliveries.iter().map(|delivery| text(&delivery["event"][field])).collect::<Vec<_>>().join(" ")
}

/// Lines for events such as `A:1`, which has the type `A`, the `id` 1, and the time `first` plus its place.
pub fn events(first: u64, list: &str) -> String {
    let line = |(time, word): (u64, &str)| {
        let (kind, id) = word.split_once(':').unwrap_or((word, "0"));
        format!("{{\"type\":\"{kind}\",\"time\":{time},\"id\":{id}}}\n")
    };
    (first..).zip(list.split(' ')).map(line).collect()
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "it never came true");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A free port below those that the system hands out, so that a server can come back to it.
pub fn lasting_address() -> String {
    let addresses = std::iter::repeat_with(|| format!("127.0.0.1:{}", fastrand::u16(10_000..30_000)));
    addresses.take(100).find(|address| TcpListener::bind(address).is_ok()).unwrap()
}
