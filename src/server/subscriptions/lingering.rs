//! Keeps what closed streams had running, for clients that come back.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::task::AbortHandle;

use super::interest::InterestEntry;
use super::subscription::Subscription;
use crate::broker::{NamedTypes, PatternHandle};
use crate::server::tasks::lock;

const MAX_STREAMS: usize = 4096;

#[derive(Default)]
pub struct Lingering(Mutex<Streams>);

#[derive(Default)]
struct Streams {
    by_age: BTreeMap<u64, Kept>,
    added: u64,
}

struct Kept {
    _pattern_handle: Option<PatternHandle>,
    _named_types: Arc<NamedTypes>,
    /// So that links go on bringing its events.
    _interest: Option<Arc<InterestEntry>>,
    timer: AbortHandle,
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.timer.abort();
    }
}

impl Lingering {
    pub fn keep(self: &Arc<Self>, subscription: &mut Subscription, span: Duration) {
        let mut streams = lock(&self.0);
        streams.added += 1;
        let (lingering, number) = (Arc::clone(self), streams.added);
        let timer = tokio::spawn(async move {
            tokio::time::sleep(span).await;
            lock(&lingering.0).by_age.remove(&number);
        });
        let kept = Kept {
            _pattern_handle: subscription.pattern_handle.take(),
            _named_types: Arc::clone(&subscription.named_types),
            _interest: subscription.interest().filter(|entry| entry.is_in_force().is_some()).cloned(),
            timer: timer.abort_handle(),
        };
        streams.by_age.insert(number, kept);
        if streams.by_age.len() > MAX_STREAMS {
            streams.by_age.pop_first();
        }
    }

    /// Makes room for a pattern that someone wants now. Says whether there were any.
    pub fn drop_older_half(&self) -> bool {
        let by_age = &mut lock(&self.0).by_age;
        let count = by_age.len().div_ceil(2);
        for _ in 0..count {
            by_age.pop_first();
        }
        count > 0
    }
}
