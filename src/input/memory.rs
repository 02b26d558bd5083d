//! An input that is handed over in memory, some whole records at a time.

use std::sync::Arc;

use super::batch::{Batch, Role};
use super::{Chunk, DecodePlan, Decoder, Framer, Problem, Resolver, Unreadable};
use crate::event::{Event, Nanos, TypeId};

pub struct MemoryInput {
    framer: Framer,
    decoder: Decoder,
    intake: Resolver,
    chunk: Chunk,
}

/// What one record asks of an engine.
pub enum Entry<'a> {
    Event {
        event: Event<'a>,
        is_typed: bool,
    },
    /// A heartbeat that no rule names.
    Tick(Nanos),
}

impl MemoryInput {
    pub fn new(plan: &Arc<DecodePlan>, framer: Framer) -> MemoryInput {
        let (decoder, intake) = (Decoder::new(Arc::clone(plan)), Resolver::new(Arc::clone(plan), true));
        MemoryInput { framer, decoder, intake, chunk: Chunk::default() }
    }

    /// Overwrites `batch`. `arrival` stamps records with no time. `now` is asked only to choose a year.
    pub fn read(
        &mut self,
        records: &[u8],
        arrival: Option<Nanos>,
        now: impl FnOnce() -> Nanos,
        batch: &mut Batch,
    ) -> Result<(), Unreadable> {
        self.chunk.set(records);
        self.chunk.arrival = arrival;
        self.framer.frame(&mut self.chunk, true)?;
        self.decoder.decode(&self.chunk, batch);
        let now = if self.intake.needs_survey(batch) { now() } else { 0 };
        self.intake.settle(batch, now);
        Ok(())
    }
}

impl Batch {
    /// In the order of the input.
    pub fn entries<'a>(&'a self, plan: &DecodePlan) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let fields = plan.cell_slots.len();
        self.rows.iter().enumerate().flat_map(move |(index, row)| {
            (0..row.copies).map(move |_| match (row.role, row.kind) {
                (Role::Heartbeat, TypeId::OTHER) => Entry::Tick(row.time),
                (role, _) => Entry::Event { event: self.event(index, fields), is_typed: role != Role::Untyped },
            })
        })
    }

    pub fn faults(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(|problem| problem.kind == super::ProblemKind::Rejected)
    }
}
