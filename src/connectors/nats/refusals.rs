//! What the server's permissions have refused. It says so only in an error of the whole connection, a moment later.

use std::collections::HashSet;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::jetstream::JetStream;

/// More refused subjects than this are not kept.
const MAX_SUBJECTS: usize = 4096;
/// The client hands errors to another task, which may run just after the one that waits.
const HANDOVER: Duration = Duration::from_millis(10);

#[derive(Clone, Default)]
pub struct Refusals {
    subjects: watch::Sender<HashSet<String>>,
    /// At least two round trips.
    pub time_to_connect: Duration,
}

impl Refusals {
    /// `error` is such as `Permissions Violation for Publish to "a.b"`. Gives the subject, if it is of that kind.
    pub fn note<'e>(&self, error: &'e str) -> Option<&'e str> {
        let (_, rest) = error.split_once("Permissions Violation for ")?;
        let subject = rest.split('"').nth(1)?;
        self.subjects.send_if_modified(|subjects| subjects.len() < MAX_SUBJECTS && subjects.insert(subject.into()));
        Some(subject)
    }

    /// Waits until the server has refused, or not, all that was sent before. The login may be allowed no request, so
    /// that wait is short.
    pub async fn settle(&self, jetstream: &JetStream) {
        _ = timeout(self.time_to_connect + 5 * HANDOVER, jetstream.round_trip()).await;
        sleep(HANDOVER).await;
    }

    pub fn has(&self, subject: &str) -> bool {
        self.subjects.borrow().contains(subject)
    }

    /// One that is not a reply's.
    pub fn any(&self) -> Option<String> {
        self.subjects.borrow().iter().min_by_key(|subject| subject.starts_with("_INBOX.")).cloned()
    }

    /// Gives them, and forgets them, since permissions may change.
    pub fn take(&self) -> HashSet<String> {
        self.subjects.send_replace(HashSet::new())
    }

    /// Waits until one of these subjects is refused, and gives the position of the first that is.
    pub async fn first_of<'s>(&self, subjects: impl Iterator<Item = &'s str> + Clone) -> usize {
        let mut refused = self.subjects.subscribe();
        loop {
            let found = subjects.clone().position(|subject| refused.borrow_and_update().contains(subject));
            if let Some(position) = found {
                return position;
            }
            _ = refused.changed().await;
        }
    }
}
