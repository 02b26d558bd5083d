//! `cantab run`.

mod output;
#[cfg(feature = "server")]
mod outputs;
mod printer;
#[cfg(feature = "server")]
mod relay;
mod reload;
mod results;
#[cfg(feature = "server")]
mod selection;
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
#[cfg(feature = "server")]
use outputs::Outputs;
use printer::Printer;
use reload::Reloader;
use results::Results;
pub use summary::warn_of_dropped;
use tables::TableUpdates;

use super::check::Checked;
use super::config::{ConfigFile, ConfigFlag};
use super::failure::{Exit, Failure};
use super::flags::InputFlags;
use super::problems::Problems;
use super::tables::{TableFlags, place_of_rules};
use super::terminal::{self, Level};
use super::{inputs, rules};
use crate::codec::DecodeOptions;
use crate::codec::output::{self as formats, OutputFormat};
use crate::compile::CompileOptions;
use crate::connectors::check_input;
use crate::engine::{Engine, EngineOptions};
use crate::event::Nanos;
use crate::pipeline::{MatchStage, Threads};
use crate::runner::{InputSpec, RunOutput};
use crate::syntax::parse_duration;

#[derive(Args)]
#[command(override_usage = "cantab run [OPTIONS] RULES [INPUT]...\n       cantab run [OPTIONS] -e TEXT [INPUT]...")]
#[command(after_help = "Examples:
  cantab run ssh.cep auth.log.1.gz auth.log
  cantab run ssh.cep --follow /var/log/auth.log --state ssh-state
  cantab run -e 'rule Unpaid by order { match Placed -> not Paid for 15m }' orders.csv --until now")]
pub struct Arguments {
    /// A `.cep` file or a folder of them, and then the inputs: files, folders, globs, `-`, tcp://, udp://, nats://, mqtt:// or kafka:// [default: -]
    #[arg(value_name = "RULES INPUT")]
    paths: Vec<PathBuf>,
    /// The rules as text, in place of RULES
    #[arg(short = 'e', value_name = "TEXT")]
    inline: Vec<String>,
    #[command(flatten)]
    config: ConfigFlag,
    /// Carry out the actions even though the input is not live
    #[cfg(feature = "server")]
    #[arg(long)]
    act: bool,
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
    /// Also publish them to nats://HOST/SUBJECT, mqtt://HOST/TOPIC or kafka://HOST/TOPIC
    #[cfg(feature = "server")]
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
    #[arg(long)]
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

impl Arguments {
    fn compile_options(&self) -> Result<CompileOptions, Failure> {
        rules::options(self.input.records.settings(), self.events)
    }

    fn limits(&self) -> EngineOptions {
        EngineOptions { max_attempts: self.max_attempts.get(), max_rows: self.tables.max_rows() }
    }

    /// Whether it goes on until it is stopped, since it follows files or reads from the network.
    fn is_endless(&self) -> bool {
        self.input.follow || self.paths.iter().any(|path| inputs::is_live_address(path))
    }
}

#[cfg_attr(not(feature = "server"), expect(unused_variables, reason = "it has no actions"))]
pub fn check(arguments: &Arguments, config: &ConfigFile) -> Result<Checked, Failure> {
    let (sources, paths) = rules::with_inputs(&arguments.inline, &arguments.paths)?;
    let program = rules::compile(sources, &arguments.compile_options()?)?;
    let specs = inputs::parse_all(paths)?;
    let plan = inputs::plan(&specs, Arc::clone(&program), &arguments.input, &DecodeOptions::default())?;
    inputs::options(&specs, &plan, &arguments.input)?;
    for spec in &specs {
        if let InputSpec::Network(address) = spec {
            check_input(address, plan.for_input(&spec.name()))?;
        }
    }
    Printer::new(&program, arguments.output, &arguments.only)?;
    #[cfg(feature = "server")]
    let action_count = Outputs::check(arguments, Some(config), &program)?.actions.len();
    #[cfg(not(feature = "server"))]
    let action_count = 0;
    let files = arguments.tables.files(place_of_rules(&arguments.inline, &arguments.paths), plan.options.clone());
    Ok(Checked { tables: super::tables::load(&files, &program)?, program, action_count })
}

#[cfg_attr(not(feature = "server"), expect(unused_variables, reason = "it has no actions"))]
pub fn run(arguments: Arguments, config: Option<ConfigFile>) -> Result<Exit, Failure> {
    let Arguments { input: flags, rejects, .. } = &arguments;
    let reloader = arguments.is_endless().then(|| Reloader::catch(&arguments)).transpose()?;
    if arguments.drop_waiting && arguments.state.is_none() && reloader.is_none() {
        return Err(Failure::usage("--drop-waiting needs --state, or a live input whose rules SIGHUP can load again"));
    }
    let (sources, paths) = rules::with_inputs(&arguments.inline, &arguments.paths)?;
    let paths = &inputs::expand_all(paths)?;
    if let Some(rejects) = rejects {
        rules::check_is_not_read("--rejects", rejects, paths, &sources)?;
    }
    let mut program = rules::compile(sources, &arguments.compile_options()?)?;
    let specs = inputs::parse_all(paths)?;
    let folder = arguments.state.as_deref().map(state::open).transpose()?;
    let (checkpoint, snapshot) = folder.as_ref().map(state::load).transpose()?.flatten().unzip();
    if let (Some(folder), Some(snapshot), false) = (&folder, &snapshot, arguments.drop_waiting) {
        program = state::with_versions(folder, program, snapshot)?;
    }
    let printer = Printer::new(&program, arguments.output, &arguments.only)?;
    let detections = DetectionWriter::new(printer, arguments.heartbeat);
    #[cfg(feature = "server")]
    let detections = {
        let outputs = Outputs::check(&arguments, config.as_ref(), &program)?;
        detections.with_relays(outputs.open(&arguments, inputs::is_current(&specs, flags), &program)?)
    };
    let keep_records = rejects.is_some() || arguments.state.is_some() || reloader.is_some();
    let wanted = DecodeOptions { keep_records, shows_origin: arguments.origin, ..DecodeOptions::default() };
    let plan = inputs::plan(&specs, Arc::clone(&program), flags, &wanted)?;
    let options = arguments.limits();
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
    let earlier_tallies = summary::tallies_by_name(&engine);
    let interval = Duration::from_nanos(arguments.checkpoint.unsigned_abs());
    let saved = folder.as_ref().map(|folder| state::saved_run(folder, checkpoint, interval)).transpose()?;
    let mut runner = inputs::open(specs, plan, flags, saved)?;
    let names = runner.input_names();

    let threads = Threads { workers: Box::new(runner.partition_workers()), render: detections.render() };
    let shows_progress = !arguments.quiet && io::stderr().is_terminal();
    let results = Results {
        folder,
        tables: TableUpdates::new(table_files, &program, loaded, !runner.reads_only_files()),
        reloader,
        earlier_tallies,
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
        runner.note_last_checkpoint_saved();
    } else if stage.output.folder.is_some() {
        let cause = "the state cannot be saved at this point, so the next run carries on from the last checkpoint";
        terminal::say(Level::Warning, cause, "");
    }

    if let Some(folder) = &arguments.tables_folder {
        tables::write_all(folder, &stage)?;
    }

    // SIGHUP may have replaced it.
    let program = Arc::clone(stage.engine.program());
    let tallies = stage.final_tallies();
    let tallies = summary::since(&stage.output.earlier_tallies, tallies, &program);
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
    let has_dropped = warn_of_dropped(&program, &tallies, options);
    if !arguments.quiet {
        terminal::print_aside(&summary::text(&program, &finished, problems, &tallies));
    }
    // The process is about to end, and freeing every attempt one by one would only delay that.
    std::mem::forget(stage);
    match finished.error {
        Some(error) => Err(inputs::failure_after_start(error)),
        None if has_problems
            || has_dropped
            || finished.has_missed
            || tallies.iter().any(|tally| tally.bad_limits > 0) =>
        {
            Ok(Exit::Incomplete)
        }
        None => Ok(Exit::Done),
    }
}
