//! The logger behind `tracing::info!`, `warn!` and `error!`.
//!
//! Logging never blocks. Lines go through a bounded queue to a thread that writes them to standard error, and a line
//! that finds the queue full is dropped. The next line that is written says how many were dropped.
//!
//! `tracing` has no lists or objects. To log those, give a field named `json` a JSON object, whose members then become
//! fields of the line: `info!(json = %json!({"added": names}), "the rules have changed")`.

mod line;
mod rate_limit;

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use self::line::Line;
pub use self::line::Style;
use self::rate_limit::RateLimit;
use crate::clock::wall_clock;

const QUEUED_LINES: usize = 1024;
const WARNINGS_A_SECOND: u32 = 10;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

static QUEUE: OnceLock<Arc<Queue>> = OnceLock::new();

/// Starts the process's logger. A command calls this once, before it logs.
pub fn start(style: Style) {
    let (queue, messages) = Queue::new(QUEUED_LINES);
    std::thread::spawn(move || write_to_standard_error(messages));
    QUEUE.get_or_init(|| Arc::clone(&queue));
    tracing::subscriber::set_global_default(subscriber(style, queue)).expect("the logger is started once");
}

/// Writes text as it is, in order with the log's lines. It must be safe to show, and end with a newline.
pub fn write_plain(text: String) {
    if let Some(queue) = QUEUE.get() {
        queue.push(text);
    }
}

/// Waits up to a second for the queued lines to be written. A command calls this before it ends.
pub fn flush() {
    let Some(queue) = QUEUE.get() else { return };
    let (done, flushed) = sync_channel(1);
    if queue.messages.try_send(Message::Flush(done)).is_ok() {
        _ = flushed.recv_timeout(FLUSH_TIMEOUT);
    }
}

fn subscriber(style: Style, queue: Arc<Queue>) -> impl Subscriber {
    let warning_limit = match style {
        // A server's clients can cause warnings, as fast as they can send.
        Style::Text | Style::Json => Some(RateLimit::new(WARNINGS_A_SECOND)),
        Style::Terminal { .. } => None,
    };
    // Libraries use `tracing` too, and their events are not for the operator.
    let own_events = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO);
    tracing_subscriber::registry().with(own_events).with(Logger { style, warning_limit, queue })
}

struct Logger {
    style: Style,
    warning_limit: Option<RateLimit>,
    queue: Arc<Queue>,
}

impl<S: Subscriber> Layer<S> for Logger {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let now = wall_clock();
        if *event.metadata().level() == Level::WARN
            && let Some(limit) = &self.warning_limit
            && !limit.allows(now)
        {
            self.queue.omitted.fetch_add(1, Ordering::Relaxed);
            return;
        }
        let omitted = self.queue.omitted.swap(0, Ordering::Relaxed);
        if !self.queue.push(Line::new(event, now, omitted).format(self.style)) {
            // This line did not report them after all.
            self.queue.omitted.fetch_add(omitted, Ordering::Relaxed);
        }
    }
}

enum Message {
    Text(String),
    /// Is answered once all before it has been written.
    Flush(SyncSender<()>),
}

struct Queue {
    messages: SyncSender<Message>,
    /// How many lines have been dropped and not yet reported.
    omitted: AtomicU64,
}

impl Queue {
    fn new(capacity: usize) -> (Arc<Queue>, Receiver<Message>) {
        let (messages, receiver) = sync_channel(capacity);
        (Arc::new(Queue { messages, omitted: AtomicU64::new(0) }), receiver)
    }

    /// Says whether there was room.
    fn push(&self, text: String) -> bool {
        let is_queued = self.messages.try_send(Message::Text(text)).is_ok();
        if !is_queued {
            self.omitted.fetch_add(1, Ordering::Relaxed);
        }
        is_queued
    }
}

fn write_to_standard_error(messages: Receiver<Message>) {
    for message in messages {
        match message {
            Message::Text(text) => _ = std::io::stderr().write_all(text.as_bytes()),
            Message::Flush(done) => _ = done.send(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tracing::{error, info, warn};

    use super::*;

    fn take_lines(messages: &Receiver<Message>) -> Vec<String> {
        let mut lines = Vec::new();
        while let Ok(Message::Text(text)) = messages.try_recv() {
            lines.push(text);
        }
        lines
    }

    fn logged(style: Style) -> String {
        let (queue, messages) = Queue::new(8);
        tracing::subscriber::with_default(subscriber(style, queue), || {
            let lists = json!({"added": ["A"], "none": null});
            warn!(line = 7_u64, help = "try \"this\"", cause = %"x", absent = None::<&str>, json = %lists, "no\u{9b}");
            info!(target: "hyper", "a library's event");
        });
        take_lines(&messages).concat()
    }

    #[test]
    fn each_style_has_its_own_line() {
        let text = logged(Style::Text);
        let (time, rest) = text.split_once(' ').unwrap();
        assert!(time.starts_with("time=2"), "{time}");
        assert_eq!(rest.trim_end(), r#"level=warn message="no\u009b" added=["A"] cause=x help="try \"this\"" line=7"#);

        let json = logged(Style::Json);
        let (time, rest) = json.split_once(',').unwrap();
        assert!(time.starts_with(r#"{"time":"2"#), "{time}");
        let expected =
            r#""level":"warn","message":"no\u009b","added":["A"],"cause":"x","help":"try \"this\"","line":7}"#;
        assert_eq!(rest.trim_end(), expected);

        assert_eq!(logged(Style::Terminal { has_colour: false }), "warning: no\\u009b\n  help: try \"this\"\n");
    }

    #[test]
    fn a_full_queue_drops_lines_and_the_next_line_counts_them() {
        let (queue, messages) = Queue::new(2);
        tracing::subscriber::with_default(subscriber(Style::Text, queue), || {
            for _ in 0..5 {
                error!("flood");
            }
            assert_eq!(take_lines(&messages).len(), 2);
            info!("after");
        });
        assert!(take_lines(&messages).concat().ends_with(" message=after lines_omitted=3\n"));
    }
}
