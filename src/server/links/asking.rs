//! Tells a neighbour what this broker wants of it, now and whenever that changes.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;

use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::error::LinkError;
use super::message::{Message, Start};
use super::session::{Latest, Session, Taking};
use crate::event::Nanos;
use crate::event::time::format_time;
use crate::server::error::Result;
use crate::server::state::Transaction;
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
    start: Start,
) -> Result<Infallible, LinkError> {
    let shared = &session.links.shared;
    let (mut changes, mut rules) = (session.links.interests.changes(), shared.plan.changes());
    let mut in_force = latest.in_force.subscribe();
    changes.mark_changed();
    // Each interest's number, with the count of changes that it covers.
    let mut unconfirmed: VecDeque<(u64, u64)> = VecDeque::new();
    let (mut number, mut sent) = (0, None);
    let mut resting_until = Instant::now();
    let mut is_first_answer = true;
    // Such a link does not start until something is wanted, so until then the clock does not wait for it.
    let mut unstarted_link = taking.dialed.filter(|_| start == Start::Oldest && !session.is_peer);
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
                    if let Some(link) = unstarted_link {
                        let is_idle = filters.is_empty();
                        shared.jobs.call(move |job| job.broker.set_link_idle(link, is_idle, job.now)).await?;
                        unstarted_link = unstarted_link.filter(|_| is_idle);
                    }
                    session.neighbour.save(&shared.jobs, |saved| saved.was_asked_for.clone_from(&filters)).await?;
                    number += 1;
                    session.outbox.send(&Message::Interest { number, filters: filters.clone() }).await;
                    sent = Some(filters);
                }
                unconfirmed.pop_back_if(|(last, _)| *last == number);
                unconfirmed.push_back((number, count));
            }
        }
        let (confirmed, spared_until) = *in_force.borrow_and_update();
        // The clock does not wait for a peer, and so may never pass its events.
        if !session.is_peer {
            session.links.interests.in_force.note_spared(spared_until);
            if confirmed > 0 && std::mem::take(&mut is_first_answer) {
                report_spared(session, start == Start::Oldest, spared_until).await?;
            }
        }
        while let Some((_, count)) = unconfirmed.pop_front_if(|(number, _)| *number <= confirmed) {
            upstream.confirm(count);
        }
    }
}

/// Logs a `sys.Gap` if the rules began while the link was not up, and the clock has yet to pass events that were left out
/// before the link knew of them.
async fn report_spared(session: &Session<'_>, is_new_link: bool, spared_until: Option<Nanos>) -> Result<()> {
    let (links, name) = (session.links, Arc::clone(&session.neighbour.name));
    let are_rules_new = links.interests.in_force.take_unconfirmed_rules(&name) || is_new_link;
    let (Some(until), true) = (spared_until, are_rules_new) else { return Ok(()) };
    let has_rules = links.shared.plan.get().program.current_rules().next().is_some();
    let report = move |transaction: &mut Transaction<'_>| {
        if has_rules && transaction.broker.clock() <= Some(until) {
            let fields = json!({"link": &*name, "reason": "unwanted", "until": format_time(until).to_string()});
            tracing::warn!(json = %fields, "the rules may lack events that nobody wanted when a link passed them");
            transaction.broker.report("sys.Gap", &fields, transaction.now);
        }
    };
    links.shared.jobs.call(report).await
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
