//! Measures how long a pipe's writer keeps its reader waiting. The reader's own slowness does not count.

use std::io::{self, Read};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

#[derive(Clone, Default)]
pub struct WriterWait(Arc<Mutex<Waited>>);

#[derive(Default)]
struct Waited {
    in_past_reads: Duration,
    current_read_began: Option<Instant>,
}

impl WriterWait {
    /// It includes a read that is still waiting.
    pub fn total(&self) -> Duration {
        let waited = self.lock();
        waited.in_past_reads + waited.current_read_began.map_or(Duration::ZERO, |began| began.elapsed())
    }

    pub(super) fn measure<R: Read>(self, pipe: R) -> TimedReader<R> {
        TimedReader { pipe, wait: self }
    }

    fn lock(&self) -> MutexGuard<'_, Waited> {
        self.0.lock().expect("no thread panics while it holds the lock")
    }
}

pub(super) struct TimedReader<R> {
    pipe: R,
    wait: WriterWait,
}

impl<R: Read> Read for TimedReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let began = Instant::now();
        self.wait.lock().current_read_began = Some(began);
        let result = self.pipe.read(buffer);
        let mut waited = self.wait.lock();
        waited.current_read_began = None;
        waited.in_past_reads += began.elapsed();
        result
    }
}
