//! How each of the server's inputs is doing.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use crate::codec::Batch;
use crate::event::Nanos;
use crate::server::tasks::lock;

pub struct Inputs {
    pub http: Arc<InputStatus>,
    others: Mutex<Vec<Arc<InputStatus>>>,
}

pub struct InputStatus {
    figures: Mutex<InputFigures>,
    /// Present for datagrams.
    dropped: Option<Arc<AtomicU64>>,
}

#[derive(Clone, Default)]
pub struct InputFigures {
    pub name: String,
    /// Why it is down, if it is.
    pub failure: Option<String>,
    pub events: u64,
    /// The wall time at which its last events came.
    pub last_arrival: Option<Nanos>,
    /// How old the newest of those was then.
    pub lag: Option<Nanos>,
    /// The datagrams that the system dropped.
    pub dropped: Option<u64>,
    /// What its files have that is still to be read.
    pub unread_bytes: Option<u64>,
}

impl Inputs {
    pub fn new(http_name: String) -> Inputs {
        Inputs { http: InputStatus::new(http_name, None), others: Mutex::default() }
    }

    /// `dropped` counts the datagrams that the system drops.
    pub fn add(&self, name: String, dropped: Option<Arc<AtomicU64>>) -> Arc<InputStatus> {
        Arc::clone(lock(&self.others).push_mut(InputStatus::new(name, dropped)))
    }

    pub fn figures(&self) -> Vec<InputFigures> {
        [&self.http].into_iter().chain(lock(&self.others).iter()).map(|input| input.figures()).collect()
    }
}

impl InputStatus {
    fn new(name: String, dropped: Option<Arc<AtomicU64>>) -> Arc<InputStatus> {
        Arc::new(InputStatus { figures: Mutex::new(InputFigures { name, ..InputFigures::default() }), dropped })
    }

    pub fn figures(&self) -> InputFigures {
        let dropped = self.dropped.as_ref().map(|count| count.load(Ordering::Relaxed));
        InputFigures { dropped, ..lock(&self.figures).clone() }
    }

    /// `now` is the wall time.
    pub fn note_batch(&self, batch: &Batch, now: Nanos) {
        let Some(newest) = batch.rows.iter().map(|row| row.time).max() else { return };
        let mut figures = lock(&self.figures);
        figures.events += batch.len() as u64;
        figures.last_arrival = Some(now);
        figures.lag = Some(now.saturating_sub(newest).max(0));
    }

    /// Gives what it was before.
    pub fn set_failure(&self, cause: Option<String>) -> Option<String> {
        std::mem::replace(&mut lock(&self.figures).failure, cause)
    }

    pub fn set_unread_bytes(&self, bytes: u64) {
        lock(&self.figures).unread_bytes = Some(bytes);
    }
}
