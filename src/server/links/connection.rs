//! Messages as the bodies of one HTTP request and its answer, which both go on for as long as the link is up.
//!
//! A frame is the version in one byte, the length of the rest in 32 bits, and an LZ4 block behind its own length, in
//! which is postcard.

use std::convert::Infallible;
use std::pin::Pin;
use std::time::Duration;

use axum::body::Bytes;
use futures_util::{Stream, StreamExt, stream};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::error::LinkError;
use super::message::Message;
use crate::event::time::format_span;

pub const VERSION: u8 = 1;
pub const VERSION_HEADER: &str = "cantab-link-version";
pub const MEDIA_TYPE: &str = "application/vnd.cantab.link";
/// Compressed or not.
pub const MAX_MESSAGE: usize = 64 << 20;
const HEAD_LENGTH: usize = 5;
const QUEUED_FRAMES: usize = 4;
/// How long the other broker is given to read the last messages.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Inbox {
    /// Its errors are their causes.
    chunks: Pin<Box<dyn Stream<Item = Result<Bytes, String>> + Send>>,
    buffer: Vec<u8>,
    /// How much of the buffer has been given as messages.
    read: usize,
    timeout: Duration,
}

pub struct Outbox(mpsc::Sender<Bytes>);

impl Inbox {
    pub fn new(chunks: impl Stream<Item = Result<Bytes, String>> + Send + 'static, timeout: Duration) -> Inbox {
        Inbox { chunks: Box::pin(chunks.fuse()), buffer: Vec::new(), read: 0, timeout }
    }

    /// With the length of its frame.
    pub async fn next(&mut self) -> Result<(Message, usize), LinkError> {
        loop {
            if let Some((message, length)) = decode(&self.buffer[self.read..])? {
                self.read += length;
                return Ok((message, length));
            }
            self.buffer.drain(..std::mem::take(&mut self.read));
            match timeout(self.timeout, self.chunks.next()).await {
                Ok(Some(Ok(chunk))) => self.buffer.extend_from_slice(&chunk),
                Ok(Some(Err(cause))) => return Err(LinkError::down(format!("the connection broke: {cause}"))),
                Ok(None) => return Err(LinkError::down("the other broker closed the connection")),
                Err(_) => {
                    let silence = format_span(self.timeout.as_nanos() as i64);
                    return Err(LinkError::down(format!("nothing has come for {silence}")));
                }
            }
        }
    }

    /// Tells the other broker of a refusal, and lets what has been queued reach it.
    pub async fn close(mut self, outbox: Outbox, own_name: &str, error: &LinkError) {
        let last = match error {
            LinkError::Refusing(cause) => Some(Message::Refusal { by: own_name.into(), cause: cause.clone() }),
            LinkError::AlreadyPeers => Some(Message::AlreadyPeers(own_name.into())),
            LinkError::Down(_) | LinkError::Refused(_) => None,
        };
        let closing = async move {
            if let Some(last) = last {
                outbox.send(&last).await;
            }
            drop(outbox);
            while let Some(Ok(_)) = self.chunks.next().await {}
        };
        _ = timeout(CLOSE_TIMEOUT, closing).await;
    }
}

impl Outbox {
    /// Also gives the body that it feeds.
    pub fn new() -> (Outbox, impl Stream<Item = Result<Bytes, Infallible>> + Send + Sync + 'static) {
        let (sender, mut frames) = mpsc::channel(QUEUED_FRAMES);
        (Outbox(sender), stream::poll_fn(move |context| frames.poll_recv(context)).map(Ok))
    }

    /// Gives the length of its frame. If the connection has ended, the [`Inbox`] says so once it has given all that came.
    pub async fn send(&self, message: &Message) -> usize {
        let frame = encode(message);
        let length = frame.len();
        _ = self.0.send(frame.into()).await;
        length
    }
}

fn encode(message: &Message) -> Vec<u8> {
    let block =
        lz4_flex::block::compress_prepend_size(&postcard::to_stdvec(message).expect("a vector takes any bytes"));
    [&[VERSION][..], &(block.len() as u32).to_le_bytes(), &block].concat()
}

/// The first message and the length of its frame, if that has all come.
fn decode(bytes: &[u8]) -> Result<Option<(Message, usize)>, LinkError> {
    let Some((&[version, length @ ..], rest)) = bytes.split_first_chunk::<HEAD_LENGTH>() else { return Ok(None) };
    if version != VERSION {
        return Err(LinkError::Refusing(other_version(version)));
    }
    let malformed = || LinkError::malformed("a message");
    let length =
        Some(u32::from_le_bytes(length) as usize).filter(|length| *length <= MAX_MESSAGE).ok_or_else(malformed)?;
    let Some(block) = rest.get(..length) else { return Ok(None) };
    let (plain_length, block) = lz4_flex::block::uncompressed_size(block).map_err(|_| malformed())?;
    let plain = (plain_length <= MAX_MESSAGE).then(|| lz4_flex::block::decompress(block, plain_length).ok()).flatten();
    let message = plain.and_then(|plain| postcard::from_bytes(&plain).ok()).ok_or_else(malformed)?;
    Ok(Some((message, HEAD_LENGTH + length)))
}

pub fn other_version(theirs: u8) -> String {
    format!("one broker's link messages have version {theirs}, and the other knows only {VERSION}; upgrade the older")
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    /// One of each message as version 1 sends it, and what each says.
    fn fixture() -> (Vec<u8>, Vec<Message>) {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/link-messages-1");
        let lines = std::fs::read_to_string(folder.join("messages.jsonl")).unwrap();
        let messages: Vec<Message> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        (std::fs::read(folder.join("frames")).unwrap(), messages)
    }

    #[tokio::test]
    async fn frames_of_version_1_are_read_however_they_are_cut() {
        let (frames, messages) = fixture();
        for chunk_length in [1, 7, frames.len()] {
            let chunks: Vec<_> = frames.chunks(chunk_length).map(|chunk| Ok(Bytes::copy_from_slice(chunk))).collect();
            let mut inbox = Inbox::new(stream::iter(chunks), Duration::from_secs(60));
            for message in &messages {
                assert_eq!(inbox.next().await.unwrap().0, *message);
            }
            assert_eq!(inbox.next().await, Err(LinkError::down("the other broker closed the connection")));
        }
    }

    #[test]
    fn a_damaged_frame_is_read_or_refused() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut read, mut refused) = (0, 0);
        for message in fixture().1.iter().cycle().take(20_000) {
            let mut frame = encode(message);
            let position = random.usize(..frame.len());
            frame[position] = random.u8(..);
            let is_read = match decode(&frame) {
                Ok(Some((Message::Events(events), _))) => events.unpack().is_ok(),
                Ok(Some((Message::Brokers(brokers), _))) => brokers.checked().is_ok(),
                Ok(Some(_)) => true,
                Ok(None) => continue,
                Err(_) => false,
            };
            if is_read { read += 1 } else { refused += 1 }
        }
        assert!(read > 1_000 && refused > 1_000, "{read} read, {refused} refused");
    }
}
