//! Tells a browser's request from a publisher's lines.
//!
//! Any web page can make a browser send a request to a local port, with lines of the page's choosing in its body.

use memchr::memchr;

use super::problem::Unreadable;

/// A first line that starts as a request does, and is longer than this, is taken for one.
const LONGEST_LINE: usize = 8 << 10;
const LONGEST_METHOD: usize = 32;

/// One for each connection to a port that takes plain lines.
#[derive(Default)]
pub struct BrowserCheck {
    /// The connection's first bytes, until they show what it is.
    start: Vec<u8>,
    has_passed: bool,
}

impl BrowserCheck {
    /// Takes the bytes of each read, before they are decoded. It decides within the first line, so before any record.
    pub fn check(&mut self, bytes: &[u8]) -> Result<(), Unreadable> {
        if self.has_passed {
            return Ok(());
        }
        self.start.extend(bytes.iter().take(LONGEST_LINE + 1));
        let line_end = memchr(b'\n', &self.start);
        let line = &self.start[..line_end.unwrap_or(self.start.len())];
        if line.starts_with(&[0x16, 0x03]) {
            return Err(refusal("it began a TLS handshake on a port that takes plain lines"));
        }
        let is_long = line.len() > LONGEST_LINE;
        if line_end.is_none() && !is_long {
            return Ok(());
        }
        let has_version = line.ends_with(b" HTTP/1.1\r") || line.ends_with(b" HTTP/1.0\r");
        if starts_as_request(line) && (has_version || is_long) {
            return Err(refusal("it sent an HTTP request to a port that takes plain lines"));
        }
        *self = BrowserCheck { start: Vec::new(), has_passed: true };
        Ok(())
    }
}

/// A method, a space and a path.
fn starts_as_request(line: &[u8]) -> bool {
    let method = line.iter().take(LONGEST_METHOD).take_while(|byte| byte.is_ascii_alphabetic()).count();
    method > 0 && line[method..].starts_with(b" /")
}

fn refusal(cause: &str) -> Unreadable {
    let help = "send the lines alone, as `nc` does, or send the request to the HTTP port of `cantab serve`";
    Unreadable { line: 1, cause: cause.into(), help: help.into() }
}
