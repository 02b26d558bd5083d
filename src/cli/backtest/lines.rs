//! Reads an answer a line at a time.

use reqwest::Response;

use crate::cli::failure::{Exit, Failure};
use crate::cli::remote::not_a_broker;
use crate::http_client::ClientError;

pub struct Lines {
    response: Response,
    buffer: Vec<u8>,
    /// Where the next line starts in the buffer.
    start: usize,
}

impl Lines {
    pub fn new(response: Response) -> Lines {
        Lines { response, buffer: Vec::new(), start: 0 }
    }

    /// Without its line end. `None` at the end of the answer.
    pub async fn next(&mut self) -> Result<Option<&str>, Failure> {
        let mut searched = self.start;
        let end = loop {
            if let Some(feed) = memchr::memchr(b'\n', &self.buffer[searched..]) {
                break searched + feed;
            }
            self.buffer.drain(..std::mem::take(&mut self.start));
            searched = self.buffer.len();
            match self.response.chunk().await {
                Ok(Some(chunk)) => self.buffer.extend_from_slice(&chunk),
                Ok(None) => return Ok(None),
                Err(error) => {
                    return Err(Failure::new(Exit::Failed, format!("the log broke off: {}", ClientError::from(error))));
                }
            }
        };
        let line = &self.buffer[std::mem::replace(&mut self.start, end + 1)..end];
        str::from_utf8(line).map(Some).map_err(|_| not_a_broker())
    }
}
