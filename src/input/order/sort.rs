//! A merge sort of one input, for which the caller lends somewhere to keep what memory cannot.

use std::io::{self, Read, Seek, SeekFrom, Write};

use super::queue::Queue;
use crate::event::{Cell, Nanos, TextRange, TypeId};
use crate::input::batch::{Batch, Role, Row};
use crate::input::chunk::Layout;

/// The bytes in one block of a stored run. A merge holds one block of each.
const BLOCK: usize = 64 << 10;

pub struct Sorter<S> {
    /// The input is newest first, so of two equal times the later record came first.
    reversed: bool,
    budget: usize,
    queue: Queue,
    batches: i64,
    store: Option<S>,
    /// Where each stored run goes on, and where it ends.
    runs: Vec<(u64, u64)>,
    merging: bool,
    /// That of the input, for the merged batches.
    layout: Layout,
}

/// Whether the start of an input falls in time, with few steps the other way.
pub fn is_newest_first(batch: &Batch) -> bool {
    let count = |order| batch.rows.windows(2).filter(|pair| pair[0].time.cmp(&pair[1].time) == order).count();
    !batch.in_order && count(std::cmp::Ordering::Greater) >= 2 + 10 * count(std::cmp::Ordering::Less)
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
            layout: Layout::default(),
        }
    }

    /// Takes the events of a settled batch, and leaves the rest. `open` is called when memory first runs out.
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
            self.store = Some(self.store.take().map_or_else(open, Ok)?);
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
        let (mut block, mut bytes) = (Batch::default(), Vec::new());
        while self.queue.rows() > 0 {
            block.reset(0, 0);
            while block.size() < BLOCK && self.queue.rows() > 0 {
                self.queue.pop(Nanos::MAX, 16, |popped| block.append(popped.batch, popped.rows));
            }
            encode(&block, &mut bytes);
            store.write_all(&bytes)?;
        }
        self.runs.push((start, store.stream_position()?));
        Ok(())
    }

    /// Once all is added: overwrites `batch` with the next events in order, and says whether there were any.
    pub fn next(&mut self, batch: &mut Batch) -> io::Result<bool> {
        if !std::mem::replace(&mut self.merging, true) && self.store.is_some() {
            self.spill()?;
            (0..self.runs.len()).try_for_each(|run| self.load(run))?;
        }
        batch.reset(batch.input, batch.width);
        batch.layout = self.layout.clone();
        while batch.size() < 2 * BLOCK && self.queue.rows() > 0 {
            let mut emptied = None;
            self.queue.pop(Nanos::MAX, 256, |popped| {
                emptied = (popped.rows.end == popped.batch.len()).then_some(popped.rank.unsigned_abs() as usize);
                batch.append(popped.batch, popped.rows);
            });
            emptied.map_or(Ok(()), |run| self.load(run))?;
        }
        Ok(!batch.is_empty())
    }

    /// Queues the next block of a stored run.
    fn load(&mut self, run: usize) -> io::Result<()> {
        let (Some(store), Some((at, end))) = (&mut self.store, self.runs.get_mut(run)) else { return Ok(()) };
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

const ROLES: [Role; 4] = [Role::Typed, Role::Untyped, Role::Heartbeat, Role::Report];

/// A block is its length, then 64-bit words, then its text. It never outlives the process, so it has no version.
fn encode(block: &Batch, out: &mut Vec<u8>) {
    out.clear();
    let mut put = |words: &[u64]| words.iter().for_each(|word| out.extend(word.to_le_bytes()));
    let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
    put(&[0, block.input.into(), block.width as u64, block.len() as u64]);
    for row in &block.rows {
        let labels = pair(row.source.into(), row.role as u32);
        put(&[row.time as u64, row.began as u64, row.line, pair(row.kind.0, row.copies), labels]);
    }
    for cell in &block.cells {
        match *cell {
            Cell::Missing => put(&[0]),
            Cell::Bool(truth) => put(&[1, truth.into()]),
            Cell::Int(integer) => put(&[2, integer as u64]),
            Cell::Float(float) => put(&[3, float.to_bits()]),
            Cell::Spelled(near, digits) => put(&[4, near.to_bits(), pair(digits.start, digits.end)]),
            Cell::Text(text) => put(&[5, pair(text.start, text.end)]),
            Cell::Time(time) => put(&[6, time as u64]),
            Cell::Json(text) => put(&[7, pair(text.start, text.end)]),
        }
    }
    out.extend(block.text.as_bytes());
    let length = out.len() as u64 - 8;
    out[..8].copy_from_slice(&length.to_le_bytes());
}

fn decode(mut bytes: &[u8], block: &mut Batch) -> Option<()> {
    let mut word = || Some(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?));
    let halves = |word: u64| ((word >> 32) as u32, word as u32);
    let range = |word: u64| TextRange { start: halves(word).0, end: halves(word).1 };
    block.reset(word()? as u32, word()? as usize);
    for _ in 0..word()? {
        let (time, began, line) = (word()? as Nanos, word()? as Nanos, word()?);
        let ((kind, copies), (source, role)) = (halves(word()?), halves(word()?));
        let role = *ROLES.get(role as usize)?;
        block.rows.push(Row {
            time,
            began,
            line,
            kind: TypeId(kind),
            copies,
            source: source as u16,
            role,
            stamped: false,
        });
    }
    for _ in 0..block.len() * block.width {
        block.cells.push(match word()? {
            0 => Cell::Missing,
            1 => Cell::Bool(word()? == 1),
            2 => Cell::Int(word()? as i64),
            3 => Cell::Float(f64::from_bits(word()?)),
            4 => Cell::Spelled(f64::from_bits(word()?), range(word()?)),
            5 => Cell::Text(range(word()?)),
            6 => Cell::Time(word()? as Nanos),
            _ => Cell::Json(range(word()?)),
        });
    }
    block.text.push_str(str::from_utf8(bytes).ok()?);
    Some(())
}
