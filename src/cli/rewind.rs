//! `cantab rewind`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use jiff::Timestamp;

use super::edits::describe_ended;
use super::failure::{Exit, Failure};
use super::run::state;
use super::terminal::counted;
use crate::clock::wall_clock;
use crate::event::Nanos;
use crate::event::time::format_time;
use crate::pipeline::Rewound;
use crate::storage::run_state::StateFolder;

#[derive(Args)]
#[command(after_help = "Examples:
  cantab rewind cantab-data/orders
  cantab rewind ssh-state --to 2024-03-25T10:00:00Z")]
pub struct Arguments {
    /// A folder of `serve` or of `run --state`, which nothing is using
    folder: PathBuf,
    /// The time to go back to, such as 2024-03-25T10:00:00Z
    #[arg(long, value_name = "TIME", default_value = "now", value_parser = parse_time)]
    to: Nanos,
}

fn parse_time(text: &str) -> Result<Nanos, &'static str> {
    if text == "now" {
        return Ok(wall_clock());
    }
    let time = text.parse::<Timestamp>().ok().and_then(|time| time.as_nanosecond().try_into().ok());
    time.ok_or("write a time with its zone, such as 2024-03-25T10:00:00Z, or now")
}

pub fn rewind(Arguments { folder, to }: Arguments) -> Result<Exit, Failure> {
    let rewound = if StateFolder::is_at(&folder) { rewind_run(&folder, to)? } else { rewind_broker(&folder, to)? };
    let text = match rewound {
        Some(rewound) => describe(&rewound, to),
        None => format!("the folder has nothing after {}, so it is unchanged\n", format_time(to)),
    };
    io::stdout().write_all(text.as_bytes()).map_err(Failure::output)?;
    Ok(Exit::Done)
}

fn rewind_run(path: &Path, to: Nanos) -> Result<Option<Rewound>, Failure> {
    let folder = state::open(path)?;
    let Some((mut checkpoint, mut snapshot)) = state::load(&folder)? else { return Ok(None) };
    let order = &mut checkpoint.order;
    let Some(rewound) = Rewound::apply(&mut order.state, &mut order.held, &mut snapshot, to) else { return Ok(None) };
    folder.save(&checkpoint, &snapshot).map_err(|error| Failure::io(format!("write in {}", path.display()), &error))?;
    Ok(Some(rewound))
}

#[cfg(feature = "server")]
fn rewind_broker(path: &Path, to: Nanos) -> Result<Option<Rewound>, Failure> {
    if !crate::storage::data_folder::Store::is_at(path) {
        return Err(no_folder(path));
    }
    crate::server::rewind(path, to)
        .map_err(|error| Failure::new(Exit::Failed, format!("cannot use the data folder {}: {error}", path.display())))
}

#[cfg(not(feature = "server"))]
fn rewind_broker(path: &Path, _: Nanos) -> Result<Option<Rewound>, Failure> {
    Err(no_folder(path))
}

fn no_folder(path: &Path) -> Failure {
    Failure::usage(format!("{} is not a folder that Cantab has stored anything in", path.display()))
        .help("name the folder that `serve` says it uses as it starts, or that of `run --state`")
}

fn describe(Rewound { from, ended, held, detections, late }: &Rewound, to: Nanos) -> String {
    let mut lines = vec![format!("the clock is set back from {} to {}", format_time(*from), format_time(to))];
    lines.extend(ended.iter().map(|(rule, count)| describe_ended(rule, *count) + ", as later than that"));
    if *held > 0 {
        lines.push(format!("{} set aside, as later than that", counted(*held, "held event")));
    }
    if *detections > 0 {
        lines
            .push(format!("the log keeps {} with a later time, which may be false", counted(*detections, "detection")));
    }
    if *late > 0 {
        lines.push(format!("{} came too late for the rules since; publish them again", counted(*late, "event")));
    }
    lines.join("\n") + "\n"
}
