//! `cantab run`.

mod detector;
mod output;
mod state;
mod style;
mod summary;

use std::io::{self, IsTerminal};
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::Args;

use detector::Results;
use output::Output;
use state::{Folder, Resumed};
use style::{Printer, Style};

#[cfg(connectors)]
use super::connect::Relay;
use super::failure::{Exit, Failure};
use super::feed::{Feed, Keeping, Sink};
use super::flags::InputFlags;
use super::problems::Problems;
use super::rules;
use super::terminal::{self, Level};
use crate::engine::{Engine, EngineOptions};
use crate::event::Nanos;
use crate::pipeline::{MatchStage, Partitions};
use crate::syntax::parse_duration;

#[derive(Args)]
#[command(override_usage = "cantab run [OPTIONS] RULES [INPUT]...\n       cantab run [OPTIONS] -e TEXT [INPUT]...")]
#[command(after_help = "Examples:
  cantab run ssh.cep auth.log.1.gz auth.log
  cantab run ssh.cep --follow /var/log/auth.log --state ssh-state
  cantab run -e 'rule Unpaid by order { match Placed -> not Paid for 15m }' orders.csv --until now")]
pub struct Arguments {
    /// A `.cep` file or a folder of them, and then the inputs: files, `-`, tcp://, udp://, nats:// or mqtt:// [default: -]
    #[arg(value_name = "RULES INPUT")]
    paths: Vec<PathBuf>,
    /// The rules as text, in place of RULES
    #[arg(short = 'e', value_name = "TEXT")]
    inline: Vec<String>,
    /// How detections are written [default: pretty on a terminal, else jsonl]
    #[arg(long, short, value_enum)]
    output: Option<Style>,
    /// Add the whole events behind each detection
    #[arg(long)]
    events: bool,
    /// Print only the rules whose names fit
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    only: Vec<String>,
    /// Also publish them to nats://HOST/SUBJECT or mqtt://HOST/TOPIC
    #[cfg(connectors)]
    #[arg(long, value_name = "URL")]
    to: Vec<String>,
    /// Pass the clock on to the next `cantab run`, each time that it has moved this far
    #[arg(long, value_name = "SPAN", value_parser = parse_duration)]
    heartbeat: Option<Nanos>,
    /// Keep every record that is unreadable or late in this file
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,
    /// Keep attempts and file positions in this folder, and carry on from them
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// How often the state is saved during a run
    #[arg(long, value_name = "SPAN", default_value = "5s", value_parser = parse_duration, requires = "state")]
    checkpoint: Nanos,
    /// The most attempts that one rule keeps; beyond it the oldest are dropped
    #[arg(long, value_name = "N", default_value = "5000000")]
    max_attempts: NonZero<usize>,
    /// Show no progress and no summary
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    input: InputFlags,
}

pub fn run(arguments: Arguments) -> Result<Exit, Failure> {
    let Arguments { input: flags, rejects, .. } = &arguments;
    let (sources, inputs) = rules::with_inputs(&arguments.inline, &arguments.paths)?;
    rejects.iter().try_for_each(|rejects| rules::check_is_not_read("--rejects", rejects, inputs, &sources))?;
    let program = rules::compile(sources, &rules::options(flags.records.settings(), arguments.events)?)?;
    let output = Output::new(Printer::new(&program, arguments.output, &arguments.only)?, arguments.heartbeat);
    #[cfg(connectors)]
    let output = output.with_relays(Relay::open_all(&arguments.to, &program)?);
    let keeps_records = rejects.is_some() || arguments.state.is_some();
    let plan = flags.records.plan(Arc::clone(&program), &flags.clock, keeps_records)?;
    let options = EngineOptions { max_attempts: arguments.max_attempts.get() };
    let folder = arguments.state.as_deref().map(Folder::open).transpose()?;
    let (engine, saved, are_rules_new) =
        match folder.as_ref().map_or(Ok(None), |folder| folder.load(&program, options))? {
            Some(Resumed { engine, changes, feed }) => (engine, Some(feed), state::tell_of_edits(&changes)),
            None => (Engine::new(Arc::clone(&program), options), None, true),
        };
    let earlier_runs = engine.tallies();
    let interval = Duration::from_nanos(arguments.checkpoint.unsigned_abs());
    let keeping = folder.as_ref().map(|folder| Keeping { saved, saved_at: folder.saved_at(), interval });
    let mut feed = Feed::open_keeping(inputs, plan, flags, keeping)?;
    feed.stop_on_interrupt();
    // Saved state is that of one engine.
    let partitions = output.render().filter(|_| folder.is_none() && !feed.is_live()).and_then(|render| {
        let hands = feed.hands();
        Partitions::new(&program, options, hands.count(), render, Box::new(hands))
    });
    let results = Results {
        folder,
        output,
        problems: Problems::new(feed.names().into(), rejects.as_deref(), feed.is_live())?,
        started: (!arguments.quiet && io::stderr().is_terminal()).then(Instant::now),
    };
    let mut detector = MatchStage::partitioned(engine, partitions, results);
    let fed = feed.run(&mut detector);
    terminal::end_progress();
    let fed = fed?;
    detector.output.output.finish().map_err(Failure::output)?;
    match feed.save() {
        Some(saved) => detector.checkpoint(saved)?,
        None if detector.output.folder.is_some() => {
            let cause = "the state cannot be saved at this point, so the next run carries on from the last checkpoint";
            terminal::say(Level::Warning, cause, "");
        }
        None => {}
    }

    let (tallies, problems) = (summary::since(&earlier_runs, detector.final_tallies()), &detector.output.problems);
    problems.conclude();
    feed.conclude(are_rules_new);
    let has_problems = problems.unparsed + problems.late > 0;
    if flags.strict && has_problems {
        terminal::say(Level::Error, "stopped at that record, because of --strict", "");
    }
    let has_dropped = summary::warn_of_dropped(&program, &tallies, arguments.max_attempts.get());
    if !arguments.quiet {
        terminal::print_aside(&summary::text(&program, &fed, problems, &tallies));
    }
    // The process is about to end, and freeing every attempt one by one would only delay that.
    std::mem::forget(detector);
    fed.failure.map_or(Ok(if has_problems || has_dropped { Exit::Incomplete } else { Exit::Done }), Err)
}
