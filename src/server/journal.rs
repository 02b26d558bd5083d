//! The server's own log, on standard error. A reader that stalls costs lines, and never holds up an event.

use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use serde_json::Value;

use super::{lock, wall_clock};
use crate::event::Nanos;
use crate::event::time::{SECOND, format_time};

/// Lines that clients can cause are limited to this many a second.
const COMPLAINTS_A_SECOND: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    /// key=value pairs
    Text,
    /// One JSON object a line
    Json,
}

enum Message {
    Line(String),
    Flush(SyncSender<()>),
}

pub struct Journal {
    format: LogFormat,
    messages: SyncSender<Message>,
    omitted: AtomicU64,
    /// The current second, and how many complaints it has had.
    complaints: Mutex<(Nanos, u32)>,
}

impl Journal {
    pub fn start(format: LogFormat) -> Journal {
        let (messages, receiver) = sync_channel(1024);
        std::thread::spawn(move || {
            for message in receiver {
                match message {
                    Message::Line(line) => _ = std::io::stderr().write_all(line.as_bytes()),
                    Message::Flush(done) => _ = done.send(()),
                }
            }
        });
        Journal { format, messages, omitted: AtomicU64::new(0), complaints: Mutex::default() }
    }

    /// Text that is safe to show, as it is.
    pub fn plain(&self, text: String) {
        if self.messages.try_send(Message::Line(text)).is_err() {
            self.omitted.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// `fields` is an object, here and below.
    pub fn info(&self, message: &str, fields: Value) {
        self.write("info", message, fields);
    }

    pub fn error(&self, message: &str, fields: Value) {
        self.write("error", message, fields);
    }

    /// For what clients can cause, and so may come in floods.
    pub fn warn(&self, message: &str, fields: Value) {
        let (second, mut complaints) = (wall_clock() / SECOND, lock(&self.complaints));
        *complaints = (second, if complaints.0 == second { complaints.1.saturating_add(1) } else { 1 });
        if complaints.1 <= COMPLAINTS_A_SECOND {
            self.write("warn", message, fields);
        } else {
            self.omitted.fetch_add(1, Ordering::Relaxed);
        }
    }

    fn write(&self, level: &str, message: &str, fields: Value) {
        let time = format_time(wall_clock() / 1_000_000 * 1_000_000);
        let head = [("time", time.into()), ("level", level.into()), ("message", Value::from(message))];
        let omitted = Some(self.omitted.swap(0, Ordering::Relaxed)).filter(|count| *count > 0);
        let fields = fields.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value.clone()));
        let all = head.into_iter().chain(fields).chain(omitted.map(|count| ("lines_omitted", count.into())));
        let is_bare =
            |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_graphic() && !b"\"=\\".contains(&b));
        let pairs = all.filter(|(_, value)| !value.is_null()).map(|(key, value)| match (self.format, value) {
            (LogFormat::Json, value) => format!(r#""{key}":{value}"#),
            (LogFormat::Text, Value::String(text)) if is_bare(&text) => format!("{key}={text}"),
            (LogFormat::Text, value) => format!("{key}={value}"),
        });
        let pairs: Vec<String> = pairs.collect();
        let line = if self.format == LogFormat::Json { format!("{{{}}}", pairs.join(",")) } else { pairs.join(" ") };
        self.plain(format!("{}\n", crate::event::json::safe(&line)));
    }

    /// Waits a moment for what has been written to come out.
    pub fn flush(&self) {
        let (done, flushed) = sync_channel(1);
        if self.messages.try_send(Message::Flush(done)).is_ok() {
            _ = flushed.recv_timeout(Duration::from_secs(1));
        }
    }
}
