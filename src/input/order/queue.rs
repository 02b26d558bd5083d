//! Events that wait for their turn, as a heap of sorted batches. Batches that do not overlap leave it whole.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use crate::event::Nanos;
use crate::input::batch::Batch;

const MAX_SPARE: usize = 8;

struct Run {
    /// The time of its next row, and then what breaks a tie: its input, and its rank within that.
    key: (Nanos, u32, i64),
    next: usize,
    /// The bytes of one row, on average.
    row_size: usize,
    batch: Box<Batch>,
}

impl Ord for Run {
    fn cmp(&self, other: &Run) -> Ordering {
        other.key.cmp(&self.key)
    }
}

impl PartialOrd for Run {
    fn partial_cmp(&self, other: &Run) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Run {
    fn eq(&self, other: &Run) -> bool {
        self.key == other.key
    }
}

impl Eq for Run {}

/// The rows that [`Queue::pop`] hands out.
pub struct Popped<'a> {
    pub batch: &'a Batch,
    pub rows: Range<usize>,
    pub rank: i64,
}

#[derive(Default)]
pub struct Queue {
    runs: BinaryHeap<Run>,
    bytes: usize,
    rows: usize,
    #[expect(clippy::vec_box, reason = "the boxes themselves are used again")]
    spare: Vec<Box<Batch>>,
}

impl Queue {
    /// `batch` is in time order. Between equal times of one input, the lower `rank` goes first.
    pub fn push(&mut self, batch: Box<Batch>, rank: i64) {
        let Some(first) = batch.rows.first() else { return self.recycle(batch) };
        let row_size = (batch.size() + size_of::<Batch>()).div_ceil(batch.len());
        let mut run = Run { key: (first.time, batch.input, rank), next: 0, row_size, batch };
        self.rows += run.batch.len();
        self.bytes += run.batch.len() * row_size;
        self.shrink(&mut run);
        self.runs.push(run);
    }

    /// The time and the input of the next event.
    pub fn peek(&self) -> Option<(Nanos, u32)> {
        self.runs.peek().map(|run| (run.key.0, run.key.1))
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes the next row, and up to `most` in all that follow it in its batch and are not after `limit`.
    pub fn pop(&mut self, limit: Nanos, most: usize, take: impl FnOnce(Popped<'_>)) {
        self.offer(limit, most, |popped| {
            let count = popped.rows.len();
            take(popped);
            count
        });
    }

    /// A `pop` in which `take` says how many of the rows it took.
    pub fn offer(&mut self, limit: Nanos, most: usize, take: impl FnOnce(Popped<'_>) -> usize) {
        // The second in a binary heap is a child of the first.
        let rival = self.runs.as_slice().iter().skip(1).take(2).map(|run| run.key).min();
        let Some(mut run) = self.runs.peek_mut() else { return };
        let (_, input, rank) = run.key;
        let bound = match rival {
            Some((time, other_input, other_rank)) if (input, rank) < (other_input, other_rank) => time.min(limit),
            Some((time, ..)) => time.saturating_sub(1).min(limit),
            None => limit,
        };
        let rows = &run.batch.rows[run.next..];
        let rows = &rows[..most.clamp(1, rows.len())];
        let count = match rows[rows.len() - 1].time <= bound {
            true => rows.len(),
            false => 1 + rows[1..].iter().take_while(|row| row.time <= bound).count(),
        };
        let count = take(Popped { batch: &run.batch, rows: run.next..run.next + count, rank });
        run.next += count;
        self.rows -= count;
        self.bytes -= count * run.row_size;
        match run.batch.rows.get(run.next).map(|row| row.time) {
            Some(time) if rival.is_some_and(|rival| rival.0 < time) && Queue::is_sparse(&run) => {
                let mut run = PeekMut::pop(run);
                run.key.0 = time;
                self.shrink(&mut run);
                self.runs.push(run);
            }
            Some(time) => run.key.0 = time,
            None => {
                let batch = PeekMut::pop(run).batch;
                self.recycle(batch);
            }
        }
    }

    /// The waiting rows of each batch whose rank is above `rank`, in order of rank.
    pub fn waiting_after(&self, rank: i64) -> Vec<Popped<'_>> {
        let later = self.runs.iter().filter(|run| run.key.2 > rank);
        let mut waiting: Vec<_> =
            later.map(|run| Popped { batch: &run.batch, rows: run.next..run.batch.len(), rank: run.key.2 }).collect();
        waiting.sort_by_key(|waiting| waiting.rank);
        waiting
    }

    /// `change` keeps a batch's rows and their times.
    pub fn change_each(&mut self, mut change: impl FnMut(&mut Batch)) {
        let mut runs = std::mem::take(&mut self.runs).into_vec();
        runs.iter_mut().for_each(|run| change(&mut run.batch));
        self.runs = runs.into();
    }

    fn is_sparse(run: &Run) -> bool {
        run.batch.footprint() > 8 * (run.batch.len() - run.next) * run.row_size
    }

    /// A few stragglers must not keep a large batch's memory.
    fn shrink(&mut self, run: &mut Run) {
        if Queue::is_sparse(run) {
            let mut small = Box::<Batch>::default();
            small.append(&run.batch, run.next..run.batch.len());
            small.layout = run.batch.layout.clone();
            self.recycle(std::mem::replace(&mut run.batch, small));
            run.next = 0;
        }
    }

    fn recycle(&mut self, batch: Box<Batch>) {
        if self.spare.len() < MAX_SPARE {
            self.spare.push(batch);
        }
    }

    /// A batch whose buffers can be used again.
    pub fn spare(&mut self) -> Box<Batch> {
        self.spare.pop().unwrap_or_default()
    }
}
