//! Sets a feed up from a command's arguments.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use signal_hook::consts::{SIGINT, SIGTERM};

use super::bookmarks::{self, Start};
use super::follow::Follower;
use super::keep::{Keeper, Keeping};
use super::live::{Live, Workbench};
use super::pool::Pool;
use super::pulled::{Pulled, Setup};
use super::reader::ReadError;
use super::source::Source;
use super::{Feed, Input, Until, wall_clock};
use crate::cli::failure::Failure;
use crate::cli::flags::{Clock, InputFlags};
use crate::cli::terminal::{self, Level};
use crate::codec::DecodePlan;
use crate::event::time::{Reading, TimeFormat, Zone};
use crate::pipeline::{InputKind, InputSummary, OrderOptions, Sequencer};
use crate::syntax::parse_duration;

/// The bytes of events that all sorts together hold in memory.
const SORT_BUDGET: usize = 32 << 20;

impl Feed {
    /// Checks that the files are there, and starts listening on the sockets.
    pub fn open(arguments: &[PathBuf], plan: Arc<DecodePlan>, flags: &InputFlags) -> Result<Feed, Failure> {
        Feed::open_keeping(arguments, plan, flags, None)
    }

    /// With `keeping`, it takes up where an earlier feed stopped, and can be saved.
    pub fn open_keeping(
        arguments: &[PathBuf],
        plan: Arc<DecodePlan>,
        flags: &InputFlags,
        mut keeping: Option<Keeping>,
    ) -> Result<Feed, Failure> {
        let until = flags.until.as_deref().map(|text| parse_until(text, &plan)).transpose()?;
        let sources = Source::all(arguments)?;
        let is_live = flags.follow || flags.clock.clock == Some(Clock::Live) || sources.iter().any(Source::is_socket);
        if is_live && flags.sort {
            return Err(Failure::usage("--sort needs input that ends, and live input does not").help("use --lateness"));
        }
        let mut saved = keeping.as_mut().and_then(|keeping| keeping.saved.take());
        let mut known = saved.as_mut().map(|saved| std::mem::take(&mut saved.files)).unwrap_or_default();
        let sources = match &keeping {
            Some(keeping) => bookmarks::place(sources, &mut known, keeping.saved_at, &plan),
            None => sources.into_iter().map(|source| (source, None)).collect(),
        };
        let cores = || std::thread::available_parallelism().map_or(1, NonZero::get).min(8);
        let threads = flags.threads.map_or_else(cores, |threads| usize::from(threads.get()).min(256));
        let mut feed = Feed {
            names: sources.iter().map(|(source, _)| source.name()).collect(),
            sequencer: Sequencer::new(Arc::clone(&plan), OrderOptions { strict: flags.strict, ..flags.clock.order() }),
            census: InputSummary::new(Arc::clone(&plan)),
            pool: Pool::new(Arc::clone(&plan), threads),
            live: None,
            inputs: Vec::new(),
            until,
            progress: Arc::default(),
            total: Some(0),
            interrupt: None,
            pause: Arc::default(),
            keeper: keeping.map(|keeping| Keeper::new(known, keeping.interval, saved.is_none() || flags.follow)),
            failure: None,
            held_since: None,
            plan,
        };
        feed.sequencer.pause_on(Arc::clone(&feed.pause));
        if is_live {
            let live = Live::start(&feed.plan).map_err(|error| Failure::io("start a thread", &error))?;
            feed.live = Some((live, Workbench::new(&feed.plan)));
            // Before any socket is announced, so that whoever reads that can stop it.
            feed.stop_on_interrupt();
        }
        let sort_budget = (SORT_BUDGET / sources.len()).max(1 << 20);
        let mut former_names = Vec::new();
        for (input, (source, start)) in (0..).zip(sources) {
            if let Some(keeper) = &mut feed.keeper {
                keeper.inputs.push(start.as_ref().map_or(source.name(), |start| start.bookmark.path.clone()));
                former_names.push(start.as_ref().map_or(source.name(), |start| start.former_path.clone()));
            }
            feed.add(input, source, start, flags, sort_budget).map_err(|error| feed.failure_of(input, error))?;
        }
        if let Some(saved) = saved {
            let number = |name: &String| former_names.iter().position(|former| former == name);
            let renumber = |input: u32| saved.inputs.get(input as usize).and_then(number).unwrap_or(0) as u32;
            feed.sequencer.restore(&saved.order, renumber, wall_clock());
        }
        if feed.keeper.is_some() {
            feed.pause_regularly();
        }
        Ok(feed)
    }

    fn add(
        &mut self,
        input: u32,
        source: Source,
        start: Option<Start>,
        flags: &InputFlags,
        sort_budget: usize,
    ) -> Result<(), ReadError> {
        let (name, is_socket) = (&mut self.names[input as usize], source.is_socket());
        if matches!(source, Source::Pipe(None)) && io::stdin().is_terminal() {
            terminal::say(Level::Note, "reading events from the keyboard; Ctrl-D ends them", "");
        }
        let size = if let Source::File { size, .. } = source { Some(size) } else { None };
        self.total = self.total.zip(size).map(|(total, size)| total + size).filter(|_| self.live.is_none());
        let follows = flags.follow && !start.as_ref().is_some_and(|start| start.is_rotated);
        let mut pulled = |path, is_file| {
            let setup = Setup { input, path, is_file, sorts: flags.sort, sort_budget, start: start.clone() };
            let pulled = Pulled::new(setup, Arc::clone(&self.plan), &mut self.pool, Arc::clone(&self.progress));
            (Input::Pulled(Box::new(pulled)), if is_file || flags.sort { InputKind::File } else { InputKind::Pipe })
        };
        let (added, pace) = match (source, self.live.as_ref().map(|(live, _)| live)) {
            (Source::File { path: Some(path), .. }, _) if follows && !name.to_lowercase().ends_with(".gz") => {
                let follower = Follower::open(Arc::clone(&self.plan), input, path, flags.from_end, start)?;
                (Input::Followed { follower: Box::new(follower), has_backlog: true }, InputKind::Live)
            }
            (Source::File { path, .. }, _) => pulled(path, true),
            (Source::Pipe(path), None) => pulled(path, false),
            (Source::Pipe(path), Some(live)) => {
                live.read_pipe(input, name, move || match path {
                    Some(path) => Ok(Box::new(File::open(path)?) as Box<dyn Read>),
                    None => Ok(Box::new(io::stdin())),
                })?;
                (Input::Pushed, InputKind::Live)
            }
            (Source::Tcp(address), Some(live)) => {
                *name = live.listen_tcp(input, &address, flags.max_connections.get().into())?;
                (Input::Pushed, InputKind::Live)
            }
            (Source::Udp(address), Some(live)) => {
                *name = live.listen_udp(input, &address)?;
                (Input::Pushed, InputKind::Live)
            }
            #[cfg(connectors)]
            (Source::Broker(address), Some(live)) => {
                live.subscribe(input, &address).map_err(ReadError::Broker)?;
                (Input::Pushed, InputKind::Live)
            }
            (_, None) => unreachable!("a socket makes the feed live"),
        };
        if is_socket {
            terminal::print_aside(&format!("listening on {name}\n"));
        }
        self.sequencer.add_input(name, pace);
        self.sequencer.set_backlog(input, matches!(added, Input::Followed { .. }));
        self.inputs.push(added);
        Ok(())
    }

    /// Ctrl-C ends the feed, and a second one the process. A live feed does this unasked.
    pub fn stop_on_interrupt(&mut self) {
        if self.interrupt.is_none() {
            let flag = Arc::new(AtomicBool::new(false));
            for signal in [SIGINT, SIGTERM] {
                // If a handler cannot be set, the signal just ends the process.
                _ = signal_hook::flag::register_conditional_shutdown(signal, 128 + signal, Arc::clone(&flag));
                _ = signal_hook::flag::register(signal, Arc::clone(&flag));
                _ = signal_hook::flag::register(signal, Arc::clone(&self.pause));
            }
            _ = crate::watchdog::limit_time_to_stop();
            self.interrupt = Some(flag);
        }
    }
}

fn parse_until(text: &str, plan: &DecodePlan) -> Result<Until, Failure> {
    let refusal = || {
        Failure::usage(format!("--until `{text}` is neither a time nor a span"))
            .help("write a time such as 2024-03-25T10:00:00Z, a span such as +15m, or now")
    };
    if let Some(span) = text.strip_prefix('+') {
        return parse_duration(span).map(Until::After).map_err(|_| refusal());
    }
    let (settings, zone) = (&plan.program.input, Zone::new(plan.program.input.timezone.clone()));
    let read = |format: TimeFormat| match format.read(text, &zone).ok()? {
        Reading::Instant(time) => Some(time),
        Reading::Stamp(stamp) if stamp.unordered => None,
        Reading::Stamp(stamp) => Some(zone.instants(&stamp, stamp.year.or(settings.year.map(i32::from))?).ok()?[0]),
    };
    let as_the_input_does = settings.time_format.as_deref().and_then(|format| read(TimeFormat::new(format).ok()?));
    let time = as_the_input_does.or_else(|| read(TimeFormat::Any)).or_else(|| (text == "now").then(wall_clock));
    time.map(Until::Time).ok_or_else(refusal)
}
