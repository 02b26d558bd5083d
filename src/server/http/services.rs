//! What the handlers call.

use std::sync::Arc;

use axum::extract::State;

use super::body::BodyReader;
use crate::server::ingest::Ingest;
use crate::server::links::Links;
use crate::server::named::NamedSubscriptions;
use crate::server::outputs::Outputs;
use crate::server::rules::RuleUpdater;
use crate::server::state::Shared;
use crate::server::subscriptions::Subscriptions;
use crate::server::tables::{GenaSubscriptions, Tables};
use crate::server::trace::Traces;
use crate::server::trial::Trials;

/// It only gathers the services, and has no methods.
pub struct Services {
    pub shared: Arc<Shared>,
    pub bodies: BodyReader,
    pub ingest: Arc<Ingest>,
    pub rules: Arc<RuleUpdater>,
    pub subscriptions: Arc<Subscriptions>,
    pub named: Arc<NamedSubscriptions>,
    pub outputs: Outputs,
    pub links: Arc<Links>,
    pub tables: Arc<Tables>,
    pub gena: Arc<GenaSubscriptions>,
    pub traces: Traces,
    pub trials: Trials,
}

/// The argument by which a handler gets them.
pub type WithServices = State<Arc<Services>>;
