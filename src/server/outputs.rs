//! The operator's outputs: each `--to` and each action is a named subscription with a relay.

use std::sync::{Arc, Mutex};

use super::access::Permissions;
use super::error::Result;
use super::named::{NamedSubscription, NamedSubscriptions, Receiver, SubscriptionSupply, Terms};
use super::reporter::log_reporter;
use super::state::{Phase, Shared};
use super::subscriptions::{FilterSpec, Start};
use super::tasks::lock;
use crate::actions::{Action, Mode, Trigger};
use crate::broker::{Classes, Globs};
use crate::clock::wall_clock;
use crate::compile::Program;
use crate::connectors::{Address, OutputFigures, Relay};
use crate::event::Nanos;
use crate::event::time::DAY;

/// It starts the name of an action's subscription. No client can make a name with a colon.
pub const ACTION_PREFIX: &str = "action:";

pub struct Outputs {
    shared: Arc<Shared>,
    named: Arc<NamedSubscriptions>,
    /// With their names.
    open: Mutex<Vec<(String, Arc<NamedSubscription>)>>,
    triggers: Mutex<Vec<Trigger>>,
}

/// An output that is ready to run.
pub struct Output {
    shared: Arc<Shared>,
    relay: Relay,
    supply: SubscriptionSupply,
}

pub struct OutputReport {
    pub name: String,
    pub subscription: String,
    pub figures: OutputFigures,
    /// How many events are known to be waiting for it.
    pub backlog: u64,
    /// How long ago the event that it is sending was stored.
    pub lag: Nanos,
}

impl Outputs {
    pub fn new(shared: Arc<Shared>, named: Arc<NamedSubscriptions>) -> Outputs {
        Outputs { shared, named, open: Mutex::default(), triggers: Mutex::default() }
    }

    /// The subscription's name comes from the address, so that it goes on from its cursor after a restart.
    pub async fn add_connector(&self, address: &Address, relay: Relay) -> Result<Output> {
        let types = address.option("only").map(String::from);
        let subscription = format!("to-{:08x}", crc32fast::hash(format!("{address} {types:?}").as_bytes()));
        // Without `only=` it sends just what the rules detect, so that input does not go back to where it came from.
        let classes = if types.is_some() { Classes::All } else { Classes::OwnDetections };
        self.add(subscription, FilterSpec { types, classes, ..FilterSpec::default() }, relay, Receiver::Connector).await
    }

    pub async fn add_action(&self, action: Action) -> Result<Output> {
        let trigger = action.trigger.clone();
        lock(&self.triggers).push(trigger.clone());
        let filter = FilterSpec {
            types: Some(trigger.on.as_str().into()),
            condition: trigger.condition,
            classes: Classes::DetectionsAndNamed,
            ..FilterSpec::default()
        };
        let relay = action.into_relay(Mode::Act, &log_reporter());
        self.add(format!("{ACTION_PREFIX}{}", trigger.name), filter, relay, Receiver::Action(trigger.name)).await
    }

    async fn add(&self, subscription: String, filter: FilterSpec, relay: Relay, receiver: Receiver) -> Result<Output> {
        let operator = Permissions::full();
        let owner = operator.name.clone();
        let terms = Terms {
            filter,
            lease: None,
            ack_within: DAY,
            order_by: None,
            max_deliveries: None,
            webhook: None,
            owner,
            permitted: Globs::all(),
        };
        let named = self.named.put(subscription, terms, Start::Now, operator).await?.subscription;
        // It is the operator's, so no client may keep it waiting for memory.
        named.queue().leave_pool();
        let supply = SubscriptionSupply::new(&self.shared, &named, receiver, &relay);
        lock(&self.open).push((relay.name().into(), named));
        Ok(Output { shared: Arc::clone(&self.shared), relay, supply })
    }

    /// Otherwise one that was put back a month later would act on the whole month.
    pub async fn forget_removed_actions(&self) -> Result<()> {
        for named in self.named.list(&Permissions::full()) {
            if let Some(action) = named.name.strip_prefix(ACTION_PREFIX).filter(|_| named.output().is_none()) {
                tracing::info!(action, "an action is no longer configured, and its cursor is forgotten");
                self.named.delete(named).await?;
            }
        }
        Ok(())
    }

    /// What the actions name that these rules will never give them.
    pub fn mismatches(&self, program: &Program) -> Vec<String> {
        let has_links = !self.shared.config.links.addresses.is_empty();
        lock(&self.triggers).iter().flat_map(|trigger| trigger.mismatches(program, has_links)).collect()
    }

    /// This blocks.
    pub fn reports(&self) -> Vec<OutputReport> {
        let open = lock(&self.open).clone();
        let report = |(name, named): (String, Arc<NamedSubscription>)| {
            let (first_lent, lent_count) = {
                let queue = named.queue();
                (queue.first_lent(), queue.lent_count())
            };
            let oldest_kept = self.shared.log.seqs().start;
            let stored_at = first_lent.and_then(|oldest| self.shared.log.stored_at(oldest.seq.max(oldest_kept)));
            OutputReport {
                name,
                subscription: named.name.clone(),
                figures: named.output().unwrap_or_default(),
                backlog: named.backlog() + lent_count as u64,
                lag: stored_at.map_or(0, |stored_at| wall_clock().saturating_sub(stored_at).max(0)),
            }
        };
        open.into_iter().map(report).collect()
    }
}

impl Output {
    /// See [`SubscriptionSupply::ends_before_log`].
    pub fn ends_before_log(&self) -> bool {
        self.supply.ends_before_log()
    }

    pub async fn run(self) {
        let Output { shared, relay, supply } = self;
        let status = Arc::clone(relay.status());
        // A stop need not wait for one that is failing, if a restart will send its events.
        let is_given_up = async {
            shared.health.reached(Phase::Stopping).await;
            shared.log.has_store() && status.figures().failure.is_some()
        };
        tokio::select! {
            () = relay.run(supply) => {}
            true = is_given_up => {}
        }
    }
}
