//! `GET /metrics`.

use std::sync::atomic::Ordering;

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};

use super::status;
use crate::broker::Status;
use crate::engine::Tally;
use crate::event::time::in_seconds;
use crate::server::error::Result;
use crate::server::http::guard::Caller;
use crate::server::http::services::{Services, WithServices};
use crate::server::links::{Flow, LinkReport, LinkState};
use crate::server::outputs::OutputReport;
use crate::server::state::{InputFigures, Shared};
use crate::server::subscriptions::SubscriberFigures;
use crate::server::tasks::run_blocking;
use crate::telemetry::metrics::{CONTENT_TYPE, Metric, MetricsPage, Number};

/// Give metrics for Prometheus
#[utoipa::path(
    get,
    path = "/metrics",
    operation_id = "metrics",
    responses((status = 200, description = "In its text format.", body = String, content_type = "text/plain")),
)]
pub async fn get(State(services): WithServices, Caller(caller): Caller) -> Result<Response> {
    caller.check_full_admin("the metrics")?;
    let status = services.shared.jobs.call(|transaction| transaction.status()).await.ok();
    let page = run_blocking(move || render(&services, status.as_ref())).await?;
    Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], page).into_response())
}

/// `status` is missing while nothing can be stored.
fn render(services: &Services, status: Option<&Status>) -> String {
    let mut page = MetricsPage::default();
    if let Some(status) = status {
        add_broker(&mut page, status);
        add_rules(&mut page, &status.rules);
    }
    add_log(&mut page, &services.shared);
    add_inputs(&mut page, &services.shared.inputs.figures());
    add_outputs(&mut page, &services.outputs.reports());
    add_links(&mut page, &services.links.reports());
    page.gauge("warnings", "Types and fields that are named and never come. The status lists them.")
        .set(status::warnings(services).len());
    add_subscriptions(&mut page, &services.subscriptions.figures());
    page.render("cantab")
}

fn add_log(page: &mut MetricsPage, shared: &Shared) {
    let seqs = shared.log.seqs();
    page.gauge("log_first_seq", "The oldest event that is kept.").set(seqs.start);
    page.gauge("log_next_seq", "The number that the next event will get.").set(seqs.end);
    page.gauge("log_memory_bytes", "The size of the log in memory.").set(shared.log.dispatcher().log.bytes());
    page.gauge("subscriptions_memory_bytes", "What counts against --max-subscription-memory.")
        .set(shared.config.broker.memory.used());
    if let Some(store) = shared.log.store() {
        page.gauge("log_stored_bytes", "The size of the log on disk.").set(store.log_bytes());
        page.gauge("store_failing", "1 while nothing can be stored.").set(shared.health.has_outage());
    }
}

fn add_broker(page: &mut MetricsPage, status: &Status) {
    page.counter("events_accepted", "Published events that were taken.").set(status.totals.accepted);
    page.counter("events_rejected", "Records that could not be read or were not allowed.").set(status.totals.rejected);
    page.counter("events_late", "Events that came behind the clock.").set(status.totals.late);
    page.gauge("events_held", "Events that wait for their turn.").set(status.held);
    page.gauge("patterns", "Detectors that run for subscribers' own patterns.").set(status.patterns);
    page.gauge("clock_held_back", "1 while a source of --wait-for, a link or an outage holds the clock back.")
        .set(status.hold_up.is_some());
    let (hold, sender) = &status.hold;
    page.gauge("hold_seconds", "How long events wait before the rules get them.").set(in_seconds(*hold));
    if let Some(sender) = sender {
        page.gauge("hold_sender", "1 for the publisher whose delay set the hold.")
            .set_labelled(&[("sender", sender)], true);
    }
    if let Some(clock) = status.clock {
        page.gauge("clock_seconds", "The clock, since 1970.").set(in_seconds(clock));
    }
    let holding = page.gauge("source_holds_clock_back", "1 while this source of --wait-for holds the clock back.");
    for source in &status.sources {
        holding.set_labelled(&[("source", &source.name)], source.holds_clock_back);
    }
    let times = page.gauge("source_seconds", "The latest time that this source has sent, since 1970.");
    for (name, time) in status.sources.iter().filter_map(|source| Some((&source.name, source.time?))) {
        times.set_labelled(&[("source", name)], in_seconds(time));
    }
}

fn add_inputs(page: &mut MetricsPage, inputs: &[InputFigures]) {
    let by_input = |metric: &mut Metric, value: fn(&InputFigures) -> Option<Number>| {
        for (name, value) in inputs.iter().filter_map(|input| Some((&input.name, value(input)?))) {
            metric.set_labelled(&[("input", name)], value);
        }
    };
    by_input(page.gauge("input_up", "1 while it is up."), |input| Some(input.failure.is_none().into()));
    by_input(page.counter("input_events", "Events that it has given."), |input| Some(input.events.into()));
    let lag = page.gauge("input_lag_seconds", "How old its newest event was when it came.");
    by_input(lag, |input| Some(in_seconds(input.lag?).into()));
    let last_arrival = page.gauge("input_last_arrival_seconds", "When its last events came, since 1970.");
    by_input(last_arrival, |input| Some(in_seconds(input.last_arrival?).into()));
    let dropped = page.counter("input_dropped_datagrams", "Datagrams that the system dropped.");
    by_input(dropped, |input| Some(input.dropped?.into()));
    let unread = page.gauge("input_unread_bytes", "What its files have that is still to be read.");
    by_input(unread, |input| Some(input.unread_bytes?.into()));
}

fn add_outputs(page: &mut MetricsPage, outputs: &[OutputReport]) {
    let by_output = |metric: &mut Metric, value: fn(&OutputReport) -> Number| {
        for output in outputs {
            metric.set_labelled(&[("output", &output.name), ("subscription", &output.subscription)], value(output));
        }
    };
    by_output(page.gauge("output_up", "1 while it can deliver."), |output| output.figures.failure.is_none().into());
    by_output(page.counter("output_delivered", "Events that it has delivered."), |output| {
        output.figures.delivered.into()
    });
    by_output(page.counter("output_undelivered", "Events that it set aside."), |output| {
        output.figures.set_aside.into()
    });
    by_output(page.counter("output_throttled", "Events past its `at_most`."), |output| output.figures.left_out.into());
    by_output(page.gauge("output_backlog", "Events that wait for it."), |output| output.backlog.into());
    let lag = page.gauge("output_lag_seconds", "How long ago the event that it is sending was stored.");
    by_output(lag, |output| in_seconds(output.lag).into());
}

fn add_links(page: &mut MetricsPage, links: &[LinkReport]) {
    let up = page.gauge("link_up", "1 while it is connected.");
    for link in links {
        up.set_labelled(&[("link", &link.name)], link.state == LinkState::Up);
    }
    let clocks = page.gauge("link_clock_seconds", "The clock of a broker that this one waits for, since 1970.");
    for (name, clock) in links.iter().filter_map(|link| Some((&link.name, link.clock?))) {
        clocks.set_labelled(&[("link", name)], in_seconds(clock));
    }
    let by_flow = |metric: &mut Metric, value: fn(&Flow) -> Number| {
        for link in links {
            for (direction, flow) in [("taken", &link.taken), ("sent", &link.sent)] {
                if let Some(flow) = flow {
                    metric.set_labelled(&[("link", &link.name), ("direction", direction)], value(flow));
                }
            }
        }
    };
    by_flow(page.counter("link_events", "Events that have crossed it."), |flow| flow.events.into());
    by_flow(page.counter("link_bytes", "What those took, compressed."), |flow| flow.bytes.into());
    by_flow(page.counter("link_spared_events", "Events that nobody wanted."), |flow| flow.spared_events.into());
    by_flow(page.counter("link_spared_bytes", "The length of their JSON."), |flow| flow.spared_bytes.into());
    by_flow(page.gauge("link_backlog", "Events that the sender has yet to test."), |flow| flow.backlog.into());
    by_flow(page.gauge("link_lag_seconds", "How far it is behind the sender's log."), |flow| {
        in_seconds(flow.lag).into()
    });
    by_flow(page.gauge("link_filter_bytes", "The length of its filter. The status shows that."), |flow| {
        let texts = flow.filters.iter().flat_map(|filter| filter.types.iter().chain(&filter.condition));
        texts.map(String::len).sum::<usize>().into()
    });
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
    by_rule(page.counter("rule_bad_limits", "Limits that could not be worked out."), |tally| tally.bad_limits);
    by_rule(page.gauge("rule_attempts", "Attempts that are waiting."), |tally| tally.waiting);
}

fn add_subscriptions(page: &mut MetricsPage, rows: &[SubscriberFigures]) {
    page.gauge("subscriptions", "Streams and named subscriptions.").set(rows.len());
    let by_subscription = |metric: &mut Metric, value: fn(&SubscriberFigures) -> u64| {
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
