//! Opens a command's `INPUT…` arguments, and words what the runner says of them.

use std::num::NonZero;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::connect::terminal_reporter;
use super::failure::{Exit, Failure};
use super::flags::{Clock, InputFlags};
pub use super::input_arguments::{expand_all, is_live_address, parse_all};
use super::local_zone::local_zone;
use super::problems::place;
use super::terminal;
use crate::clock::wall_clock;
use crate::codec::{DecodeOptions, DecodePlan};
use crate::compile::Program;
use crate::pipeline::{InputError, Mismatch, OrderOptions};
use crate::runner::{self, InputSpec, Progress, ReadError, RunError, RunOptions, Runner, SavedRun, Until};
use crate::syntax::parse_duration;

/// Shorter runs show no progress bar.
const PROGRESS_AFTER: Duration = Duration::from_millis(300);
const MAX_THREADS: usize = 256;

/// `wanted` says what is to be kept of each record.
pub fn plan(
    specs: &[InputSpec],
    program: Arc<Program>,
    flags: &InputFlags,
    wanted: &DecodeOptions,
) -> Result<Arc<DecodePlan>, Failure> {
    let mut options = flags.records.decoding(&flags.clock, wanted.keep_records)?;
    options.shows_origin = wanted.shows_origin;
    options.input_names = specs.iter().map(|spec| spec.name().into()).collect();
    options.refuses_rule_names = true;
    if is_live(specs, flags) {
        options.local_zone = local_zone();
    }
    DecodePlan::new(program, options).map(Arc::new).map_err(Failure::usage)
}

fn is_live(specs: &[InputSpec], flags: &InputFlags) -> bool {
    flags.follow || flags.clock.clock == Some(Clock::Live) || specs.iter().any(InputSpec::is_live)
}

/// Whether its events happen as it reads them, which those of a whole file never do.
#[cfg(feature = "server")]
pub fn is_current(specs: &[InputSpec], flags: &InputFlags) -> bool {
    let is_stream = |spec: &InputSpec| spec.is_live() || matches!(spec, InputSpec::Pipe(_));
    is_live(specs, flags) && (flags.follow || specs.iter().any(is_stream))
}

/// Starts listening on the sockets.
pub fn open(
    specs: Vec<InputSpec>,
    plan: Arc<DecodePlan>,
    flags: &InputFlags,
    saved: Option<SavedRun>,
) -> Result<Runner, Failure> {
    let options = options(&specs, &plan, flags)?;
    Ok(runner::open(specs, plan, &options, saved)?)
}

pub fn options(specs: &[InputSpec], plan: &DecodePlan, flags: &InputFlags) -> Result<RunOptions, Failure> {
    let until = flags.until.as_deref().map(|text| parse_until(text, plan)).transpose()?;
    let is_live = is_live(specs, flags);
    if is_live && flags.sort {
        return Err(Failure::usage("--sort needs input that ends, and live input does not").help("use --lateness"));
    }
    if flags.sort && specs.iter().any(InputSpec::is_socket) {
        return Err(Failure::usage("--sort takes files and pipes, and no broker").help("use --lateness"));
    }
    Ok(RunOptions {
        order: OrderOptions { strict: flags.strict, ..flags.clock.order() },
        is_live,
        sorts: flags.sort,
        follows: flags.follow,
        from_end: flags.from_end,
        until,
        max_connections: flags.max_connections.get().into(),
        threads: thread_count(flags.threads),
        reporter: terminal_reporter(),
        stop: None,
    })
}

pub fn thread_count(flag: Option<NonZero<u16>>) -> usize {
    match flag {
        Some(threads) => usize::from(threads.get()).min(MAX_THREADS),
        None => runner::default_thread_count(),
    }
}

fn parse_until(text: &str, plan: &DecodePlan) -> Result<Until, Failure> {
    let until = if text == "now" {
        Some(Until::Time(wall_clock()))
    } else if let Some(span) = text.strip_prefix('+') {
        parse_duration(span).ok().map(Until::After)
    } else {
        plan.read_time(text).map(Until::Time)
    };
    until.ok_or_else(|| {
        Failure::usage(format!("--until `{text}` is neither a time nor a span"))
            .help("write a time such as 2024-03-25T10:00:00Z, a span such as +15m, or now")
    })
}

/// Draws the bar of a command that `started` a while ago. `None` asks for no bar.
pub fn show_progress(progress: Progress, started: Option<Instant>) {
    if let (Some(total), Some(started)) = (progress.total, started)
        && started.elapsed() > PROGRESS_AFTER
    {
        terminal::show_progress(progress.bytes, total);
    }
}

/// Its cause, after its place if it has one. `names` are those of the inputs.
pub fn describe_mismatch(mismatch: &Mismatch, names: &[String]) -> String {
    match mismatch.origin {
        Some(origin) => format!("{}: {}", place(&names[origin.input as usize], origin.line), mismatch.cause),
        None => mismatch.cause.clone(),
    }
}

/// For an error that came once the rules had begun to run.
pub fn failure_after_start(error: RunError) -> Failure {
    Failure { exit: Exit::Failed, ..error.into() }
}

impl From<RunError> for Failure {
    fn from(error: RunError) -> Failure {
        let (name, is_socket, error) = match error {
            RunError::Interrupted => return Failure::new(Exit::Failed, "stopped before the end of the input"),
            RunError::Thread(error) => return Failure::io("start a thread", &error),
            RunError::Journal(error) => return Failure::io("read the journal in the state folder", &error),
            RunError::Input { error: ReadError::Journal(error), .. } => {
                return Failure::io("write the journal in the state folder", &error);
            }
            RunError::Input { error: ReadError::Connector(error), .. } => return error.into(),
            RunError::Input { name, is_socket, error: ReadError::Input(error) } => (name, is_socket, error),
        };
        match error {
            InputError::Io(error) if is_socket => Failure::io(format!("listen on {name}"), &error),
            InputError::Io(error) => Failure::io(format!("read {name}"), &error),
            InputError::Sort(error) => {
                let folder = std::env::temp_dir();
                Failure::io(format!("read {name}: sorting it needs room in {} (set TMPDIR)", folder.display()), &error)
            }
            InputError::Unreadable(unreadable) => {
                Failure::usage(format!("{}: {}", place(&name, unreadable.line), unreadable.cause)).help(unreadable.help)
            }
        }
    }
}
