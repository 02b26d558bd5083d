//! Notices the messages that a stream dropped before a durable input had read them.

use std::ops::Range;

use serde_json::Value;

use super::consumer::covers;
use super::jetstream::JetStream;

pub struct TrimWatch {
    stream: String,
    /// Then every sequence number is one that the input should get.
    reads_whole_stream: bool,
    /// Otherwise messages also leave because others have acknowledged them.
    drops_only_at_limits: bool,
    /// The first sequence number that has been neither read nor reported. It is 0 for a new consumer.
    next: u64,
    /// The stream had more for the input when it last delivered.
    had_backlog: bool,
    /// Numbers that were skipped, and that may only be those of other subjects.
    skipped: Range<u64>,
}

impl TrimWatch {
    /// `config` is the stream's. The input reads the subjects of `filters`.
    pub fn new(stream: &str, config: &Value, filters: &[String]) -> TrimWatch {
        let is_read = |subject: &Value| filters.iter().any(|filter| covers(filter, subject.as_str().unwrap_or(">")));
        TrimWatch {
            stream: stream.into(),
            reads_whole_stream: config["subjects"].as_array().is_some_and(|subjects| subjects.iter().all(is_read)),
            drops_only_at_limits: config["retention"] == "limits",
            next: 0,
            had_backlog: false,
            skipped: 0..0,
        }
    }

    /// The consumer has delivered before, and goes on from here.
    pub fn resume_at(&mut self, sequence: u64, has_backlog: bool) {
        self.had_backlog = has_backlog;
        self.next = self.next.max(sequence);
        // Otherwise the next delivery shows it. A report before that could start the clock ahead of the backlog.
        if !has_backlog {
            self.note_skipped(self.next..u64::MAX);
        }
    }

    /// For a stream that was made again, and numbers its messages from 1.
    pub fn start_again(&mut self) {
        (self.next, self.skipped) = (0, 0..0);
    }

    /// The stream had so many `pending` for the input after this one.
    pub fn note_delivered(&mut self, sequence: u64, pending: u64) {
        if self.next > 0 && (self.reads_whole_stream || self.had_backlog) {
            self.note_skipped(self.next..sequence);
        }
        self.next = self.next.max(sequence + 1);
        self.had_backlog = pending > 0;
    }

    fn note_skipped(&mut self, skipped: Range<u64>) {
        let is_wider = skipped.end.saturating_sub(skipped.start) > self.skipped.end - self.skipped.start;
        if is_wider && (self.reads_whole_stream || self.drops_only_at_limits) {
            self.skipped = skipped;
        }
    }

    /// Those of the skipped numbers that the stream no longer has. Cancelling it loses nothing.
    pub async fn take_lost(&mut self, jetstream: &JetStream) -> Option<Range<u64>> {
        if self.skipped.is_empty() {
            return None;
        }
        let first_kept = match self.reads_whole_stream && self.skipped.end < u64::MAX {
            true => self.skipped.end,
            false => jetstream.state(&self.stream, "").await.map_or(0, |state| state.first_seq),
        };
        let skipped = std::mem::take(&mut self.skipped);
        let lost = Some(skipped.start..skipped.end.min(first_kept)).filter(|lost| !lost.is_empty())?;
        self.next = self.next.max(lost.end);
        Some(lost)
    }
}
