//! Runs every rule for the keys of one partition, with an engine for each level of the cascade.
//!
//! A level takes events only as far as the ingress and every partition's earlier levels have got, so it sees them in
//! the order of a single run, and rings no timer that something on its way could cancel.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use super::link::{Entry, Inbox, Outbox};
use super::place::{Lineages, Mark, Trigger, Waiting};
use super::rulebook::{Routing, Rulebook, Shelf};
use super::wire::{Broken, MAX_COUNT, append, seal, unseal};
use super::{Charter, Checkpoint, Edition, Output, Record, Report, Task, TaskId};
use crate::engine::{Detection, Engine, Snapshot};
use crate::event::Value;
use crate::syntax::Sources;

/// Each level has a rule, and no rule is this short.
const MAX_LEVELS: usize = Sources::MAX_BYTES / 12;

#[derive(Serialize, Deserialize)]
pub struct Saved {
    edition: Edition,
    post: Post,
    /// By level, each with its own format's version.
    engines: Vec<Vec<u8>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Post {
    inbox: Inbox,
    outbox: Outbox,
    /// By level. Partitions that have passed a change of rules may send for levels that do not exist here yet.
    waiting: Vec<Waiting>,
    /// How far each level has run.
    reached: Vec<Mark>,
    changes: VecDeque<(Mark, Vec<u8>)>,
    overflows: u64,
}

fn at_level(waiting: &mut Vec<Waiting>, level: usize) -> &mut Waiting {
    if waiting.len() <= level {
        waiting.resize_with(level + 1, Waiting::default);
    }
    &mut waiting[level]
}

pub struct Partition {
    own: u16,
    partitions: u16,
    max_message: usize,
    /// For each level.
    round_limit: usize,
    /// A level has stopped short of its limit.
    has_work_left: bool,
    shelf: Arc<Shelf>,
    book: Arc<Rulebook>,
    engines: Vec<Engine>,
    post: Post,
    warnings: Vec<(String, String)>,
}

impl Partition {
    pub fn new(own: u16, charter: &Charter, shelf: Arc<Shelf>, saved: Option<Saved>) -> Result<Partition, Broken> {
        let book = shelf.get(saved.as_ref().map_or(&charter.edition, |saved| &saved.edition))?;
        let (engines, post) = match saved {
            Some(Saved { engines, post, .. }) => {
                if engines.len() != book.depth || post.reached.len() != book.depth || post.overflows > MAX_COUNT {
                    return Err(Broken::inconsistent_checkpoint());
                }
                let restore = |bytes: &Vec<u8>| restore(&book, &Snapshot::from_bytes(bytes)?);
                (engines.iter().map(restore).collect::<Result<_, _>>()?, post)
            }
            None => {
                let post = Post { reached: vec![Mark::START; book.depth], ..Post::default() };
                ((0..book.depth).map(|_| book.engine()).collect(), post)
            }
        };
        let Charter { partitions, max_message, .. } = *charter;
        Ok(Partition {
            own,
            partitions,
            max_message,
            round_limit: charter.round_limit(),
            has_work_left: false,
            shelf,
            book,
            engines,
            post,
            warnings: Vec::new(),
        })
    }

    fn others(&self) -> impl Iterator<Item = TaskId> + use<> {
        let own = self.own;
        (0..self.partitions).filter(move |other| *other != own).map(TaskId::Partition)
    }

    /// Everything for the level has come, up to here.
    fn limit(&self, level: usize) -> Mark {
        let post = &self.post;
        let change = post.changes.front().map_or(Mark::END, |(mark, _)| *mark);
        match level.checked_sub(1) {
            None => post.inbox.progress(TaskId::Ingress, 0).min(change),
            Some(below) => {
                self.others().map(|other| post.inbox.progress(other, below)).fold(post.reached[below], Mark::min)
            }
        }
    }

    fn run_level(&mut self, level: usize, steps: &AtomicU64) -> Result<(), Broken> {
        let mut limit = self.limit(level).max(self.post.reached[level]);
        let engine = &mut self.engines[level];
        let mut courier = Courier {
            book: &self.book,
            own: self.own,
            partitions: self.partitions,
            lane: level as u32,
            post: &mut self.post,
            warnings: &mut self.warnings,
            lineages: Lineages::default(),
            routing: Routing::default(),
            steps,
            bytes: 0,
        };
        while let Some(item) = at_level(&mut courier.post.waiting, level).pop_through(limit) {
            let (event, rules) = self.book.unpack(&item)?;
            engine.advance_to(item.mark.time.saturating_sub(1), &mut |detection| courier.on_timer(detection));
            let trigger = Trigger::Event { lineage: &item.lineage };
            engine.push_to(&event.view(), &rules, &mut |detection| courier.carry(detection, item.mark, trigger));
            steps.fetch_add(1, Ordering::Relaxed);
            if courier.bytes >= self.round_limit && item.mark < limit {
                limit = item.mark.max(courier.post.reached[level]);
                self.has_work_left = true;
            }
        }
        engine.advance_to(limit.rung_through(), &mut |detection| courier.on_timer(detection));
        self.post.reached[level] = limit;
        Ok(())
    }

    /// An unchanged rule keeps its key and so its partition, but it may move to another level.
    fn change_rules(&mut self, mark: Mark, sealed: &[u8]) -> Result<(), Broken> {
        let book = self.shelf.get(&unseal(sealed)?)?;
        let snapshots: Vec<Snapshot> = self.engines.iter().map(Engine::save).collect();
        let (old, new) = (self.book.levels_by_name(), book.levels_by_name());
        let engine = |level| {
            let moves_here = |from, name: &str| old.get(name) == Some(&from) && new.get(name) == Some(&level);
            restore(&book, &Snapshot::gather(&snapshots, moves_here))
        };
        self.engines = (0..book.depth).map(engine).collect::<Result<_, _>>()?;
        self.post.reached = vec![mark; book.depth];
        self.book = book;
        Ok(())
    }
}

fn restore(book: &Rulebook, snapshot: &Snapshot) -> Result<Engine, Broken> {
    Ok(Engine::restore(Arc::clone(&book.staged), book.engine_options(), snapshot)?.0)
}

impl Task for Partition {
    fn take(&mut self, record: Record<'_>) -> Result<(), Broken> {
        let Post { inbox, waiting, changes, .. } = &mut self.post;
        let mut is_too_deep = false;
        inbox.open(record.payload, |entry| match entry {
            Entry::Item { level, .. } if level as usize > MAX_LEVELS => is_too_deep = true,
            Entry::Item { level, mark, lineage, body } => at_level(waiting, level as usize).push(mark, lineage, body),
            Entry::Change { mark, edition } => changes.push_back((mark, edition.into())),
        })?;
        if is_too_deep {
            return Err(Broken(
                "a message of the cluster's own is damaged: it is for a level that no rules have".into(),
            ));
        }
        Ok(())
    }

    fn settle(&mut self, steps: &AtomicU64) -> Result<Output, Broken> {
        self.has_work_left = false;
        // Other partitions wait to hear that the old rules have ended, even if the new ones have no cascade.
        let mut cascades = false;
        loop {
            cascades |= self.book.depth > 1;
            (0..self.book.depth).try_for_each(|level| self.run_level(level, steps))?;
            let reached = self.mark();
            let Some((mark, edition)) = self.post.changes.pop_front_if(|(mark, _)| *mark == reached) else { break };
            self.change_rules(mark, &edition)?;
        }
        let (own, others) = (TaskId::Partition(self.own), self.others().filter(|_| cascades));
        let Post { outbox, reached, .. } = &mut self.post;
        // No rule reads the last level, and the egress waits for no other.
        let (read, last) = (&reached[..(reached.len() - 1).max(1)], &reached[reached.len() - 1..]);
        let receivers = others.map(|other| (other, read)).chain([(TaskId::Egress, last)]);
        let parcels = receivers.filter_map(|(to, progress)| outbox.pack((own, to), progress, self.max_message));
        Ok(Output { parcels: parcels.collect(), warnings: std::mem::take(&mut self.warnings), ..Output::default() })
    }

    fn has_work_left(&self) -> bool {
        self.has_work_left
    }

    fn mark(&self) -> Mark {
        self.post.reached[self.post.reached.len() - 1]
    }

    fn save(&self, position: u64) -> Checkpoint {
        let engines = self.engines.iter().map(|engine| engine.save().to_bytes()).collect();
        let saved = Saved { edition: self.book.edition.clone(), post: self.post.clone(), engines };
        Checkpoint { position, state: seal(&saved) }
    }

    fn report(&self) -> Report {
        let held = self.post.waiting.iter().map(|waiting| waiting.len() as u64).sum();
        Report { clock: self.mark().clock(), held, overflows: self.post.overflows, ..Report::default() }
    }
}

/// Takes one level's detections to the egress, and to the rules that read them.
struct Courier<'a> {
    book: &'a Rulebook,
    own: u16,
    partitions: u16,
    lane: u32,
    post: &'a mut Post,
    warnings: &'a mut Vec<(String, String)>,
    lineages: Lineages,
    routing: Routing,
    steps: &'a AtomicU64,
    /// How much it has carried.
    bytes: usize,
}

impl Courier<'_> {
    fn on_timer(&mut self, detection: &Detection<'_>) {
        let opener_tag = if let Some([Value::Text(tag), ..]) = detection.events { tag } else { "" };
        self.carry(detection, Mark::instant(detection.time), Trigger::Timer { opener_tag });
        self.steps.fetch_add(1, Ordering::Relaxed);
    }

    fn carry(&mut self, detection: &Detection<'_>, mark: Mark, trigger: Trigger<'_>) {
        let detection = Detection { events: None, ..*detection };
        let Some(id) = detection.rule else { return self.note_overflow(&detection) };
        let (program, lineage) = (&self.book.plan.program, &self.lineages.next(mark, id, trigger));
        let (rule, Post { outbox, waiting, .. }) = (&program.rules[id], &mut *self.post);
        if !rule.private {
            let mut body = Vec::new();
            append(&(detection.name, detection.to_json()), &mut body);
            outbox.write(TaskId::Egress, self.lane, &Entry::Item { level: 0, mark, lineage, body: &body });
            self.bytes += lineage.len() + body.len();
        }
        if program.dispatch.is_read(rule.kind) {
            let event = detection.to_event(rule.kind, &self.book.schema);
            self.book.route(&event.view(), self.partitions, &mut self.routing, |partition, level, body| {
                self.bytes += lineage.len() + body.len();
                if partition == self.own {
                    at_level(waiting, level as usize).push(mark, lineage, body);
                } else {
                    outbox.write(TaskId::Partition(partition), self.lane, &Entry::Item { level, mark, lineage, body });
                }
            });
        }
    }

    fn note_overflow(&mut self, report: &Detection<'_>) {
        self.post.overflows += 1;
        if self.post.overflows.is_power_of_two() {
            let cause = format!("a rule is dropping its oldest attempts: {}", report.to_json());
            self.warnings.push((cause, "bound it with `within`, or raise --max-attempts".into()));
        }
    }
}
