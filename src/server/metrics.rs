//! The server's metrics.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::handle::Handle;
use super::lock;
use super::subscription::Stats;
use crate::broker::{Counts, Status};
use crate::engine::Tally;
use crate::telemetry::metrics::{Metric, MetricsPage};

struct SubscriptionRow {
    counts: Counts,
    stats: Arc<Stats>,
}

/// `status` is missing while nothing can be stored.
pub fn render(handle: &Handle, status: Option<&Status>) -> String {
    let mut page = MetricsPage::default();
    if let Some(status) = status {
        add_broker(&mut page, status);
        add_rules(&mut page, &status.rules);
    }
    let (seqs, bytes, rows): (_, _, Vec<SubscriptionRow>) = {
        let mut hub = lock(&handle.hub);
        let rows = lock(&handle.feeds)
            .iter()
            .map(|(id, stats)| SubscriptionRow { counts: hub.counts(*id), stats: Arc::clone(stats) })
            .collect();
        (hub.log.seqs(), hub.log.bytes(), rows)
    };
    page.gauge("log_first_seq", "The oldest event that is kept.").set(seqs.start);
    page.gauge("log_next_seq", "The number that the next event will get.").set(seqs.end);
    page.gauge("log_memory_bytes", "The size of the log in memory.").set(bytes);
    page.gauge("subscriptions_memory_bytes", "What counts against --max-subscription-memory.")
        .set(handle.config.broker.memory.used());
    if let Some(store) = &handle.store {
        page.gauge("log_stored_bytes", "The size of the log on disk.").set(lock(store).log_bytes());
        page.gauge("store_failing", "1 while nothing can be stored.").set(handle.outage.borrow().is_some());
    }
    add_subscriptions(&mut page, &rows);
    page.render("cantab")
}

fn add_broker(page: &mut MetricsPage, status: &Status) {
    page.counter("events_accepted", "Published events that were taken.").set(status.totals.accepted);
    page.counter("events_rejected", "Records that could not be read or were not allowed.").set(status.totals.rejected);
    page.counter("events_late", "Events that came behind the clock.").set(status.totals.late);
    page.gauge("events_held", "Events that wait for their turn.").set(status.held);
    page.gauge("patterns", "Detectors that run for subscribers' own patterns.").set(status.patterns);
    page.gauge("clock_held_back", "1 while a source of --wait-for holds the clock back.").set(status.hold_up.is_some());
    if let Some(clock) = status.clock {
        page.gauge("clock_seconds", "The clock, since 1970.").set(clock as f64 / 1e9);
    }
}

fn add_rules(page: &mut MetricsPage, rules: &[(String, Tally)]) {
    let by_rule = |metric: &mut Metric, value: fn(&Tally) -> u64| {
        for (name, tally) in rules {
            metric.set_labelled(&[("rule", name)], value(tally));
        }
    };
    by_rule(page.counter("rule_detections", "Detections."), |tally| tally.detections);
    by_rule(page.counter("rule_suppressed", "Detections that `suppress` dropped."), |tally| tally.suppressed);
    by_rule(page.counter("rule_keyless", "Events that fitted but lacked a key field."), |tally| tally.keyless);
    by_rule(page.counter("rule_dropped", "Attempts given up to stay within --max-attempts."), |tally| tally.dropped);
    by_rule(page.gauge("rule_attempts", "Attempts that are waiting."), |tally| tally.waiting);
}

fn add_subscriptions(page: &mut MetricsPage, rows: &[SubscriptionRow]) {
    page.gauge("subscriptions", "Streams and named subscriptions.").set(rows.len());
    let by_subscription = |metric: &mut Metric, value: fn(&SubscriptionRow) -> u64| {
        for row in rows {
            metric.set_labelled(&[("subscription", &row.stats.name)], value(row));
        }
    };
    let matched = page.counter("subscription_matched", "New events that fitted.");
    by_subscription(matched, |row| row.counts.matched);
    let delivered = page.counter("subscription_delivered", "Events handed to it.");
    by_subscription(delivered, |row| row.stats.delivered.load(Ordering::Relaxed));
    let gaps = page.counter("subscription_gaps", "Times that it was sent a sys.Gap.");
    by_subscription(gaps, |row| row.stats.gaps.load(Ordering::Relaxed));
    let backlog = page.gauge("subscription_backlog", "New events that fitted and are still to be handed to it.");
    by_subscription(backlog, |row| row.counts.backlog);
}
