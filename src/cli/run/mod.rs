//! `cantab run`.

mod output;
mod printer;
#[cfg(connectors)]
mod relay;
mod results;
pub(super) mod state;
mod summary;
mod tables;

use std::io::{self, IsTerminal};
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use output::DetectionWriter;
use printer::Printer;
#[cfg(connectors)]
use relay::RelayHandle;
use results::Results;
use tables::TableUpdates;

use super::failure::{Exit, Failure};
use super::flags::InputFlags;
use super::problems::Problems;
use super::tables::{TableFlags, place_of_rules};
use super::terminal::{self, Level};
use super::{inputs, rules};
use crate::codec::DecodeOptions;
use crate::codec::output::{self as formats, OutputFormat};
use crate::engine::{Engine, EngineOptions};
use crate::event::Nanos;
use crate::pipeline::{MatchStage, Threads};
use crate::runner::RunOutput;
use crate::syntax::parse_duration;

#[derive(Args)]
#[command(override_usage = "cantab run [OPTIONS] RULES [INPUT]...\n       cantab run [OPTIONS] -e TEXT [INPUT]...")]
#[command(after_help = "Examples:
  cantab run ssh.cep auth.log.1.gz auth.log
  cantab run ssh.cep --follow /var/log/auth.log --state ssh-state
  cantab run -e 'rule Unpaid by order { match Placed -> not Paid for 15m }' orders.csv --until now")]
pub struct Arguments {
    /// A `.cep` file or a folder of them, and then the inputs: files, folders, globs, `-`, tcp://, udp://, nats:// or mqtt:// [default: -]
    #[arg(value_name = "RULES INPUT")]
    paths: Vec<PathBuf>,
    /// The rules as text, in place of RULES
    #[arg(short = 'e', value_name = "TEXT")]
    inline: Vec<String>,
    /// How detections are written [default: pretty on a terminal, else jsonl]
    #[arg(long, short, value_parser = output_format_parser())]
    output: Option<&'static OutputFormat>,
    /// Add the whole events behind each detection
    #[arg(long)]
    events: bool,
    /// In those, say which input and line each came from, as `sys.input` and `sys.line`
    #[arg(long, requires = "events")]
    origin: bool,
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
    /// End the waiting attempts of edited rules, which otherwise finish under the rules that began them
    #[arg(long, requires = "state")]
    drop_waiting: bool,
    /// The most attempts that one rule keeps; beyond it the oldest are dropped
    #[arg(long, value_name = "N", default_value = "5000000")]
    max_attempts: NonZero<usize>,
    /// Write each table's final rows to NAME.jsonl in this folder
    #[arg(long = "tables", value_name = "DIR", help_heading = "Tables")]
    tables_folder: Option<PathBuf>,
    #[command(flatten)]
    tables: TableFlags,
    /// Show no progress and no summary
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    input: InputFlags,
}

fn output_format_parser() -> impl TypedValueParser<Value = &'static OutputFormat> {
    let names = formats::FORMATS.iter().map(|format| PossibleValue::new(format.name).help(format.description));
    let find = |name: String| formats::FORMATS.into_iter().find(|format| format.name == name).expect("it is listed");
    PossibleValuesParser::new(names).map(find)
}

pub fn run(arguments: Arguments) -> Result<Exit, Failure> {
    let Arguments { input: flags, rejects, .. } = &arguments;
    let (sources, paths) = rules::with_inputs(&arguments.inline, &arguments.paths)?;
    let paths = &inputs::expand_all(paths)?;
    if let Some(rejects) = rejects {
        rules::check_is_not_read("--rejects", rejects, paths, &sources)?;
    }
    let mut program = rules::compile(sources, &rules::options(flags.records.settings(), arguments.events)?)?;
    let specs = inputs::parse_all(paths)?;
    let folder = arguments.state.as_deref().map(state::open).transpose()?;
    let (checkpoint, snapshot) = folder.as_ref().map(state::load).transpose()?.flatten().unzip();
    if let (Some(folder), Some(snapshot), false) = (&folder, &snapshot, arguments.drop_waiting) {
        program = state::with_versions(folder, program, snapshot)?;
    }
    let printer = Printer::new(&program, arguments.output, &arguments.only)?;
    let detections = DetectionWriter::new(printer, arguments.heartbeat);
    #[cfg(connectors)]
    let detections = detections.with_relays(RelayHandle::open_all(&arguments.to, &program)?);
    let keep_records = rejects.is_some() || arguments.state.is_some();
    let wanted = DecodeOptions { keep_records, shows_origin: arguments.origin, ..DecodeOptions::default() };
    let plan = inputs::plan(&specs, Arc::clone(&program), flags, &wanted)?;
    let options = EngineOptions { max_attempts: arguments.max_attempts.get(), max_rows: arguments.tables.max_rows() };
    let table_files = arguments.tables.files(place_of_rules(&arguments.inline, &arguments.paths), plan.options.clone());
    let loaded = super::tables::load(&table_files, &program)?;
    if let Some(rejects) = rejects {
        let read: Vec<_> = program.table_files().map(|(_, file)| table_files.path_of(file)).collect();
        rules::check_is_not_read("--rejects", rejects, &read, &program.sources)?;
    }
    if let Some(folder) = &arguments.tables_folder {
        tables::prepare(folder, &program, &table_files, paths)?;
    }

    let (engine, are_rules_new) = match folder.as_ref().zip(snapshot) {
        Some((folder, snapshot)) => state::restore(folder, &program, options, &snapshot)?,
        None => (Engine::new(Arc::clone(&program), options), true),
    };
    let earlier_tallies = engine.tallies();
    let interval = Duration::from_nanos(arguments.checkpoint.unsigned_abs());
    let saved = folder.as_ref().map(|folder| state::saved_run(folder, checkpoint, interval)).transpose()?;
    let mut runner = inputs::open(specs, plan, flags, saved)?;
    let names = runner.input_names();

    let threads = Threads { workers: Box::new(runner.partition_workers()), render: detections.render() };
    let shows_progress = !arguments.quiet && io::stderr().is_terminal();
    let results = Results {
        folder,
        tables: TableUpdates::new(table_files, &program, loaded, !runner.reads_only_files()),
        detections,
        problems: Problems::new(names.clone(), rejects.as_deref(), runner.is_live())?,
        started: shows_progress.then(Instant::now),
    };
    let mut stage = MatchStage::new(engine, results);
    stage.give_threads(threads);
    // A table that was saved keeps its rows until the journal has been replayed.
    let unsaved = stage.output.tables.waiting.extract_if(.., |loaded| !stage.engine.table(loaded.table).is_loaded());
    for loaded in unsaved.collect::<Vec<_>>() {
        stage.set_rows(&loaded);
    }
    let finished = runner.run(&mut stage);
    terminal::end_progress();
    let finished = finished?;
    stage.output.detections.finish().map_err(Failure::output)?;
    if let Some(checkpoint) = runner.checkpoint() {
        stage.checkpoint(&checkpoint)?;
        runner.trim_journal();
    } else if stage.output.folder.is_some() {
        let cause = "the state cannot be saved at this point, so the next run carries on from the last checkpoint";
        terminal::say(Level::Warning, cause, "");
    }

    if let Some(folder) = &arguments.tables_folder {
        tables::write_all(folder, &stage)?;
    }

    let tallies = summary::since(&earlier_tallies, stage.final_tallies());
    let rule_warnings = stage.warnings().take();
    let problems = &stage.output.problems;
    problems.conclude();
    if are_rules_new {
        summary::warn_of_mismatches(&finished, &names);
    }
    summary::warn_of_rules(rule_warnings);
    summary::warn_of_held(&finished);
    let has_problems = problems.unparsed + problems.late > 0;
    if flags.strict && has_problems {
        terminal::say(Level::Error, "stopped at that record, because of --strict", "");
    }
    let has_dropped = summary::warn_of_dropped(&program, &tallies, options);
    if !arguments.quiet {
        terminal::print_aside(&summary::text(&program, &finished, problems, &tallies));
    }
    // The process is about to end, and freeing every attempt one by one would only delay that.
    std::mem::forget(stage);
    match finished.error {
        Some(error) => Err(inputs::failure_after_start(error)),
        None if has_problems || has_dropped || tallies.iter().any(|tally| tally.bad_limits > 0) => Ok(Exit::Incomplete),
        None => Ok(Exit::Done),
    }
}
