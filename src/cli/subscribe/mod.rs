//! `cantab sub`: prints events as JSON Lines, and carries on from the last one if the connection is lost.

mod filter;
mod printer;
mod pull;
mod stream;
mod table;

use clap::Args;

use self::filter::Filter;
use self::printer::Printer;
use self::pull::Puller;
use super::failure::{Exit, Failure};
use super::remote::{self, Remote, ServerFlags};

#[derive(Args)]
#[command(after_help = "Example:\n  cantab sub 'shares.*' --where 'price > 100'")]
pub struct Arguments {
    /// The types to print, as globs with commas between [default: all but sys.*]
    #[arg(value_name = "TYPE-GLOB")]
    types: Option<String>,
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
    #[arg(long, value_name = "NAME", conflicts_with_all = ["types", "condition", "pattern", "from", "name", "qos", "ordered"])]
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
    /// Let the server keep the cursor under this name, and share the events with others that use it
    #[arg(long)]
    name: Option<String>,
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
    server: ServerFlags,
}

pub fn subscribe(arguments: Arguments) -> Result<Exit, Failure> {
    let Arguments {
        types,
        condition,
        pattern,
        by,
        events,
        table,
        from,
        no_follow,
        count,
        name,
        qos,
        ordered,
        seq,
        server,
    } = arguments;
    let filter =
        Filter { types, condition, pattern, by, events: events.then_some(true), qos, order: ordered.then_some("time") };
    let follow = !no_follow;
    let mut printer = Printer::new(seq, count);
    let remote = Remote::new(server)?;
    printer.stops_when_caught_up = no_follow;
    match (name, table) {
        (_, Some(table)) => remote::block_on(table::run(remote, &table, &mut printer))?,
        (Some(name), None) => remote::block_on(Puller { remote, name, follow }.run(filter, from, &mut printer))?,
        (None, None) => remote::block_on(stream::run(remote, filter, from, follow, &mut printer))?,
    }
    Ok(if printer.has_missed { Exit::Incomplete } else { Exit::Done })
}
