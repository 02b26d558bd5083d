//! Tells a neighbour what this broker wants of it, now and whenever that changes.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;

use tokio::time::{Instant, sleep_until};

use super::error::LinkError;
use super::message::Message;
use super::session::{Latest, Session, Taking};
use crate::server::error::Result;
use crate::server::subscriptions::{InterestView, Upstream};
use crate::server::tasks::run_blocking;
use crate::storage::data_folder::SavedFilter;

/// No further interest is sent while so many are not in force yet.
const MAX_UNCONFIRMED: usize = 64;

pub async fn run(
    session: &Session<'_>,
    taking: &Taking,
    latest: &Latest,
    upstream: &Upstream<'_>,
) -> Result<Infallible, LinkError> {
    let shared = &session.links.shared;
    let (mut changes, mut rules) = (session.links.interests.changes(), shared.plan.changes());
    let mut in_force = latest.in_force.subscribe();
    changes.mark_changed();
    // Each interest's number, with the count of changes that it covers.
    let mut unconfirmed: VecDeque<(u64, u64)> = VecDeque::new();
    let (mut number, mut sent) = (0, None);
    let mut resting_until = Instant::now();
    loop {
        let is_due = async {
            sleep_until(resting_until).await;
            tokio::select! {
                _ = changes.changed() => {}
                _ = rules.changed() => {}
            }
        };
        tokio::select! {
            _ = in_force.changed() => {}
            () = is_due, if unconfirmed.len() < MAX_UNCONFIRMED => {
                let (began, count) = (Instant::now(), *changes.borrow_and_update());
                let filters = present_filters(session, taking).await?;
                // A rush of subscriptions keeps no more than half a core busy.
                resting_until = Instant::now() + began.elapsed();
                if sent.as_ref() != Some(&filters) {
                    session.neighbour.save(&shared.jobs, |saved| saved.was_asked_for.clone_from(&filters)).await?;
                    number += 1;
                    session.outbox.send(&Message::Interest { number, filters: filters.clone() }).await;
                    sent = Some(filters);
                }
                unconfirmed.pop_back_if(|(last, _)| *last == number);
                unconfirmed.push_back((number, count));
            }
        }
        let confirmed = *in_force.borrow_and_update();
        while let Some((_, count)) = unconfirmed.pop_front_if(|(number, _)| *number <= confirmed) {
            upstream.confirm(count);
        }
    }
}

async fn present_filters(session: &Session<'_>, taking: &Taking) -> Result<Vec<SavedFilter>> {
    let (interests, plan) = (Arc::clone(&session.links.interests), session.links.shared.plan.get());
    let view = InterestView {
        types: taking.permitted.clone(),
        has_conditions: taking.is_told_conditions,
        except: session.is_peer.then(|| Arc::clone(&session.neighbour.name)),
        of_detections: false,
    };
    run_blocking(move || {
        let filter = |only_detections| {
            let interest = interests.interest(&plan, &InterestView { of_detections: only_detections, ..view.clone() });
            SavedFilter { types: interest.types.clone(), condition: interest.condition.clone(), only_detections }
        };
        [false, true].map(filter).into_iter().filter(|filter| !filter.types.is_empty()).collect()
    })
    .await
}
