//! Prometheus's text format.

use std::fmt::{Display, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::handle::Handle;
use super::lock;
use super::subscription::Stats;
use crate::broker::{Counts, Status};
use crate::engine::Tally;

#[derive(Default)]
struct Page(String);

impl Page {
    /// A name that ends in `_total` is a counter's.
    fn head(&mut self, name: &str, help: &str) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        _ = writeln!(self.0, "# HELP cantab_{name} {help}\n# TYPE cantab_{name} {kind}");
    }

    fn one(&mut self, name: &str, help: &str, value: impl Display) {
        self.head(name, help);
        _ = writeln!(self.0, "cantab_{name} {value}");
    }

    /// `label` is also the start of the metric's name.
    fn each<T>(&mut self, label: &str, rows: &[(String, T)], name: &str, help: &str, value: impl Fn(&T) -> u64) {
        self.head(&format!("{label}_{name}"), help);
        for (own, row) in rows {
            let own = own.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            _ = writeln!(self.0, "cantab_{label}_{name}{{{label}=\"{own}\"}} {}", value(row));
        }
    }

    fn broker(&mut self, Status { totals, rules, patterns, held, clock, hold_up }: &Status) {
        self.one("events_accepted_total", "Published events that were taken.", totals.accepted);
        self.one("events_rejected_total", "Records that could not be read or were not allowed.", totals.rejected);
        self.one("events_late_total", "Events that came behind the clock.", totals.late);
        self.one("events_held", "Events that wait for their turn.", held);
        self.one("patterns", "Detectors that run for subscribers' own patterns.", patterns);
        self.one(
            "clock_held_back",
            "1 while a source of --wait-for holds the clock back.",
            u8::from(hold_up.is_some()),
        );
        if let Some(clock) = clock {
            self.one("clock_seconds", "The clock, since 1970.", *clock as f64 / 1e9);
        }
        let mut each = |name, help, value: fn(&Tally) -> u64| self.each("rule", rules, name, help, value);
        each("detections_total", "Detections.", |tally| tally.detections);
        each("suppressed_total", "Detections that `suppress` dropped.", |tally| tally.suppressed);
        each("keyless_total", "Events that fitted but lacked a key field.", |tally| tally.keyless);
        each("dropped_total", "Attempts given up to stay within --max-attempts.", |tally| tally.dropped);
        each("attempts", "Attempts that are waiting.", |tally| tally.waiting);
    }

    fn subscriptions(&mut self, rows: &[(String, Row)]) {
        self.one("subscriptions", "Streams and named subscriptions.", rows.len());
        let mut each = |name, help, value: fn(&Row) -> u64| self.each("subscription", rows, name, help, value);
        each("matched_total", "New events that fitted.", |(counts, _)| counts.matched);
        each("delivered_total", "Events handed to it.", |(_, stats)| stats.delivered.load(Ordering::Relaxed));
        each("gaps_total", "Times that it was sent a sys.Gap.", |(_, stats)| stats.gaps.load(Ordering::Relaxed));
        each("backlog", "New events that fitted and are still to be handed to it.", |(counts, _)| counts.backlog);
    }
}

type Row = (Counts, Arc<Stats>);

/// `status` is missing while nothing can be stored.
pub fn render(handle: &Handle, status: Option<&Status>) -> String {
    let mut page = Page::default();
    status.into_iter().for_each(|status| page.broker(status));
    let (seqs, bytes, rows): (_, _, Vec<Row>) = {
        let mut hub = lock(&handle.hub);
        let rows = lock(&handle.feeds).iter().map(|(id, stats)| (hub.counts(*id), Arc::clone(stats))).collect();
        (hub.log.seqs(), hub.log.bytes(), rows)
    };
    page.one("log_first_seq", "The oldest event that is kept.", seqs.start);
    page.one("log_next_seq", "The number that the next event will get.", seqs.end);
    page.one("log_memory_bytes", "The size of the log in memory.", bytes);
    page.one(
        "subscriptions_memory_bytes",
        "What counts against --max-subscription-memory.",
        handle.config.broker.memory.used(),
    );
    if let Some(store) = &handle.store {
        page.one("log_stored_bytes", "The size of the log on disk.", lock(store).log_bytes());
        page.one("store_failing", "1 while nothing can be stored.", u8::from(handle.outage.borrow().is_some()));
    }
    page.subscriptions(&rows.into_iter().map(|row| (row.1.name.clone(), row)).collect::<Vec<_>>());
    page.0
}
