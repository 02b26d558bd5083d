//! Gives the broker more threads once its rules prove costly.
//!
//! Handing an event to another thread costs about as much as a simple rule does, so simple rules stay on the driver's.

use std::sync::{Arc, Weak};
use std::time::Duration;

use crate::broker::Broker;
use crate::codec::DecodePlan;
use crate::runner::Pool;

/// A smaller transaction has too little work to share out.
const FEW_EVENTS: u64 = 64;
/// The cost of an event is averaged over this much work.
const SAMPLE: Duration = Duration::from_millis(100);
const COSTLY_EVENT: Duration = Duration::from_nanos(600);

pub struct MatchThreads {
    count: usize,
    pool: Option<Pool>,
    /// The rules that the pool was offered for. If they are in one engine now, they have to be.
    offered_for: Weak<DecodePlan>,
    sampled_time: Duration,
    sampled_events: u64,
}

impl MatchThreads {
    /// `count` includes the driver's.
    pub fn new(count: usize) -> MatchThreads {
        MatchThreads { count, pool: None, offered_for: Weak::new(), sampled_time: Duration::ZERO, sampled_events: 0 }
    }

    /// Call it after each transaction, with how many events the broker accepted in it.
    pub fn note_work(&mut self, broker: &mut Broker, events: u64, took: Duration) {
        if self.count == 1 || events < FEW_EVENTS || self.offered_for.as_ptr() == Arc::as_ptr(broker.plan()) {
            return;
        }
        self.sampled_time += took;
        self.sampled_events += events;
        if self.sampled_time >= SAMPLE {
            let mean = std::mem::take(&mut self.sampled_time).div_f64(std::mem::take(&mut self.sampled_events) as f64);
            if mean >= COSTLY_EVENT {
                self.offer(broker);
            }
        }
    }

    fn offer(&mut self, broker: &mut Broker) {
        self.offered_for = Arc::downgrade(broker.plan());
        let pool = self.pool.insert(Pool::new(broker.plan(), self.count));
        if pool.start_workers().is_ok() && broker.split(Box::new(pool.partition_workers())) {
            tracing::info!(threads = self.count, "the rules are split over threads");
        } else {
            self.pool = None;
        }
    }
}
