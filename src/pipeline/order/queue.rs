//! Events that wait for their turn, as a heap of sorted batches. Batches that do not overlap come out whole.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use crate::codec::Batch;
use crate::event::Nanos;

const MAX_SPARE: usize = 8;

/// Where a batch's next row comes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    time: Nanos,
    input: u32,
    /// Among the batches of its input.
    rank: i64,
}

struct QueuedBatch {
    key: Key,
    next: usize,
    /// The bytes of one row, on average.
    row_size: usize,
    batch: Box<Batch>,
}

/// The earliest is the greatest, and so the top of the heap.
impl Ord for QueuedBatch {
    fn cmp(&self, other: &QueuedBatch) -> Ordering {
        other.key.cmp(&self.key)
    }
}

impl PartialOrd for QueuedBatch {
    fn partial_cmp(&self, other: &QueuedBatch) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for QueuedBatch {
    fn eq(&self, other: &QueuedBatch) -> bool {
        self.key == other.key
    }
}

impl Eq for QueuedBatch {}

/// Some rows of a batch that is in the queue.
pub struct Rows<'a> {
    pub batch: &'a Batch,
    pub rows: Range<usize>,
    pub rank: i64,
}

#[derive(Default)]
pub struct Queue {
    batches: BinaryHeap<QueuedBatch>,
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
        let mut queued =
            QueuedBatch { key: Key { time: first.time, input: batch.input, rank }, next: 0, row_size, batch };
        self.rows += queued.batch.len();
        self.bytes += queued.batch.len() * row_size;
        self.shrink(&mut queued);
        self.batches.push(queued);
    }

    /// The time and the input of the next event.
    pub fn peek(&self) -> Option<(Nanos, u32)> {
        self.batches.peek().map(|queued| (queued.key.time, queued.key.input))
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes the next row, and up to `max_rows` in all that follow it in its batch and are not after `limit`.
    pub fn pop(&mut self, limit: Nanos, max_rows: usize, take: impl FnOnce(Rows<'_>)) {
        self.offer(limit, max_rows, |popped| {
            let count = popped.rows.len();
            take(popped);
            count
        });
    }

    /// A `pop` in which `take` says how many of the rows it took.
    pub fn offer(&mut self, limit: Nanos, max_rows: usize, take: impl FnOnce(Rows<'_>) -> usize) {
        // The second in a binary heap is a child of the first.
        let second = self.batches.as_slice().iter().skip(1).take(2).map(|queued| queued.key).min();
        let Some(mut queued) = self.batches.peek_mut() else { return };
        let Key { input, rank, .. } = queued.key;
        let bound = match second {
            Some(second) if (input, rank) < (second.input, second.rank) => second.time.min(limit),
            Some(second) => second.time.saturating_sub(1).min(limit),
            None => limit,
        };
        let rows = &queued.batch.rows[queued.next..];
        let rows = &rows[..max_rows.clamp(1, rows.len())];
        let count = if rows[rows.len() - 1].time <= bound {
            rows.len()
        } else {
            1 + rows[1..].iter().take_while(|row| row.time <= bound).count()
        };
        let count = take(Rows { batch: &queued.batch, rows: queued.next..queued.next + count, rank });
        queued.next += count;
        self.rows -= count;
        self.bytes -= count * queued.row_size;
        match queued.batch.rows.get(queued.next).map(|row| row.time) {
            Some(time) if second.is_some_and(|second| second.time < time) && Queue::is_sparse(&queued) => {
                let mut queued = PeekMut::pop(queued);
                queued.key.time = time;
                self.shrink(&mut queued);
                self.batches.push(queued);
            }
            Some(time) => queued.key.time = time,
            None => {
                let batch = PeekMut::pop(queued).batch;
                self.recycle(batch);
            }
        }
    }

    /// The waiting rows of each batch, in order of rank.
    pub fn waiting(&self) -> Vec<Rows<'_>> {
        let mut waiting: Vec<_> = (self.batches.iter())
            .map(|queued| Rows { batch: &queued.batch, rows: queued.next..queued.batch.len(), rank: queued.key.rank })
            .collect();
        waiting.sort_by_key(|waiting| waiting.rank);
        waiting
    }

    /// Removes the latest event of `input`.
    pub fn remove_latest(&mut self, input: u32) {
        let mut batches = std::mem::take(&mut self.batches).into_vec();
        let of_input = batches.iter_mut().filter(|queued| queued.key.input == input);
        if let Some(queued) = of_input.max_by_key(|queued| queued.batch.rows.last().map(|row| row.time)) {
            let batch = &mut queued.batch;
            batch.rows.pop();
            batch.cells.truncate(batch.len() * batch.width);
            self.rows -= 1;
            self.bytes -= queued.row_size;
        }
        batches.retain(|queued| queued.next < queued.batch.len());
        self.batches = batches.into();
    }

    /// `change` keeps a batch's rows and their times.
    pub fn change_each(&mut self, mut change: impl FnMut(&mut Batch)) {
        let mut batches = std::mem::take(&mut self.batches).into_vec();
        for queued in &mut batches {
            change(&mut queued.batch);
        }
        self.batches = batches.into();
    }

    fn is_sparse(queued: &QueuedBatch) -> bool {
        queued.batch.capacity() > 8 * (queued.batch.len() - queued.next) * queued.row_size
    }

    /// A few stragglers must not keep a large batch's memory.
    fn shrink(&mut self, queued: &mut QueuedBatch) {
        if Queue::is_sparse(queued) {
            let mut small = Box::<Batch>::default();
            small.append(&queued.batch, queued.next..queued.batch.len());
            small.layout = queued.batch.layout.clone();
            self.recycle(std::mem::replace(&mut queued.batch, small));
            queued.next = 0;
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
