//! An external merge sort of one input. The caller provides the temporary file.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use super::queue::Queue;
use super::sort_block::{decode, encode};
use crate::codec::{Batch, LayoutId};
use crate::event::Nanos;

/// The bytes in one block of a stored run. A merge holds one block of each.
const BLOCK: usize = 64 << 10;

pub struct Sorter<S> {
    /// The input is newest first, so of two equal times the later record came first.
    reversed: bool,
    budget: usize,
    queue: Queue,
    batches: i64,
    store: Option<S>,
    /// The bytes of each stored run that have not been loaded.
    runs: Vec<Range<u64>>,
    merging: bool,
    /// That of the input, for the merged batches.
    layout: LayoutId,
}

/// Whether the start of an input falls in time, with few steps the other way.
pub fn is_newest_first(times: &[Nanos]) -> bool {
    let falls = times.windows(2).filter(|pair| pair[1] < pair[0]).count();
    let rises = times.windows(2).filter(|pair| pair[1] > pair[0]).count();
    falls >= 2 + 10 * rises
}

impl<S: Read + Write + Seek> Sorter<S> {
    /// It holds about `budget` bytes of events.
    pub fn new(reversed: bool, budget: usize) -> Sorter<S> {
        Sorter {
            reversed,
            budget,
            queue: Queue::default(),
            batches: 0,
            store: None,
            runs: Vec::new(),
            merging: false,
            layout: LayoutId::default(),
        }
    }

    /// Takes the events of a resolved batch, and leaves the rest. `open` is called when memory first runs out.
    pub fn add(&mut self, batch: &mut Box<Batch>, open: impl FnOnce() -> io::Result<S>) -> io::Result<()> {
        let mut taken = std::mem::replace(batch, self.queue.spare());
        batch.reset(taken.input, taken.width);
        batch.problems = std::mem::take(&mut taken.problems);
        batch.new_types = std::mem::take(&mut taken.new_types);
        batch.new_fields = std::mem::take(&mut taken.new_fields);
        if !taken.is_empty() {
            self.layout = taken.layout.clone();
        }
        if self.reversed || !taken.in_order {
            let mut order: Vec<u32> = (0..taken.len() as u32).collect();
            if self.reversed {
                order.reverse();
            }
            taken.sort(&mut order);
        }
        self.batches += 1;
        self.queue.push(taken, self.rank(self.batches));
        if self.queue.bytes() > self.budget {
            if self.store.is_none() {
                self.store = Some(open()?);
            }
            self.spill()?;
        }
        Ok(())
    }

    fn rank(&self, position: i64) -> i64 {
        if self.reversed { -position } else { position }
    }

    fn spill(&mut self) -> io::Result<()> {
        let Some(store) = &mut self.store else { return Ok(()) };
        let start = store.seek(SeekFrom::End(0))?;
        let mut block = Batch::default();
        let mut bytes = Vec::new();
        while self.queue.rows() > 0 {
            block.reset(0, 0);
            while block.size() < BLOCK && self.queue.rows() > 0 {
                self.queue.pop(Nanos::MAX, 16, |popped| block.append(popped.batch, popped.rows));
            }
            encode(&block, &mut bytes);
            store.write_all(&bytes)?;
        }
        self.runs.push(start..store.stream_position()?);
        Ok(())
    }

    /// Once all is added: overwrites `batch` with the next events in order, and says whether there were any.
    pub fn next(&mut self, batch: &mut Batch) -> io::Result<bool> {
        if !self.merging {
            self.merging = true;
            self.spill()?;
            for run in 0..self.runs.len() {
                self.load(run)?;
            }
        }
        batch.reset(batch.input, batch.width);
        batch.layout = self.layout.clone();
        while batch.size() < 2 * BLOCK && self.queue.rows() > 0 {
            let mut emptied = None;
            self.queue.pop(Nanos::MAX, 256, |popped| {
                if popped.rows.end == popped.batch.len() {
                    emptied = Some(popped.rank.unsigned_abs() as usize);
                }
                batch.append(popped.batch, popped.rows);
            });
            if let Some(run) = emptied {
                self.load(run)?;
            }
        }
        Ok(!batch.is_empty())
    }

    /// Queues the next block of a stored run.
    fn load(&mut self, run: usize) -> io::Result<()> {
        let (Some(store), Some(Range { start: at, end })) = (&mut self.store, self.runs.get_mut(run)) else {
            return Ok(());
        };
        if at < end {
            store.seek(SeekFrom::Start(*at))?;
            let mut length = [0; 8];
            store.read_exact(&mut length)?;
            let mut bytes = vec![0; u64::from_le_bytes(length) as usize];
            store.read_exact(&mut bytes)?;
            *at += 8 + bytes.len() as u64;
            let mut block = self.queue.spare();
            decode(&bytes, &mut block).ok_or_else(|| io::Error::other("the sort's temporary file was changed"))?;
            self.queue.push(block, self.rank(run as i64));
        }
        Ok(())
    }
}
