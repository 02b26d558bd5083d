//! The other end of a webhook.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::Value;

use super::broker::eventually;

pub struct Receiver {
    listener: TcpListener,
    pub address: String,
}

pub struct Received {
    pub head: String,
    pub body: String,
}

impl Receiver {
    pub fn new() -> Receiver {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Receiver { address: listener.local_addr().unwrap().to_string(), listener }
    }

    /// Waits for the next request. `status` is such as `200 OK`, and may go on with headers.
    #[track_caller]
    pub fn answer(&self, status: &str) -> Received {
        let (received, mut connection) = self.leave_unanswered();
        write!(connection, "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n").unwrap();
        received
    }

    /// The sender waits until the connection is dropped.
    #[track_caller]
    pub fn leave_unanswered(&self) -> (Received, TcpStream) {
        let mut accepted = None;
        eventually(|| {
            accepted = self.listener.accept().ok();
            accepted.is_some()
        });
        let (connection, _) = accepted.unwrap();
        connection.set_nonblocking(false).unwrap();
        let mut reader = BufReader::new(connection);
        let mut received = Received { head: String::new(), body: String::new() };
        while !received.head.ends_with("\r\n\r\n") {
            assert_ne!(reader.read_line(&mut received.head).unwrap(), 0);
        }
        let length = received.header("content-length").parse().unwrap();
        (&mut reader).take(length).read_to_string(&mut received.body).unwrap();
        (received, reader.into_inner())
    }

    pub fn has_nothing(&self) -> bool {
        self.listener.accept().is_err()
    }
}

impl Received {
    /// `name` is in lower case.
    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        let value = self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        value.unwrap_or_else(|| panic!("no {name} in {}", self.head))
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}
