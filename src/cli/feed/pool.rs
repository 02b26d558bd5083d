//! Reads and decodes ahead of the engine, on other threads.
//!
//! Threads take turns to read a chunk, and then decode it alone. The engine's thread joins in whenever the batch that
//! it needs is not ready, so N threads keep N cores busy. Batches come out in the order of the input.
//! The engine's partitions are worked on by the same threads, which put them before decoding.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;
use std::{io, thread};

use super::Hands;
use crate::codec::{Batch, Chunk, DecodePlan, Decoder};
use crate::pipeline::{InputError, Next, Partition, Reader};

/// How many streams are read ahead at once: those that were last asked for.
const ACTIVE_STREAMS: usize = 8;
/// Another thread's read takes less time than going to sleep, so a thread gives way this many times first.
const PATIENCE: u32 = 200;
const NEVER_POISONED: &str = "no thread panics while it holds the lock";

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    File,
    /// Reads may block, so the engine's thread leaves them to others.
    Pipe,
    /// Only the times matter.
    Survey,
}

struct Stream {
    /// Absent while a thread is reading, and after the end.
    reader: Option<Box<Reader<'static>>>,
    purpose: Purpose,
    ended: bool,
    /// How many batches have been handed out, and those that follow, each absent until it is decoded.
    taken: u64,
    ahead: VecDeque<Option<Result<Box<Batch>, InputError>>>,
}

#[derive(Default)]
struct State {
    streams: Vec<Stream>,
    active: VecDeque<usize>,
    #[expect(clippy::vec_box, reason = "the boxes themselves are used again")]
    spare: Vec<Box<Batch>>,
    posted: VecDeque<Box<Partition>>,
    worked: Vec<thread::Result<Box<Partition>>>,
    sleepers: usize,
    closed: bool,
}

pub struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    /// The most batches of one stream that are read ahead.
    depth: usize,
}

type Guard<'a> = MutexGuard<'a, State>;

pub struct Workbench {
    chunk: Chunk,
    decoder: Decoder,
}

impl Workbench {
    fn new(plan: &Arc<DecodePlan>) -> Workbench {
        Workbench { chunk: Chunk::default(), decoder: Decoder::new(Arc::clone(plan)) }
    }
}

pub struct Pool {
    shared: Arc<Shared>,
    plan: Arc<DecodePlan>,
    bench: Workbench,
    threads: usize,
    pipes: usize,
    workers: usize,
}

impl Pool {
    pub fn new(plan: Arc<DecodePlan>, threads: usize) -> Pool {
        let shared = Arc::new(Shared { state: Mutex::default(), changed: Condvar::new(), depth: 4 + 2 * threads });
        Pool { shared, bench: Workbench::new(&plan), plan, threads, pipes: 0, workers: 0 }
    }

    pub fn hands(&self) -> Hands {
        Hands::new(Arc::clone(&self.shared), Workbench::new(&self.plan), self.threads)
    }

    pub fn has_read_ahead(&self, stream: usize) -> bool {
        !self.shared.lock().streams[stream].ahead.is_empty()
    }

    pub fn add(&mut self, reader: Reader<'static>, purpose: Purpose) -> usize {
        self.pipes += usize::from(purpose == Purpose::Pipe);
        let streams = &mut self.shared.lock().streams;
        streams.push(Stream {
            reader: Some(Box::new(reader)),
            purpose,
            ended: false,
            taken: 0,
            ahead: VecDeque::new(),
        });
        streams.len() - 1
    }

    /// Reads no more of a stream.
    pub fn abandon(&mut self, stream: usize) {
        let stream = &mut self.shared.lock().streams[stream];
        (stream.reader, stream.ended) = (None, true);
    }

    /// Waits up to `patience` for a pipe, and for as long as it takes for a file. `spare` is used again.
    pub fn next(&mut self, stream: usize, spare: Box<Batch>, patience: Duration) -> Result<Next, InputError> {
        let shared = Arc::clone(&self.shared);
        let mut state = shared.lock();
        // There is room for every batch in flight, since freeing and allocating on different threads fragments memory.
        if spare.size() > 0 && state.spare.len() < ACTIVE_STREAMS * shared.depth {
            state.spare.push(spare);
        }
        if state.active.front() != Some(&stream) {
            state.active.retain(|other| *other != stream);
            state.active.push_front(stream);
            state.active.truncate(ACTIVE_STREAMS);
            shared.wake(&state);
        }
        let (mut tries, is_pipe) = (0, state.streams[stream].purpose == Purpose::Pipe);
        // A file that fits in one chunk starts no thread.
        if is_pipe || (state.streams[stream].taken > 0 && !state.streams[stream].ended) {
            self.start_workers()?;
        }
        loop {
            let wanted = &mut state.streams[stream];
            if let Some(ready) = wanted.ahead.pop_front_if(|next| next.is_some()).flatten() {
                wanted.taken += 1;
                shared.wake(&state);
                return ready.map(Next::Batch);
            } else if wanted.ended && wanted.ahead.is_empty() {
                return Ok(Next::Ended);
            } else if is_pipe && tries > 0 {
                return Ok(Next::Pending);
            } else if !is_pipe && shared.has_work(wanted) {
                state = shared.work(state, stream, &mut self.bench);
            } else {
                tries += 1;
                state =
                    if !is_pipe && tries < PATIENCE { shared.give_way(state) } else { shared.sleep(state, patience) };
            }
        }
    }

    fn start_workers(&mut self) -> io::Result<()> {
        while self.workers < self.pipes.max(self.threads - 1) {
            let (shared, mut bench) = (Arc::clone(&self.shared), Workbench::new(&self.plan));
            let started = thread::Builder::new().name("pool".into()).spawn(move || shared.serve(&mut bench));
            match started {
                Ok(_) => self.workers += 1,
                // Files need no other thread, so a limit on threads or memory only slows them.
                Err(_) if self.workers >= self.pipes => self.threads = self.workers + 1,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl Drop for Pool {
    /// Workers are not joined, since one may be blocked on a pipe.
    fn drop(&mut self) {
        self.shared.lock().closed = true;
        self.shared.changed.notify_all();
    }
}

impl Shared {
    fn lock(&self) -> Guard<'_> {
        self.state.lock().expect(NEVER_POISONED)
    }

    fn wake(&self, state: &State) {
        if state.sleepers > 0 {
            self.changed.notify_all();
        }
    }

    fn give_way<'a>(&'a self, state: Guard<'a>) -> Guard<'a> {
        drop(state);
        thread::yield_now();
        self.lock()
    }

    fn sleep<'a>(&self, mut state: Guard<'a>, most: Duration) -> Guard<'a> {
        state.sleepers += 1;
        let mut state = self.changed.wait_timeout(state, most).expect(NEVER_POISONED).0;
        state.sleepers -= 1;
        state
    }

    fn has_work(&self, stream: &Stream) -> bool {
        stream.reader.is_some() && stream.ahead.len() < self.depth
    }

    fn serve(&self, bench: &mut Workbench) {
        let (mut state, mut tries) = (self.lock(), 0);
        while !state.closed {
            // From the back, so that the first partition tends to stay with the engine's thread, and in its cache.
            if let Some(partition) = state.posted.pop_back() {
                (state, tries) = (self.work_on(state, partition), 0);
                continue;
            }
            let active = || state.active.iter().map(|number| (*number, &state.streams[*number]));
            let is_being_read =
                |stream: &Stream| stream.reader.is_none() && !stream.ended && stream.purpose != Purpose::Pipe;
            let job = active().find(|(_, stream)| self.has_work(stream)).map(|(number, _)| number);
            let is_brief = tries < PATIENCE && active().any(|(_, stream)| is_being_read(stream));
            (state, tries) = match job {
                Some(number) => (self.work(state, number, bench), 0),
                None if is_brief => (self.give_way(state), tries + 1),
                None => (self.sleep(state, Duration::from_secs(3_600)), tries),
            };
        }
    }

    pub fn post(&self, partition: Box<Partition>) {
        let mut state = self.lock();
        state.posted.push_back(partition);
        self.wake(&state);
    }

    /// Works on partitions, or else on files, until one of the posted partitions has been worked on.
    pub fn collect(&self, bench: &mut Workbench) -> Box<Partition> {
        let (mut state, mut tries) = (self.lock(), 0);
        loop {
            let is_file_to_read = |number: &usize| {
                state.streams[*number].purpose == Purpose::File && self.has_work(&state.streams[*number])
            };
            let file = state.active.iter().copied().find(is_file_to_read);
            state = if let Some(partition) = state.posted.pop_front() {
                self.work_on(state, partition)
            } else if let Some(worked) = state.worked.pop() {
                drop(state);
                return worked.unwrap_or_else(|panic| resume_unwind(panic));
            } else if let Some(number) = file {
                self.work(state, number, bench)
            } else {
                tries += 1;
                if tries < PATIENCE { self.give_way(state) } else { self.sleep(state, Duration::from_secs(3_600)) }
            };
        }
    }

    fn work_on<'a>(&'a self, state: Guard<'a>, mut partition: Box<Partition>) -> Guard<'a> {
        drop(state);
        let worked = catch_unwind(AssertUnwindSafe(|| partition.work())).map(|()| partition);
        let mut state = self.lock();
        state.worked.push(worked);
        self.wake(&state);
        state
    }

    /// Reads and decodes one chunk, holding the lock for neither.
    fn work<'a>(&'a self, mut state: Guard<'a>, number: usize, bench: &mut Workbench) -> Guard<'a> {
        let Some(mut reader) = state.streams[number].reader.take() else { return state };
        drop(state);
        let read = surviving(|| reader.next(&mut bench.chunk)).flatten();

        let mut state = self.lock();
        let mut batch = state.spare.pop().unwrap_or_default();
        let stream = &mut state.streams[number];
        let (position, purpose) = (stream.taken + stream.ahead.len() as u64, stream.purpose);
        stream.ended |= !matches!(read, Ok(true)) || reader.has_ended();
        stream.reader = Some(reader).filter(|_| !stream.ended);
        let has_chunk = matches!(read, Ok(true));
        stream.ahead.extend(read.map_or_else(|error| Some(Some(Err(error))), |more| more.then_some(None)));
        self.wake(&state);
        if !has_chunk {
            return state;
        }
        drop(state);
        let decoded = surviving(|| match purpose {
            Purpose::Survey => bench.decoder.decode_records(&bench.chunk, &mut batch),
            _ => bench.decoder.decode(&bench.chunk, &mut batch),
        });

        let mut state = self.lock();
        let stream = &mut state.streams[number];
        stream.ahead[(position - stream.taken) as usize] = Some(decoded.map(|()| batch));
        self.wake(&state);
        state
    }
}

/// A bug on another thread must end the run, and not leave it waiting for ever.
fn surviving<T>(work: impl FnOnce() -> T) -> Result<T, InputError> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| io::Error::other("this is a bug in Cantab").into())
}
