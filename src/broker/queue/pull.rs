//! What one pull asks a queue for, and what it has got.

use std::sync::Arc;

use super::search::Template;
use crate::broker::Seq;
use crate::broker::budget::Reservation;
use crate::codec::JsonEvent;
use crate::event::Nanos;

/// An event as it is kept until it is acknowledged.
#[derive(Clone)]
pub struct KeptEvent {
    pub seq: Seq,
    pub json: Arc<str>,
    /// It is a `sys.Gap` for this subscription, and no event of the log.
    pub is_gap: bool,
    name: Arc<str>,
    began: Nanos,
    time: Nanos,
}

impl KeptEvent {
    pub(super) fn new(seq: Seq, record: &JsonEvent<'_>, is_gap: bool) -> KeptEvent {
        let JsonEvent { name, began, time, json } = *record;
        KeptEvent { seq, json: json.into(), is_gap, name: name.into(), began, time }
    }

    pub(super) fn record(&self) -> JsonEvent<'_> {
        JsonEvent { name: &self.name, began: self.began, time: self.time, json: &self.json }
    }
}

pub struct PulledEvent {
    pub event: KeptEvent,
    /// This one included.
    pub deliveries: u32,
}

pub struct Pull {
    pub max: usize,
    /// It takes only the events that fit this.
    pub template: Option<Template>,
    /// The loans that are due by then are overdue.
    pub now: Nanos,
    /// When what it takes is to come again.
    pub due: Nanos,
    pub events: Vec<PulledEvent>,
    /// Covers the copy of them that is sent.
    pub memory: Reservation,
}

/// Why a pull can go no further.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PullError {
    NoMemory,
    /// There is no memory to pass over another event.
    TooManyPassedOver,
    /// Its template takes too much work for one event.
    TooMuchWork,
}

impl Pull {
    pub(super) fn wanted(&self) -> usize {
        self.max.saturating_sub(self.events.len())
    }

    pub(super) fn fits(&mut self, record: &JsonEvent<'_>) -> Result<bool, PullError> {
        self.template.as_mut().map_or(Ok(true), |template| template.fits(record).map_err(|_| PullError::TooMuchWork))
    }
}
