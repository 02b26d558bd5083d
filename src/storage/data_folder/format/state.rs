//! The one row that every commit replaces: the log's extent, and the clock.

use serde::{Deserialize, Serialize};

use super::ProcessStart;
use super::value::{Parts, pack};
use crate::broker::Position;
use crate::pipeline::{HoldState, OrderState};
use crate::storage::data_folder::StoreError;

#[derive(Clone, Serialize, Deserialize)]
pub struct SavedState {
    pub log_id: u64,
    pub commits: u64,
    /// The log has the events from `first` up to `next`, and the checkpoint covers those before `replay_from`.
    pub first: u64,
    pub next: u64,
    pub replay_from: u64,
    pub log_bytes: u64,
    pub rule_files: Option<u32>,
    clock: i64,
    newest: i64,
    last_arrival: i64,
    wall: i64,
    sources: Vec<(String, i64)>,
    held: u64,
    /// `None` until the first commit in version 2.
    #[serde(skip)]
    second_part: Option<SecondPart>,
    /// The running rules were warmed. This is the third part.
    #[serde(skip)]
    pub are_rules_warmed: bool,
    /// The latest ones, in order. This is the fourth part.
    #[serde(skip)]
    pub starts: Vec<ProcessStart>,
}

#[derive(Clone, Serialize, Deserialize)]
struct SecondPart {
    hold: i64,
    hold_sender: String,
    /// How many events have been released since the log's last entry.
    trailing: u64,
}

impl SavedState {
    pub fn new(log_id: u64) -> SavedState {
        let (commits, log_bytes, held, rule_files, sources) = Default::default();
        let ([first, next, replay_from], [clock, newest, last_arrival, wall]) = ([1; 3], [i64::MIN; 4]);
        SavedState {
            log_id,
            commits,
            first,
            next,
            replay_from,
            log_bytes,
            rule_files,
            clock,
            newest,
            last_arrival,
            wall,
            sources,
            held,
            second_part: None,
            are_rules_warmed: false,
            starts: Vec::new(),
        }
    }

    pub fn pack(&self) -> Vec<u8> {
        match &self.second_part {
            Some(second_part) => pack(&(self, second_part, self.are_rules_warmed, &self.starts)),
            None => pack(self),
        }
    }

    pub fn unpack(body: &[u8]) -> Result<SavedState, StoreError> {
        let (state, mut parts) = Parts::unpack(body, "the clock and the log's extent")?;
        Ok(SavedState {
            second_part: parts.take()?,
            are_rules_warmed: parts.take()?.unwrap_or(false),
            starts: parts.take()?.unwrap_or_default(),
            ..state
        })
    }

    /// Whether the folder has the table `held`, where version 1 kept the events that were not in the log yet.
    pub fn has_held_table(&self) -> bool {
        self.commits > 0 && self.second_part.is_none()
    }

    pub fn set_position(&mut self, Position { order, trailing }: &Position) {
        (self.clock, self.newest, self.held) = (order.time, order.newest, order.held);
        (self.last_arrival, self.wall) = (order.last_arrival, order.wall);
        self.sources.clone_from(&order.sources);
        let hold_sender = order.hold.sender.clone();
        self.second_part = Some(SecondPart { hold: order.hold.span, hold_sender, trailing: *trailing });
    }

    pub fn position(&self) -> Position {
        let SavedState { clock, newest, last_arrival, wall, held, .. } = *self;
        let (hold, trailing) = match self.second_part.clone() {
            Some(SecondPart { hold, hold_sender, trailing }) => (HoldState::of(hold, hold_sender), trailing),
            None => (HoldState::default(), 0),
        };
        let order = OrderState { time: clock, newest, last_arrival, wall, sources: self.sources.clone(), hold, held };
        Position { order, trailing }
    }
}
