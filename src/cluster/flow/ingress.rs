//! Reads what producers publish, puts it in time order, and deals it out by key. Only this task decides that time has
//! passed, and it goes by when its stream stored each record, so a failover further on can only cause a delay.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use super::link::{Entry, Outbox};
use super::place::{INPUT, Mark};
use super::rulebook::{Routing, Rulebook, Shelf};
use super::wire::{Broken, MAX_COUNT, seal, unseal};
use super::{Charter, Checkpoint, Edition, Output, Record, RecordKind, Report, Task, TaskId};
use crate::codec::{Batch, Chunk, Decoder, FormatHint, Problem, ProblemKind};
use crate::event::time::SECOND;
use crate::event::{Event, Nanos, OwnedEvent};
use crate::pipeline::{Consumer, GracePeriod, HeldEvent, InputKind, OrderState, Sequencer, StreamDecoder};

/// The most that one message's rows may take once they have their columns' names.
const MOST_DECODED_TEXT: usize = 64 << 20;
/// Ticks come several times in this span. Without any, the stream cannot have been taking events either.
const OUTAGE: Nanos = 3 * SECOND / 4;
/// After an outage the clock waits for as long again, up to this, so that producers can send what they could not.
const GRACE: Nanos = 5 * SECOND;
/// The least time between two states that can be saved, and what each held event adds to it.
const SAVE_AFTER: Nanos = SECOND;
const SAVE_AFTER_EACH: Nanos = 20_000;
/// About the bytes that an entry has besides its body.
const ENTRY_OVERHEAD: usize = 16;
/// How many problems of a kind are logged before only every tenfold count is.
const SHOWN: u64 = 5;

#[derive(Serialize, Deserialize)]
pub struct Saved {
    pub edition: Edition,
    position: u64,
    dealt: Dealt,
    outbox: Outbox,
    /// The sequencer's time, its newest event's, and the wall times of the last arrival and the last record.
    times: [Nanos; 4],
    sources: Vec<(String, Nanos)>,
    /// In time order.
    held: Vec<SavedEvent>,
}

#[derive(Serialize, Deserialize)]
struct SavedEvent {
    name: String,
    began: Nanos,
    time: Nanos,
    json: String,
    copies: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Dealt {
    mark: Mark,
    steps: u64,
    read: u64,
    rejected: u64,
    late: u64,
}

struct Dealer {
    book: Arc<Rulebook>,
    partitions: u16,
    dealt: Dealt,
    outbox: Outbox,
    routing: Routing,
    /// The record that is being read.
    sequence: u64,
    caveats: u64,
    warnings: Vec<(String, String)>,
    /// About how many bytes this round has made, and how many it may.
    round_size: usize,
    round_limit: usize,
    /// Set at the limit. The sequencer then stops before its next event.
    is_round_full: Arc<AtomicBool>,
    /// The sequencer gives all copies of a repeated event at once. These are the ones that the round had no room for.
    copies_left: Option<(OwnedEvent, u32)>,
}

struct Pause {
    grace: GracePeriod,
    until: Nanos,
}

pub struct Ingress {
    shelf: Arc<Shelf>,
    max_message: usize,
    dealer: Dealer,
    decoder: Decoder,
    chunk: Chunk,
    sequencer: Sequencer,
    /// What the sequencer started with.
    held: Vec<HeldEvent>,
    now: Nanos,
    pause: Option<Pause>,
    saved: Saved,
    /// A round has ended before all that the last record let go was dealt.
    is_releasing: bool,
}

impl Ingress {
    pub fn new(charter: &Charter, shelf: Arc<Shelf>, saved: Option<Saved>) -> Result<Ingress, Broken> {
        let saved = saved.unwrap_or_else(|| Saved {
            edition: charter.edition.clone(),
            position: charter.first_event - 1,
            dealt: Dealt { mark: Mark::START, steps: 0, read: 0, rejected: 0, late: 0 },
            outbox: Outbox::default(),
            times: [Nanos::MIN, Nanos::MIN, 0, 0],
            sources: Vec::new(),
            held: Vec::new(),
        });
        let (Dealt { steps, read, rejected, late, .. }, wall) = (saved.dealt, saved.times[3]);
        if steps.max(read).max(rejected).max(late) > MAX_COUNT || !(0..Nanos::MAX - GRACE).contains(&wall) {
            return Err(Broken::inconsistent_checkpoint());
        }
        let book = shelf.get(&saved.edition)?;
        let held = saved
            .held
            .iter()
            .map(|event| HeldEvent::of_json(&event.name, event.began, event.time, event.copies, event.json.clone()));
        let held: Vec<HeldEvent> = held.collect();
        let ([time, newest, last_arrival, wall], sources) = (saved.times, saved.sources.clone());
        let position = OrderState { time, newest, last_arrival, wall, sources, held: held.len() as u64 };
        let mut ingress = Ingress {
            shelf,
            max_message: charter.max_message,
            decoder: Decoder::new(Arc::clone(&book.plan)),
            chunk: Chunk::default(),
            sequencer: Sequencer::new(Arc::clone(&book.plan), book.edition.clock.order()),
            held,
            now: wall,
            pause: None,
            dealer: Dealer {
                book,
                partitions: charter.partitions,
                dealt: saved.dealt,
                outbox: saved.outbox.clone(),
                routing: Routing::default(),
                sequence: saved.position,
                caveats: 0,
                warnings: Vec::new(),
                round_size: 0,
                round_limit: charter.round_limit(),
                is_round_full: Arc::default(),
                copies_left: None,
            },
            saved,
            is_releasing: false,
        };
        ingress.resume(&position, None);
        Ok(ingress)
    }

    /// Brings `held` up to date, and gives the rest of the sequencer's state.
    fn suspend(&mut self) -> OrderState {
        let position = self.sequencer.state(self.now);
        self.held.extend(self.sequencer.newly_held());
        self.held.sort_by_key(|held| held.time);
        self.held.drain(..self.held.len() - position.held as usize);
        position
    }

    /// Starts a new sequencer. Its clock stands still until the wall time `until`, if that is given.
    fn resume(&mut self, position: &OrderState, until: Option<Nanos>) {
        let book = &self.dealer.book;
        self.sequencer = Sequencer::new(Arc::clone(&book.plan), book.edition.clock.order());
        self.sequencer.add_input("events", InputKind::Live);
        self.sequencer.pause_on(Arc::clone(&self.dealer.is_round_full));
        let grace = self.sequencer.resume(position, &self.held, until.unwrap_or(Nanos::MIN));
        self.pause = match (grace, until) {
            (Some(grace), Some(until)) => Some(Pause { grace, until }),
            (Some(grace), None) => {
                self.sequencer.end_grace(&grace, self.now);
                None
            }
            (None, _) => None,
        };
    }

    /// Goes on from the state that it saves, exactly as a worker that takes over would. Whatever saving leaves out is
    /// then left out for both, at the same record.
    fn save_here(&mut self) {
        let position = self.suspend();
        let held = self.held.iter().map(|event| SavedEvent {
            name: event.name.to_string(),
            began: event.began,
            time: event.time,
            json: event.text().into(),
            copies: event.copies,
        });
        self.saved = Saved {
            edition: self.dealer.book.edition.clone(),
            position: self.dealer.sequence,
            dealt: self.dealer.dealt,
            outbox: self.dealer.outbox.emptied(),
            times: [position.time, position.newest, position.last_arrival, position.wall],
            sources: position.sources.clone(),
            held: held.collect(),
        };
        self.resume(&position, None);
    }

    fn paused_until(&self) -> Option<Nanos> {
        self.pause.as_ref().map(|pause| pause.until).filter(|until| self.now < *until)
    }

    fn is_due_to_save(&self) -> bool {
        let (saved, interval) = (&self.saved, SAVE_AFTER + SAVE_AFTER_EACH * self.sequencer.held() as Nanos);
        self.pause.is_none() && self.now - saved.times[3] >= interval
    }

    fn pass_time(&mut self, now: Nanos) {
        let gap = now - self.now;
        let until = now + gap.min(GRACE);
        match &mut self.pause {
            _ if gap < OUTAGE => {}
            Some(pause) if self.now < pause.until => pause.until = pause.until.max(until),
            _ => {
                let position = self.suspend();
                self.resume(&position, Some(until));
            }
        }
        self.now = now;
        self.pause.take_if(|pause| now >= pause.until && self.sequencer.end_grace(&pause.grace, now));
    }

    /// Each message is read by itself, so that nothing depends on those before a checkpoint.
    fn read(&mut self, payload: &[u8]) {
        let mut stream = StreamDecoder::new(&self.dealer.book.plan, 0, FormatHint::UNNAMED);
        let mut batch = self.sequencer.spare();
        self.chunk.set(payload);
        self.chunk.max_text = Some(MOST_DECODED_TEXT);
        match stream.decode(&mut self.chunk, true, &mut self.decoder, &mut batch, self.now) {
            Ok(true) => {}
            Ok(false) => return,
            Err(unreadable) => batch = Batch::of_problem(0, unreadable.into()),
        }
        self.dealer.dealt.read += batch.len() as u64;
        self.sequencer.push(batch, self.now, &mut self.dealer);
    }

    /// Deals the events whose turn has come, until the round is full.
    fn release(&mut self) {
        self.dealer.deal_copies_left();
        if !self.dealer.is_round_full() {
            self.sequencer.release(self.now, &mut self.dealer);
        }
        self.is_releasing = self.dealer.is_round_full();
        if !self.is_releasing && self.is_due_to_save() {
            self.save_here();
        }
    }

    /// Events that wait for their turn go to the new rules.
    fn change_rules(&mut self, sealed: &[u8]) -> Result<(), Broken> {
        let book = self.shelf.get(&unseal(sealed)?)?;
        let position = self.suspend();
        self.decoder = Decoder::new(Arc::clone(&book.plan));
        self.dealer.book = book;
        self.resume(&position, self.paused_until());

        let last = self.dealer.dealt.mark;
        let mark =
            self.dealer.step(if last == Mark::instant(last.time) { last.time.saturating_add(1) } else { last.time });
        for partition in (0..self.dealer.partitions).map(TaskId::Partition) {
            self.dealer.outbox.write(partition, 0, &Entry::Change { mark, edition: sealed });
        }
        Ok(())
    }
}

impl Task for Ingress {
    fn take(&mut self, record: Record<'_>) -> Result<(), Broken> {
        self.dealer.sequence = record.sequence;
        // A new leader's clock may be behind the old one's.
        self.pass_time(record.stored.max(self.now));
        match record.kind {
            RecordKind::Data => self.read(record.payload),
            RecordKind::Rules => self.change_rules(record.payload)?,
            RecordKind::Tick => {}
        }
        self.release();
        Ok(())
    }

    fn settle(&mut self, _: &AtomicU64) -> Result<Output, Broken> {
        if self.is_releasing {
            self.release();
        }
        self.dealer.round_size = 0;
        self.dealer.is_round_full.store(false, Ordering::Relaxed);
        let Dealer { outbox, partitions, dealt, warnings, .. } = &mut self.dealer;
        let pack = |to| outbox.pack((TaskId::Ingress, TaskId::Partition(to)), &[dealt.mark], self.max_message);
        let parcels = (0..*partitions).filter_map(pack).collect();
        Ok(Output { parcels, warnings: std::mem::take(warnings), ..Output::default() })
    }

    fn has_work_left(&self) -> bool {
        self.is_releasing
    }

    fn mark(&self) -> Mark {
        self.dealer.dealt.mark
    }

    fn save(&self, _: u64) -> Checkpoint {
        Checkpoint { position: self.saved.position, state: seal(&self.saved) }
    }

    fn report(&self) -> Report {
        let Dealt { mark, read, rejected, late, .. } = self.dealer.dealt;
        let paused = self.paused_until().map(|_| "the clock waits for producers to catch up after an outage".into());
        let (held, hold_up) = (self.sequencer.held() as u64, self.sequencer.hold_up().or(paused));
        Report { clock: mark.clock(), held, read, rejected, late, hold_up, ..Report::default() }
    }
}

impl Dealer {
    fn step(&mut self, time: Nanos) -> Mark {
        self.dealt.steps += 1;
        self.dealt.mark = Mark { time, step: self.dealt.steps };
        self.dealt.mark
    }

    fn is_round_full(&self) -> bool {
        self.is_round_full.load(Ordering::Relaxed)
    }

    fn deal(&mut self, event: &Event<'_>) {
        let mark = self.step(event.header.time);
        // An event that no rule reads counts too, since it takes time.
        self.round_size += ENTRY_OVERHEAD;
        self.book.route(event, self.partitions, &mut self.routing, |partition, level, body| {
            self.outbox.write(TaskId::Partition(partition), 0, &Entry::Item { level, mark, lineage: INPUT, body });
            self.round_size += body.len();
        });
        self.is_round_full.store(self.round_size >= self.round_limit, Ordering::Relaxed);
    }

    fn deal_copies_left(&mut self) {
        let Some((event, mut count)) = self.copies_left.take() else { return };
        while count > 0 && !self.is_round_full() {
            self.deal(&event.view());
            count -= 1;
        }
        self.copies_left = (count > 0).then_some((event, count));
    }
}

impl Consumer for Dealer {
    fn event(&mut self, event: &Event<'_>) {
        if !self.is_round_full() {
            return self.deal(event);
        }
        let copy = || OwnedEvent { header: event.header, cells: event.cells.into(), text: event.text.into() };
        let (_, count) = self.copies_left.get_or_insert_with(|| (copy(), 0));
        *count += 1;
    }

    fn advance(&mut self, time: Nanos) {
        self.dealt.mark = self.dealt.mark.max(Mark::instant(time));
    }

    fn problem(&mut self, problem: &Problem) {
        let count = match problem.kind {
            ProblemKind::Rejected => &mut self.dealt.rejected,
            ProblemKind::Late { .. } => &mut self.dealt.late,
            ProblemKind::Warning(_) => &mut self.caveats,
        };
        *count += 1;
        if *count <= SHOWN || 10_u64.pow(count.ilog10()) == *count {
            let so_far = if *count > SHOWN { format!(" ({count} so far)") } else { String::new() };
            let cause = format!("message {}, line {}: {}{so_far}", self.sequence, problem.origin.line, problem.cause);
            self.warnings.push((cause, problem.help.to_string()));
        }
    }
}
