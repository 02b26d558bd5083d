//! Follows the whole log in pages, for a reader that tests every event itself.

use std::sync::Arc;
use std::task::Waker;

use super::subscription::NewEvents;
use crate::broker::{Page, Seq, SubscriberId};
use crate::server::state::EventLog;

pub struct LogFollower {
    log: Arc<EventLog>,
    id: SubscriberId,
    /// Is notified when there is more after a [`Page::End`]. Ask for the notification before the page.
    pub new_events: Arc<NewEvents>,
}

impl LogFollower {
    pub fn new(log: Arc<EventLog>) -> LogFollower {
        let id = log.dispatcher().open_ordered();
        LogFollower { log, id, new_events: Arc::default() }
    }

    /// After a [`Page::Stored`], the caller asks again.
    pub async fn page_from(&self, next: Seq) -> Page {
        let page = {
            let mut dispatcher = self.log.dispatcher();
            let (end, end_place) = (dispatcher.log.seqs().end, dispatcher.log.end_place());
            if next >= end {
                dispatcher.await_turn(self.id, end_place, Waker::from(Arc::clone(&self.new_events)));
            }
            dispatcher.log.page(next..end)
        };
        match page {
            Page::Stored(seqs) => self.log.fetch(seqs).await,
            page => page,
        }
    }
}

impl Drop for LogFollower {
    fn drop(&mut self) {
        self.log.dispatcher().close(self.id);
    }
}
