//! `cantab cluster status`.

use std::fmt::Write as _;
use std::io::{self, Write};

use clap::Args;
use serde_json::{Value, json};

use super::ClusterFlags;
use crate::cli::connect::terminal_reporter;
use crate::cli::edits;
use crate::cli::failure::{Exit, Failure};
use crate::cli::terminal::{counted, safe};
use crate::cluster::{Cluster, Overview, TaskStatus};
use crate::engine::Finishing;
use crate::event::Nanos;
use crate::event::time::{format_span, format_time};

#[derive(Args)]
#[command(after_help = "Example:\n  cantab cluster status --nats nats://localhost --json")]
pub struct Arguments {
    #[command(flatten)]
    cluster: ClusterFlags,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub async fn status(arguments: Arguments) -> Result<Exit, Failure> {
    let cluster = Cluster::find(&arguments.cluster.address()?, arguments.cluster.name, &terminal_reporter()).await?;
    let overview = cluster.overview().await?;
    let text = if arguments.json { format!("{}\n", as_json(&overview)) } else { as_table(&overview) };
    io::stdout().write_all(text.as_bytes()).map_err(Failure::output)?;
    Ok(Exit::Done)
}

/// The sums over all tasks.
#[derive(Default)]
struct Totals {
    read: u64,
    rejected: u64,
    late: u64,
    detections: u64,
    overflows: u64,
}

impl Totals {
    fn of(overview: &Overview) -> Totals {
        let mut totals = Totals::default();
        for TaskStatus { report, .. } in &overview.tasks {
            totals.read += report.read;
            totals.rejected += report.rejected;
            totals.late += report.late;
            totals.detections += report.detections;
            totals.overflows += report.overflows;
        }
        totals
    }
}

/// How long the ingress holds events, and the message whose delay set that.
fn hold(overview: &Overview) -> Option<(Nanos, Option<&str>)> {
    overview.tasks.iter().find_map(|task| Some((task.report.hold?, task.report.hold_sender.as_deref())))
}

fn as_json(overview: &Overview) -> Value {
    let task = |TaskStatus { id, owner, lag, report }: &TaskStatus| {
        json!({
            "task": id.to_string(), "owner": owner, "lag": lag, "held": report.held,
            "clock": report.clock.map(format_time), "trouble": report.error,
        })
    };
    let workers: Vec<_> =
        overview.workers.iter().map(|worker| json!({"id": worker.id, "version": worker.lease.version})).collect();
    let Totals { read, rejected, late, detections, overflows } = Totals::of(overview);
    json!({
        "workers": workers, "tasks": overview.tasks.iter().map(task).collect::<Vec<_>>(), "hold_up": overview.hold_up(),
        "hold": hold(overview).map(|(span, sender)| json!({"seconds": span as f64 / 1e9, "sender": sender})),
        "finishing": overview.finishing().iter().map(Finishing::to_json).collect::<Vec<_>>(),
        "read": read, "rejected": rejected, "late": late, "detections": detections, "overflows": overflows,
    })
}

fn as_table(overview: &Overview) -> String {
    let width = overview.workers.iter().map(|worker| worker.id.len()).fold("owner".len(), usize::max);
    let mut text = format!("{:13}  {:width$}  {:>8}  {:>8}  clock\n", "task", "owner", "lag", "held");
    for TaskStatus { id, owner, lag, report } in &overview.tasks {
        let owner = safe(owner.as_deref().unwrap_or("-"));
        let clock = report.clock.map_or("-".into(), format_time);
        _ = writeln!(text, "{id:13}  {owner:width$}  {lag:>8}  {:>8}  {clock}", report.held);
    }
    let Totals { read, rejected, late, detections, overflows } = Totals::of(overview);
    let workers = counted(overview.workers.len() as u64, "worker");
    let detections = counted(detections, "detection");
    _ = writeln!(text, "\n{workers}; {read} read, {rejected} rejected, {late} late; {detections}");
    if let Some((span, Some(sender))) = hold(overview) {
        _ = writeln!(text, "events are held for {}, since {} came delayed", format_span(span), safe(sender));
    }
    for version in overview.finishing() {
        _ = writeln!(text, "{}", edits::describe_finishing(&version));
    }
    if overflows > 0 {
        text += "a rule has dropped attempts, past --max-attempts\n";
    }
    if let Some(hold_up) = overview.hold_up() {
        _ = writeln!(text, "delay: {}", safe(&hold_up));
    }
    text
}
