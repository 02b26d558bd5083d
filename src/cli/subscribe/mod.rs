//! `cantab sub`: prints events as JSON Lines, and carries on from the last one if the connection is lost.

mod command;
mod filter;
mod printer;
mod pull;
mod stream;
mod table;

use std::ffi::OsString;

use clap::Args;

use self::command::{Worker, check_program};
use self::filter::Filter;
use self::printer::Printer;
use self::pull::{Puller, QueueTerms};
use super::failure::{Exit, Failure};
use super::remote::{self, Remote, ServerFlags};

#[derive(Args)]
#[command(
    after_help = "Examples:\n  cantab sub 'shares.*' --where 'price > 100'\n  cantab sub Unpaid --name reminders --max-deliveries 5 -- ./remind"
)]
pub struct Arguments {
    /// The types to print, as globs with commas between [default: all but sys.*]
    #[arg(value_name = "TYPE-GLOB")]
    types: Option<String>,
    /// Print only what rules derive
    #[arg(long, conflicts_with = "pattern")]
    detections: bool,
    /// Print only events that satisfy this
    #[arg(long = "where", value_name = "EXPR")]
    condition: Option<String>,
    /// Print the matches of a pattern
    #[arg(long = "match", value_name = "PATTERN", conflicts_with = "types")]
    pattern: Option<String>,
    /// The pattern's key fields
    #[arg(long, value_name = "KEY", requires = "pattern")]
    by: Option<String>,
    /// Add the whole events behind each of the pattern's matches
    #[arg(long, requires = "pattern")]
    events: bool,
    /// Print a table's rows, and then its changes; if it falls behind, only the latest of each row
    #[arg(long, value_name = "NAME", conflicts_with_all = ["types", "detections", "condition", "pattern", "from", "name", "qos", "ordered"])]
    table: Option<String>,
    /// Start at this sequence number, at the oldest event, at a time of storing, or a span such as 15m ago [default: now]
    #[arg(long, value_name = "SEQ|start|TIME|SPAN")]
    from: Option<String>,
    /// Stop at the end of the log, or after the table's rows
    #[arg(long)]
    no_follow: bool,
    /// Stop after this many events
    #[arg(long, short = 'n', value_name = "N")]
    count: Option<u64>,
    /// best-effort skips ahead rather than fall behind
    #[arg(long, value_parser = ["reliable", "best-effort"])]
    qos: Option<String>,
    /// Print events as the rules get them: in time order, and without the late ones
    #[arg(long)]
    ordered: bool,
    /// Print {"seq":N,"event":{…}} for each event
    #[arg(long)]
    seq: bool,
    #[command(flatten)]
    queue: QueueFlags,
    #[command(flatten)]
    server: ServerFlags,
}

#[derive(Args)]
#[command(next_help_heading = "A work queue")]
struct QueueFlags {
    /// Let the server keep the cursor under this name, and share the events with others that use it
    #[arg(long)]
    name: Option<String>,
    /// Take only its events that satisfy this, and leave the rest for others
    #[arg(long, value_name = "EXPR", requires = "name")]
    take: Option<String>,
    /// Lend the events that have one value of this field one at a time, and in order
    #[arg(long, value_name = "PATH", requires = "name")]
    order_by: Option<String>,
    /// Set an event aside once it has been delivered so often [default: never]
    #[arg(long, value_name = "N", requires = "name")]
    max_deliveries: Option<u32>,
    /// When an event comes again if its worker has gone [default: 30s]
    #[arg(long, value_name = "SPAN", requires = "name")]
    ack_within: Option<String>,
    /// Run this for each event, with the event on its standard input, and acknowledge it if that succeeds
    #[arg(last = true, requires = "name", conflicts_with = "seq")]
    command: Vec<OsString>,
}

pub fn subscribe(arguments: Arguments) -> Result<Exit, Failure> {
    let filter = Filter {
        types: arguments.types,
        detections: arguments.detections.then_some(true),
        condition: arguments.condition,
        pattern: arguments.pattern,
        by: arguments.by,
        events: arguments.events.then_some(true),
        qos: arguments.qos,
        order: arguments.ordered.then_some("time"),
    };
    let (from, follow) = (arguments.from, !arguments.no_follow);
    let QueueFlags { name, take, order_by, max_deliveries, ack_within, command } = arguments.queue;
    check_program(&command)?;
    let mut printer = Printer::new(arguments.seq, arguments.count);
    printer.stops_when_caught_up = !follow;
    let remote = Remote::new(arguments.server)?;
    remote::block_on(async {
        match (name, arguments.table) {
            (_, Some(table)) => table::run(remote, &table, &mut printer).await,
            (None, None) => stream::run(remote, filter, from, follow, &mut printer).await,
            (Some(name), None) => {
                let mut puller = Puller { remote, name, follow, take };
                let terms = QueueTerms { ack_within, max_deliveries, order_by };
                let loan_time = puller.prepare(filter, terms, from, &mut printer).await?;
                let worker = (!command.is_empty()).then(|| Worker::new(command, loan_time)).transpose()?;
                puller.run(&mut printer, worker).await
            }
        }
    })?;
    Ok(if printer.has_missed { Exit::Incomplete } else { Exit::Done })
}
