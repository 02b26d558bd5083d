//! The work that the pool's threads share, behind one lock, and how a thread picks its next piece.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;
use std::{io, thread};

use crate::codec::Batch;
use crate::pipeline::{InputError, Next, Partition, Reader};
use crate::runner::workspace::Workspace;

/// How many streams are read ahead at once: those that were last asked for.
const ACTIVE_STREAMS: usize = 8;
/// Another thread's read takes less time than going to sleep, so a thread yields this many times first.
const MAX_YIELDS: u32 = 200;
const UNTIL_WOKEN: Duration = Duration::from_secs(3_600);
const NEVER_POISONED: &str = "no thread panics while it holds the lock";

#[derive(Clone, Copy, PartialEq)]
pub struct StreamId(usize);

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    File,
    /// Reads may block, so the main thread leaves them to others.
    Pipe,
    /// Only the times matter.
    DateScan,
}

struct Stream {
    /// Absent while a thread is reading, and after the end.
    reader: Option<Box<Reader<'static>>>,
    purpose: Purpose,
    has_ended: bool,
    /// How many batches have been handed out.
    taken: u64,
    /// Those that follow, each absent until it is decoded.
    ahead: VecDeque<Option<Result<Box<Batch>, InputError>>>,
}

impl Stream {
    /// Whether a thread is in a read that will not block.
    fn is_being_read(&self) -> bool {
        self.reader.is_none() && !self.has_ended && self.purpose != Purpose::Pipe
    }
}

#[derive(Default)]
struct State {
    streams: Vec<Stream>,
    /// The one last asked for is first.
    active: VecDeque<StreamId>,
    #[expect(clippy::vec_box, reason = "the boxes themselves are used again")]
    spare: Vec<Box<Batch>>,
    waiting_partitions: VecDeque<Box<Partition>>,
    finished_partitions: Vec<thread::Result<Box<Partition>>>,
    sleepers: usize,
    is_closed: bool,
}

impl State {
    fn find_active(&self, test: impl Fn(&Stream) -> bool) -> Option<StreamId> {
        self.active.iter().copied().find(|id| test(&self.streams[id.0]))
    }
}

type Guard<'a> = MutexGuard<'a, State>;

pub struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    /// The most batches of one stream that are read ahead.
    read_ahead: usize,
}

impl Shared {
    pub fn new(threads: usize) -> Shared {
        Shared { state: Mutex::default(), changed: Condvar::new(), read_ahead: 4 + 2 * threads }
    }

    pub fn add_stream(&self, reader: Reader<'static>, purpose: Purpose) -> StreamId {
        let streams = &mut self.lock().streams;
        let reader = Some(Box::new(reader));
        streams.push(Stream { reader, purpose, has_ended: false, taken: 0, ahead: VecDeque::new() });
        StreamId(streams.len() - 1)
    }

    pub fn has_read_ahead(&self, id: StreamId) -> bool {
        !self.lock().streams[id.0].ahead.is_empty()
    }

    /// A file that fits in one chunk needs none.
    pub fn needs_workers(&self, id: StreamId) -> bool {
        let stream = &self.lock().streams[id.0];
        stream.purpose == Purpose::Pipe || (stream.taken > 0 && !stream.has_ended)
    }

    pub fn abandon(&self, id: StreamId) {
        let stream = &mut self.lock().streams[id.0];
        stream.reader = None;
        stream.has_ended = true;
    }

    pub fn close(&self) {
        self.lock().is_closed = true;
        self.changed.notify_all();
    }

    /// For the main thread, which decodes a file itself while it waits.
    pub fn next_batch(
        &self,
        id: StreamId,
        spare: Box<Batch>,
        max_wait: Duration,
        workspace: &mut Workspace,
    ) -> Result<Next, InputError> {
        let mut state = self.lock();
        // There is room for every batch in flight, since freeing and allocating on different threads fragments memory.
        if spare.size() > 0 && state.spare.len() < ACTIVE_STREAMS * self.read_ahead {
            state.spare.push(spare);
        }
        if state.active.front() != Some(&id) {
            state.active.retain(|other| *other != id);
            state.active.push_front(id);
            state.active.truncate(ACTIVE_STREAMS);
            self.wake(&state);
        }
        let mut waits = 0;
        loop {
            let stream = &mut state.streams[id.0];
            if let Some(decoded) = stream.ahead.pop_front_if(|next| next.is_some()).flatten() {
                stream.taken += 1;
                self.wake(&state);
                return decoded.map(Next::Batch);
            }
            if stream.has_ended && stream.ahead.is_empty() {
                return Ok(Next::Ended);
            }
            state = match stream.purpose {
                Purpose::Pipe if waits > 0 => return Ok(Next::Pending),
                Purpose::Pipe => {
                    waits += 1;
                    self.sleep(state, max_wait)
                }
                _ if self.can_read(stream) => self.read_and_decode(state, id, workspace),
                _ => self.yield_or_sleep(state, &mut waits, max_wait),
            };
        }
    }

    /// The life of every other thread.
    pub fn run_worker(&self, workspace: &mut Workspace) {
        let mut state = self.lock();
        let mut waits = 0;
        while !state.is_closed {
            // From the back, so that the first partition tends to stay with the main thread, and in its cache.
            state = if let Some(partition) = state.waiting_partitions.pop_back() {
                waits = 0;
                self.run_partition(state, partition)
            } else if let Some(id) = state.find_active(|stream| self.can_read(stream)) {
                waits = 0;
                self.read_and_decode(state, id, workspace)
            } else if state.find_active(Stream::is_being_read).is_some() {
                self.yield_or_sleep(state, &mut waits, UNTIL_WOKEN)
            } else {
                self.sleep(state, UNTIL_WOKEN)
            };
        }
    }

    pub fn start_partition(&self, partition: Box<Partition>) {
        let mut state = self.lock();
        state.waiting_partitions.push_back(partition);
        self.wake(&state);
    }

    /// For the main thread, which runs partitions, or else decodes files, until a partition has finished.
    pub fn finish_partition(&self, workspace: &mut Workspace) -> Box<Partition> {
        let mut state = self.lock();
        let mut waits = 0;
        loop {
            let is_file_to_read = |stream: &Stream| stream.purpose == Purpose::File && self.can_read(stream);
            state = if let Some(partition) = state.waiting_partitions.pop_front() {
                self.run_partition(state, partition)
            } else if let Some(finished) = state.finished_partitions.pop() {
                drop(state);
                return finished.unwrap_or_else(|panic| resume_unwind(panic));
            } else if let Some(id) = state.find_active(is_file_to_read) {
                self.read_and_decode(state, id, workspace)
            } else {
                self.yield_or_sleep(state, &mut waits, UNTIL_WOKEN)
            };
        }
    }

    fn lock(&self) -> Guard<'_> {
        self.state.lock().expect(NEVER_POISONED)
    }

    fn wake(&self, state: &State) {
        if state.sleepers > 0 {
            self.changed.notify_all();
        }
    }

    fn yield_or_sleep<'a>(&'a self, state: Guard<'a>, waits: &mut u32, longest: Duration) -> Guard<'a> {
        if *waits >= MAX_YIELDS {
            return self.sleep(state, longest);
        }
        *waits += 1;
        drop(state);
        thread::yield_now();
        self.lock()
    }

    fn sleep<'a>(&self, mut state: Guard<'a>, longest: Duration) -> Guard<'a> {
        state.sleepers += 1;
        let (mut state, _) = self.changed.wait_timeout(state, longest).expect(NEVER_POISONED);
        state.sleepers -= 1;
        state
    }

    fn can_read(&self, stream: &Stream) -> bool {
        stream.reader.is_some() && stream.ahead.len() < self.read_ahead
    }

    fn run_partition<'a>(&'a self, state: Guard<'a>, mut partition: Box<Partition>) -> Guard<'a> {
        drop(state);
        let finished = catch_unwind(AssertUnwindSafe(|| partition.work())).map(|()| partition);
        let mut state = self.lock();
        state.finished_partitions.push(finished);
        self.wake(&state);
        state
    }

    /// Reads and decodes one chunk, holding the lock for neither.
    fn read_and_decode<'a>(&'a self, mut state: Guard<'a>, id: StreamId, workspace: &mut Workspace) -> Guard<'a> {
        let Workspace { chunk, decoder } = workspace;
        let Some(mut reader) = state.streams[id.0].reader.take() else { return state };
        drop(state);
        let read = catch_bug(|| reader.next(chunk)).flatten();
        let has_chunk = matches!(read, Ok(true));

        let mut state = self.lock();
        let stream = &mut state.streams[id.0];
        let number = stream.taken + stream.ahead.len() as u64;
        let purpose = stream.purpose;
        stream.has_ended |= !has_chunk || reader.has_ended();
        if !stream.has_ended {
            stream.reader = Some(reader);
        }
        match read {
            Ok(true) => stream.ahead.push_back(None),
            Ok(false) => {}
            Err(error) => stream.ahead.push_back(Some(Err(error))),
        }
        self.wake(&state);
        if !has_chunk {
            return state;
        }
        let mut batch = state.spare.pop().unwrap_or_default();
        drop(state);
        let decoded = catch_bug(|| match purpose {
            Purpose::DateScan => decoder.decode_records(chunk, &mut batch),
            Purpose::File | Purpose::Pipe => decoder.decode(chunk, &mut batch),
        });

        let mut state = self.lock();
        let stream = &mut state.streams[id.0];
        stream.ahead[(number - stream.taken) as usize] = Some(decoded.map(|()| batch));
        self.wake(&state);
        state
    }
}

/// A panic on another thread must end the run, and not leave it waiting for ever.
fn catch_bug<T>(work: impl FnOnce() -> T) -> Result<T, InputError> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| io::Error::other("this is a bug in Cantab").into())
}
