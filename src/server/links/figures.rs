//! How each link is doing, for the status and the metrics.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::dialer::Dialed;
use super::error::LinkError;
use super::events::Events;
use super::neighbour::Neighbour;
use super::service::Links;
use crate::broker::LinkClock;
use crate::clock::wall_clock;
use crate::event::Nanos;
use crate::server::tasks::lock;
use crate::storage::data_folder::SavedFilter;

/// Since this broker started.
#[derive(Clone, Default)]
pub struct Figures {
    pub taken: Flow,
    pub sent: Flow,
    pub clock: Option<LinkClock>,
    /// The types that this broker asks for, and that its token does not allow.
    pub unpermitted: Vec<String>,
    /// Why and when its last connection ended.
    pub last_end: Option<(LinkError, Nanos)>,
}

/// The events of one direction.
#[derive(Clone, Default)]
pub struct Flow {
    pub filters: Vec<SavedFilter>,
    pub events: u64,
    /// As they were compressed.
    pub bytes: u64,
    pub spared_events: u64,
    pub spared_bytes: u64,
    pub backlog: u64,
    pub lag: Nanos,
}

#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum LinkKind {
    /// This broker takes events from it.
    Link,
    Peer,
    /// It takes events from this broker.
    Downstream,
}

#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum LinkState {
    Up,
    Down,
    Refused,
}

pub struct LinkReport {
    /// Its address, until its broker has given its name.
    pub name: String,
    /// Present if this broker opens the connection.
    pub address: Option<String>,
    pub kind: LinkKind,
    pub state: LinkState,
    pub error: Option<String>,
    pub clock: Option<Nanos>,
    pub taken: Option<Flow>,
    pub sent: Option<Flow>,
}

impl Flow {
    pub(super) fn add(&mut self, events: &Events, frame_length: usize) {
        self.events += events.count();
        self.bytes += frame_length as u64;
        self.spared_events = self.spared_events.saturating_add(events.spared_events);
        self.spared_bytes = self.spared_bytes.saturating_add(events.spared_bytes);
        (self.backlog, self.lag) = (events.backlog, events.lag);
    }
}

impl Links {
    /// Those that this broker opens come first.
    pub fn reports(&self) -> Vec<LinkReport> {
        let mut others = lock(&self.neighbours).clone();
        let mut reports = Vec::new();
        for dialed in &self.dialed {
            let neighbour = dialed.name().and_then(|name| others.remove(&name));
            reports.push(self.report(Some(dialed), neighbour.as_ref()));
        }
        let has_connected = |neighbour: &&Arc<Neighbour>| neighbour.saved().token.is_some();
        reports.extend(others.values().filter(has_connected).map(|neighbour| self.report(None, Some(neighbour))));
        reports
    }

    fn report(&self, dialed: Option<&Dialed>, neighbour: Option<&Arc<Neighbour>>) -> LinkReport {
        let mut figures = neighbour.map(|neighbour| neighbour.figures().clone()).unwrap_or_default();
        if let Some(saved) = neighbour.map(|neighbour| neighbour.saved()) {
            (figures.taken.filters, figures.sent.filters) = (saved.was_asked_for.clone(), saved.wants.clone());
        }
        let kind = match dialed {
            Some(dialed) if !dialed.address.is_peer => LinkKind::Link,
            None if !neighbour.is_some_and(|neighbour| neighbour.saved().is_peer) => LinkKind::Downstream,
            _ => LinkKind::Peer,
        };
        let is_up = neighbour.is_some_and(|neighbour| self.registry.is_connected(&neighbour.name));
        let (last_error, down_since) = figures.last_end.take().unzip();
        let error = dialed.map_or(last_error, Dialed::failure).filter(|_| !is_up);
        if !is_up {
            let downtime = wall_clock().saturating_sub(down_since.unwrap_or(self.started_at));
            figures.taken.lag = figures.taken.lag.saturating_add(downtime);
            figures.sent.lag = figures.sent.lag.saturating_add(downtime);
        }
        let address = dialed.map(|dialed| dialed.address.url.text.clone());
        LinkReport {
            name: neighbour.map(|neighbour| neighbour.name.to_string()).or(address.clone()).unwrap_or_default(),
            address,
            kind,
            state: match &error {
                _ if is_up => LinkState::Up,
                Some(error) if error.is_refusal() => LinkState::Refused,
                _ => LinkState::Down,
            },
            error: (!is_up).then(|| error.map_or("it has not connected yet".into(), |error| error.to_string())),
            clock: if let Some(LinkClock::At(time)) = figures.clock { Some(time) } else { None },
            taken: (kind != LinkKind::Downstream).then_some(figures.taken),
            sent: (kind != LinkKind::Link).then_some(figures.sent),
        }
    }

    /// What is asked for over links, and cannot come.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.mirrors.warnings();
        for neighbour in lock(&self.neighbours).values() {
            let (name, types) = (&neighbour.name, neighbour.figures().unpermitted.join(", "));
            if !types.is_empty() {
                warnings.push(format!(
                    "{types} is wanted here, and the token for the link {name} does not allow it; \
                     if {name} has such events, add the type to the token there"
                ));
            }
        }
        warnings
    }
}
