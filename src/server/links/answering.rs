//! Takes a neighbour's interest, and tells it when that is in force here and at every broker behind this one.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::sync::watch;

use super::error::LinkError;
use super::message::Message;
use super::session::{Latest, Session};
use super::wants::Wants;
use crate::broker::{Filter, Viewer};
use crate::event::Nanos;
use crate::server::tasks::{lock, run_blocking};
use crate::storage::data_folder::SavedFilter;

/// One for events of any kind, and one for detections.
const MAX_FILTERS: usize = 2;
const MAX_INTEREST_BYTES: usize = MAX_FILTERS << 20;
/// Beyond this the oldest gets no answer of its own, since a later one's answer stands for it too.
const MAX_UNANSWERED: usize = 64;

struct Unanswered {
    number: u64,
    /// The count of changes of this broker's own interest with which it had come.
    change: u64,
    unpermitted: Vec<String>,
    /// By the time that it came.
    newest_spared: Option<Nanos>,
}

/// It gives the filters to the sender. Each replaces the last between two events, so nothing falls between them.
pub async fn run(
    session: &Session<'_>,
    viewer: &Viewer,
    latest: &Latest,
    filters: &watch::Sender<Option<Vec<Arc<Filter>>>>,
) -> Result<Infallible, LinkError> {
    let (links, neighbour) = (session.links, &session.neighbour);
    let mut interest = latest.interest.subscribe();
    interest.mark_changed();
    let mut unanswered: VecDeque<Unanswered> = VecDeque::new();
    loop {
        let oldest = unanswered.front().map(|oldest| oldest.change);
        tokio::select! {
            () = links.interests.in_force.wait_for(oldest.unwrap_or(0), Some(&neighbour.name)), if oldest.is_some() => {
                if let Some(Unanswered { number, unpermitted, newest_spared, .. }) = unanswered.pop_front() {
                    latest.has_been_in_force.store(true, Ordering::Relaxed);
                    let spared_until = newest_spared.max(links.interests.in_force.spared_until());
                    session.outbox.send(&Message::InForce { number, unpermitted, spared_until }).await;
                }
            }
            _ = interest.changed() => {
                let Some((number, asked)) = interest.borrow_and_update().clone() else { continue };
                let wants = compile(session, viewer, asked.clone()).await?;
                filters.send_replace(Some(wants.filters.clone()));
                let (change, unpermitted) = (wants.change(), wants.unpermitted.clone());
                unanswered.push_back(Unanswered { number, change, unpermitted, newest_spared: latest.newest_spared() });
                unanswered.drain(..unanswered.len().saturating_sub(MAX_UNANSWERED));
                *lock(&neighbour.wants) = Some(wants);
                let permitted = viewer.types.as_str().to_owned();
                neighbour.save(&links.shared.jobs, |saved| (saved.wants, saved.permitted) = (asked, permitted)).await?;
            }
        }
    }
}

async fn compile(session: &Session<'_>, viewer: &Viewer, asked: Vec<SavedFilter>) -> Result<Wants, LinkError> {
    let texts = asked.iter().flat_map(|filter| filter.types.iter().chain(&filter.condition));
    if asked.len() > MAX_FILTERS || texts.map(|text| text.len() + 1).sum::<usize>() > MAX_INTEREST_BYTES {
        return Err(LinkError::malformed("its interest"));
    }
    let (links, name, viewer) = (Arc::clone(session.links), Arc::clone(&session.neighbour.name), viewer.clone());
    let compile =
        move || Wants::compile(&asked, &viewer, Some(&name), &links.interests, &links.shared.config.broker.memory);
    Ok(run_blocking(compile).await?)
}
