//! A run's open inputs, and the threads that read them.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::error::{ReadError, RunError};
use super::followed::FollowedInput;
use super::live::{Arrival, Live, SharedJournal};
use super::options::{InputSpec, RunOptions};
use super::partitions::PartitionedInput;
use super::pool::{PartitionWorkers, Pool};
use super::pulled::{PulledInput, PulledOptions};
use super::rotated_years::dates_of_files;
use super::workspace::Workspace;
use crate::codec::{Age, Batch, DecodePlan, Offsets, Rotation};
use crate::compile::table::without_compression;
use crate::connectors::file::{Start, rotated_logs};
use crate::connectors::{InputStyle, input_style};
use crate::pipeline::{Bookmark, DateState, InputError, InputKind, Next};

/// The bytes of events that all sorts together hold in memory, and that each may hold however many there are.
const SORT_BUDGET: usize = 32 << 20;
const LEAST_SORT_BUDGET: usize = 1 << 20;

pub struct Input {
    pub name: String,
    pub kind: InputKind,
    is_socket: bool,
    reading: Reading,
}

enum Reading {
    Pulled(Box<PulledInput>),
    Followed(Box<FollowedInput>),
    Partitioned(Box<PartitionedInput>),
    /// Its batches come from another thread.
    Pushed,
    Ended,
}

impl Input {
    /// Those of the files that it has open, oldest first.
    pub fn bookmarks(&self) -> impl Iterator<Item = Bookmark> + use<> {
        let open = match &self.reading {
            Reading::Pulled(pulled) => [None, pulled.bookmark()],
            Reading::Followed(followed) => [followed.rotated_bookmark(), followed.bookmark()],
            Reading::Partitioned(_) | Reading::Pushed | Reading::Ended => [None, None],
        };
        open.into_iter().flatten()
    }

    /// Whether it has handed on part of a sort, which no bookmark can say.
    pub fn is_merging(&self) -> bool {
        matches!(&self.reading, Reading::Pulled(pulled) if pulled.is_merging())
    }

    /// Whether it is a pipe that has paused since this was last asked.
    pub fn take_pause(&mut self) -> bool {
        match &mut self.reading {
            Reading::Pulled(pulled) => pulled.take_pause(),
            _ => false,
        }
    }

    pub fn followed(&mut self) -> Option<&mut FollowedInput> {
        match &mut self.reading {
            Reading::Followed(followed) => Some(followed),
            _ => None,
        }
    }

    pub fn partitioned(&mut self) -> Option<&mut PartitionedInput> {
        match &mut self.reading {
            Reading::Partitioned(partitioned) => Some(partitioned),
            _ => None,
        }
    }

    pub fn is_partitioned_to_end(&self) -> bool {
        matches!(self.reading, Reading::Partitioned(_)) && self.kind == InputKind::File
    }

    pub fn end(&mut self) {
        // Partitions still have their offsets to commit.
        if self.partitioned().is_none() {
            self.reading = Reading::Ended;
        }
    }

    pub fn error(&self, error: ReadError) -> RunError {
        RunError::Input { name: self.name.clone(), is_socket: self.is_socket, error }
    }
}

/// What the other files of its log say about a file.
#[derive(Clone, Copy, Default)]
struct PlaceInLog {
    /// Another of them is the one being written. Following this one's name would read that again after a rotation.
    is_rotated: bool,
    /// The same, but a name such as `worker.1.log` may also be that of a log which still grows.
    may_be_rotated: bool,
    dates: Option<DateState>,
}

pub struct Inputs {
    /// By an event's `origin.input`.
    pub list: Vec<Input>,
    pool: Pool,
    live: Option<Live>,
    /// For followed files.
    workspace: Workspace,
    bytes_read: Arc<AtomicU64>,
    /// Known if the run is not live and every input is a file.
    pub total_bytes: Option<u64>,
}

impl Inputs {
    /// Starts listening on the sockets. A file has a `Start` if its position is kept.
    pub fn open(
        specs: Vec<(InputSpec, Option<Start>)>,
        plan: &Arc<DecodePlan>,
        options: &RunOptions,
        journal: Option<Arc<SharedJournal>>,
        offsets: &Offsets,
    ) -> Result<Inputs, RunError> {
        let size_of = |spec: &InputSpec| if let InputSpec::File { size, .. } = spec { Some(*size) } else { None };
        let mut inputs = Inputs {
            list: Vec::new(),
            pool: Pool::new(plan, options.threads),
            live: if options.is_live { Some(Live::start(plan, journal).map_err(RunError::Thread)?) } else { None },
            workspace: Workspace::new(plan),
            bytes_read: Arc::default(),
            total_bytes: if options.is_live { None } else { specs.iter().map(|(spec, _)| size_of(spec)).sum() },
        };
        let sort_budget = (SORT_BUDGET / specs.len()).max(LEAST_SORT_BUDGET);
        let places = inputs.places_in_logs(&specs, options);
        for ((spec, start), place) in specs.into_iter().zip(places) {
            if matches!(spec, InputSpec::Pipe(None)) && io::stdin().is_terminal() {
                options.reporter.note("reading events from the keyboard; Ctrl-D ends them", "");
            }
            let mut input = Input {
                name: spec.name(),
                kind: InputKind::Live,
                is_socket: spec.is_socket(),
                reading: Reading::Pushed,
            };
            let is_live = spec.is_live();
            let started = match spec {
                InputSpec::Network(address) if input_style(&address) != InputStyle::Pushed => {
                    input.kind = if is_live { InputKind::Live } else { InputKind::File };
                    PartitionedInput::open(&address, inputs.list.len() as u32, plan, offsets, options)
                        .map(|partitioned| input.reading = Reading::Partitioned(Box::new(partitioned)))
                }
                spec => inputs.start(&mut input, spec, start, place, options, sort_budget),
            };
            started.map_err(|error| input.error(error))?;
            if is_live {
                options.reporter.listening(&input.name);
            }
            inputs.list.push(input);
        }
        Ok(inputs)
    }

    /// One for each input.
    fn places_in_logs(&mut self, specs: &[(InputSpec, Option<Start>)], options: &RunOptions) -> Vec<PlaceInLog> {
        let mut places = vec![PlaceInLog::default(); specs.len()];
        for log in rotated_logs(&Vec::from_iter(specs.iter().map(|(spec, _)| spec.file_path()))) {
            let dates = dates_of_files(&log, specs, &mut self.pool, &options.reporter);
            let rotation_of = |input: usize| Rotation::of(&specs[input].0.name());
            let has_current = rotation_of(log[log.len() - 1]).age == Age::Current;
            for (rank, &input) in log.iter().enumerate() {
                let Rotation { age, is_before_extension, .. } = rotation_of(input);
                let may_be_rotated = has_current && age != Age::Current;
                places[input] = PlaceInLog {
                    is_rotated: may_be_rotated && !is_before_extension,
                    may_be_rotated,
                    dates: dates.as_ref().map(|dates| dates[rank]),
                };
            }
        }
        places
    }

    /// `input` starts out live and pushed.
    fn start(
        &mut self,
        input: &mut Input,
        spec: InputSpec,
        start: Option<Start>,
        PlaceInLog { is_rotated, may_be_rotated, dates }: PlaceInLog,
        options: &RunOptions,
        sort_budget: usize,
    ) -> Result<(), ReadError> {
        let number = self.list.len() as u32;
        let is_rotated = is_rotated || start.as_ref().is_some_and(|start| start.is_rotated);
        let follows = options.follows && !is_rotated && without_compression(&input.name) == input.name;
        let is_file = matches!(spec, InputSpec::File { .. });
        match (spec, &mut self.live) {
            (InputSpec::File { path: Some(path), .. }, _) if follows => {
                let mut followed = FollowedInput::open(self.pool.plan(), number, path, options.from_end, start, dates)?;
                if may_be_rotated {
                    followed.stay_on_this_file();
                }
                input.reading = Reading::Followed(Box::new(followed));
            }
            (InputSpec::File { path, .. }, _) | (InputSpec::Pipe(path), None) => {
                let pulled =
                    PulledOptions { input: number, path, is_file, sorts: options.sorts, sort_budget, start, dates };
                let pulled = PulledInput::new(pulled, &mut self.pool, Arc::clone(&self.bytes_read));
                input.reading = Reading::Pulled(Box::new(pulled));
                input.kind = if is_file || options.sorts { InputKind::File } else { InputKind::Pipe };
            }
            (InputSpec::Pipe(path), Some(live)) => live.read_pipe(number, &input.name, path)?,
            (InputSpec::Network(address), Some(live)) => {
                input.name = live.connect(number, &address, options).map_err(ReadError::Connector)?;
            }
            (_, None) => unreachable!("a socket makes the run live"),
        }
        Ok(())
    }

    /// Takes no more from sockets and brokers, and lets them acknowledge what is safe.
    pub fn end_live(&mut self) {
        if let Some(live) = &mut self.live {
            live.end();
        }
    }

    pub fn plan(&self) -> &Arc<DecodePlan> {
        self.workspace.decoder.plan()
    }

    /// It cannot while the pool is decoding a file, such as a rotated log.
    pub fn can_change_plan(&self) -> bool {
        !self.list.iter().any(|input| matches!(input.reading, Reading::Pulled(_)))
    }

    pub fn change_plan(&mut self, plan: &Arc<DecodePlan>) {
        self.workspace = Workspace::new(plan);
        for followed in self.list.iter_mut().filter_map(Input::followed) {
            followed.change_plan(plan);
        }
        for partitioned in self.partitioned() {
            partitioned.change_plan(plan);
        }
        if let Some(live) = &self.live {
            live.plan.send_replace(Arc::clone(plan));
        }
    }

    pub fn partitioned(&mut self) -> impl Iterator<Item = &mut PartitionedInput> {
        self.list.iter_mut().filter_map(Input::partitioned)
    }

    pub fn is_live(&self) -> bool {
        self.live.is_some()
    }

    /// For a run that is about to end.
    pub fn stop_waiting(&mut self) {
        for input in &mut self.list {
            if let Reading::Pulled(pulled) = &mut input.reading {
                pulled.stop_waiting();
            }
        }
    }

    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }

    pub fn partition_workers(&mut self) -> PartitionWorkers {
        if self.is_live() || self.partitioned().next().is_some() {
            // Reading a file would start them. If they cannot be started, the main thread does their work.
            _ = self.pool.start_workers();
        }
        self.pool.partition_workers()
    }

    /// How many followed files have had nothing read.
    pub fn unread_files(&self) -> usize {
        let is_unread =
            |input: &&Input| matches!(&input.reading, Reading::Followed(followed) if followed.is_at_start());
        self.list.iter().filter(is_unread).count()
    }

    /// Whether the input's next batch can be had without waiting for a writer.
    pub fn is_ready(&self, input: u32) -> bool {
        match &self.list[input as usize].reading {
            Reading::Pulled(pulled) => pulled.is_ready(&self.pool),
            Reading::Partitioned(partitioned) => partitioned.is_ready(),
            _ => false,
        }
    }

    /// Reads a file or a pipe.
    pub fn pull(&mut self, input: u32, spare: Box<Batch>) -> Result<Next, InputError> {
        match &mut self.list[input as usize].reading {
            Reading::Pulled(pulled) => pulled.next(&mut self.pool, spare),
            Reading::Followed(followed) => {
                Ok(followed.poll(&mut self.workspace, spare)?.map_or(Next::Pending, Next::Batch))
            }
            Reading::Partitioned(_) | Reading::Pushed | Reading::Ended => Ok(Next::Pending),
        }
    }

    /// What another thread has sent.
    pub fn next_arrival(&mut self, max_wait: Duration) -> Option<Arrival> {
        self.live.as_mut()?.next(max_wait)
    }
}
