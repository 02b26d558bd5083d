//! `cantab cluster status`.

use std::fmt::Write as _;
use std::io::{self, Write};

use clap::Args;
use serde_json::{Value, json};

use super::Place;
use crate::cli::connect::voice;
use crate::cli::failure::{Exit, Failure};
use crate::cli::terminal::{counted, safe};
use crate::cluster::{Cluster, Overview, Report, TaskStatus};
use crate::event::time::format_time;

#[derive(Args)]
#[command(after_help = "Example:\n  cantab cluster status --nats nats://localhost --json")]
pub struct Arguments {
    #[command(flatten)]
    place: Place,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub async fn status(arguments: Arguments) -> Result<Exit, Failure> {
    let cluster = Cluster::find(&arguments.place.address()?, arguments.place.name, &voice()).await?;
    let overview = cluster.overview().await?;
    let text = if arguments.json { format!("{}\n", as_json(&overview)) } else { as_table(&overview) };
    io::stdout().write_all(text.as_bytes()).map_err(Failure::output)?;
    Ok(Exit::Done)
}

fn totals(overview: &Overview) -> [u64; 5] {
    let counts: [fn(&Report) -> u64; 5] = [
        |report| report.read,
        |report| report.rejected,
        |report| report.late,
        |report| report.detections,
        |report| report.overflows,
    ];
    counts.map(|count| overview.tasks.iter().map(|task| count(&task.report)).sum())
}

fn as_json(overview: &Overview) -> Value {
    let task = |TaskStatus { id, owner, lag, report }: &TaskStatus| {
        let (task, clock) = (id.to_string(), report.clock.map(format_time));
        json!({"task": task, "owner": owner, "lag": lag, "held": report.held, "clock": clock, "trouble": report.trouble})
    };
    let workers: Vec<_> = overview.workers.iter().map(|(id, version)| json!({"id": id, "version": version})).collect();
    let [read, rejected, late, detections, overflows] = totals(overview);
    json!({
        "workers": workers, "tasks": overview.tasks.iter().map(task).collect::<Vec<_>>(), "hold_up": overview.hold_up(),
        "read": read, "rejected": rejected, "late": late, "detections": detections, "overflows": overflows,
    })
}

fn as_table(overview: &Overview) -> String {
    let width = overview.workers.iter().map(|(id, _)| id.len()).fold("owner".len(), usize::max);
    let mut text = format!("{:13}  {:width$}  {:>8}  {:>8}  clock\n", "task", "owner", "lag", "held");
    for TaskStatus { id, owner, lag, report } in &overview.tasks {
        let (owner, clock) = (safe(owner.as_deref().unwrap_or("-")), report.clock.map_or("-".into(), format_time));
        _ = writeln!(text, "{id:13}  {owner:width$}  {lag:>8}  {:>8}  {clock}", report.held);
    }
    let [read, rejected, late, detections, overflows] = totals(overview);
    let (workers, detections) = (counted(overview.workers.len() as u64, "worker"), counted(detections, "detection"));
    _ = writeln!(text, "\n{workers}; {read} read, {rejected} rejected, {late} late; {detections}");
    if overflows > 0 {
        text += "a rule has dropped attempts, past --max-attempts\n";
    }
    if let Some(hold_up) = overview.hold_up() {
        _ = writeln!(text, "delay: {}", safe(&hold_up));
    }
    text
}
