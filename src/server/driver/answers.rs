//! Tracks whether publishers are waiting for their answers.
//!
//! A publisher cannot send more until it is answered. If that wait counted as silence, a slow disk would move the clock
//! on and make the publisher's next events late.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use crate::clock::wall_clock;
use crate::event::Nanos;
use crate::server::state::Reply;

pub struct PublisherAnswers {
    /// When a publisher was last answered. Each answer that is still to come holds a reference to this.
    latest: Arc<AtomicI64>,
}

impl PublisherAnswers {
    pub fn new() -> PublisherAnswers {
        PublisherAnswers { latest: Arc::new(AtomicI64::new(Nanos::MIN)) }
    }

    /// An answer is awaited until the reply that this gives is run or dropped.
    pub fn expect_answer(&self) -> Reply {
        let latest = Arc::clone(&self.latest);
        Box::new(move || latest.store(wall_clock(), Ordering::Relaxed))
    }

    pub fn is_any_awaited(&self) -> bool {
        Arc::strong_count(&self.latest) > 1
    }

    /// The time of the latest answer, or `Nanos::MIN` if there has been none since the last call.
    pub fn take_latest(&self) -> Nanos {
        self.latest.swap(Nanos::MIN, Ordering::Relaxed)
    }
}
