//! A plain HTTP/1.1 client, which shares no code with the server.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;

pub struct Connection {
    address: String,
    reader: BufReader<TcpStream>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

/// The body of a chunked response. It fails if the connection ends before the last chunk.
pub struct Chunks<R> {
    reader: R,
    left: usize,
}

pub fn connect(address: &str) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}

impl Connection {
    pub fn new(address: &str) -> Connection {
        Connection { address: address.into(), reader: BufReader::new(connect(address)) }
    }

    pub fn socket(&mut self) -> &mut TcpStream {
        self.reader.get_mut()
    }

    /// Whether an answer has begun to come. It does not wait.
    pub fn has_answer(&mut self) -> bool {
        self.socket().set_nonblocking(true).unwrap();
        let has_bytes = self.reader.fill_buf().is_ok();
        self.socket().set_nonblocking(false).unwrap();
        has_bytes
    }

    /// `line` is a method and a target, in which characters that a URL may not have are escaped here.
    pub fn send(&mut self, line: &str, headers: &[&str], body: &[u8]) {
        let (method, target) = line.split_once(' ').unwrap();
        let escape = |byte: u8| match byte {
            b' ' | b'"' | b'<' | b'>' | b'+' | b'{' | b'}' | b'#' | b'`' | b'\n' | 128.. => format!("%{byte:02X}"),
            _ => char::from(byte).to_string(),
        };
        let mut head = format!("{method} {} HTTP/1.1\r\n", target.bytes().map(escape).collect::<String>());
        for (name, value) in [("Host", self.address.clone()), ("Content-Length", body.len().to_string())] {
            if !headers.iter().any(|header| header.starts_with(name)) {
                head += &format!("{name}: {value}\r\n");
            }
        }
        head.extend(headers.iter().flat_map(|header| [header, "\r\n"]).chain(["\r\n"]));
        let stream = self.reader.get_mut();
        stream.write_all(head.as_bytes()).and_then(|()| stream.write_all(body)).unwrap();
    }

    fn head(&mut self) -> (u16, String) {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(self.reader.read_line(&mut head).unwrap(), 0, "the connection ended in {head:?}");
        }
        (head[9..12].parse().unwrap(), head.to_lowercase())
    }

    pub fn answer(&mut self) -> Answer {
        let (status, head) = self.head();
        let mut body = String::new();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length:")?.trim().parse().ok());
        if head.contains("chunked") {
            Chunks { reader: &mut self.reader, left: 0 }.read_to_string(&mut body).unwrap();
        } else {
            (&mut self.reader).take(length.unwrap_or(0)).read_to_string(&mut body).unwrap();
        }
        Answer { status, head, body }
    }

    pub fn ask(&mut self, line: &str, headers: &[&str], body: impl AsRef<[u8]>) -> Answer {
        self.send(line, headers, body.as_ref());
        self.answer()
    }

    /// It returns once the subscription is in place.
    #[track_caller]
    pub fn stream(self, query: &str, headers: &[&str]) -> BufReader<Chunks<BufReader<TcpStream>>> {
        self.stream_from(&format!("/v1/events?{query}"), headers)
    }

    #[track_caller]
    pub fn stream_from(mut self, target: &str, headers: &[&str]) -> BufReader<Chunks<BufReader<TcpStream>>> {
        self.send(&format!("GET {target}"), headers, b"");
        assert_eq!(self.head().0, 200);
        BufReader::new(Chunks { reader: self.reader, left: 0 })
    }
}

impl<R: BufRead> Read for Chunks<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut line = String::new();
        while self.left == 0 {
            line.clear();
            if self.reader.read_line(&mut line)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            } else if line == "0\r\n" {
                return self.reader.read_line(&mut line).map(|_| 0);
            }
            self.left = usize::from_str_radix(line.trim(), 16).unwrap_or(0);
        }
        let most = buffer.len().min(self.left);
        let length = self.reader.read(&mut buffer[..most])?;
        self.left -= length;
        Ok(length)
    }
}

impl Answer {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("{self:?}"))
    }

    /// Checks the status, and that the body has `part`.
    #[track_caller]
    pub fn expect(self, status: u16, part: &str) -> Answer {
        assert!(self.status == status && self.body.contains(part), "no {status} with `{part}` in {self:?}");
        self
    }
}

/// One sample of a page of metrics, such as `cantab_rule_attempts{rule="Paid"}`.
pub fn metric(page: &str, name: &str) -> Option<f64> {
    page.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}
