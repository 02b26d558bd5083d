//! Opens the inputs and outputs that the operator has named.

use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::block_in_place;

use super::StopTasks;
use super::error::ServerError;
use crate::actions::Action;
use crate::codec::Offsets;
use crate::connectors::{self, Address, IfAway, open_input, open_output};
use crate::server::http::Services;
use crate::server::ingest::{PartitionFollower, publish_messages};
use crate::server::outputs::Output;
use crate::server::reporter::log_reporter;
use crate::server::state::{InputBacklog, InputStatus};

pub async fn open_outputs(
    services: &Services,
    to: &[Address],
    actions: Option<Vec<Action>>,
    tasks: &mut StopTasks,
) -> Result<(), ServerError> {
    let failed = |name: String| |error| ServerError::Output { name, error };
    let mut opened: Vec<Output> = Vec::new();
    for address in to {
        let log = &services.shared.log;
        let mut address = address.clone();
        address.log_id = log.has_store().then(|| log.id.clone());
        let relay = open_output(&address, IfAway::KeepTrying, &log_reporter()).await.map_err(ServerError::Connector)?;
        opened.push(services.outputs.add_connector(&address, relay).await.map_err(failed(address.to_string()))?);
    }
    if let Some(actions) = actions {
        for action in actions {
            let name = format!("action {}", action.trigger.name);
            opened.push(services.outputs.add_action(action).await.map_err(failed(name))?);
        }
        services.outputs.forget_removed_actions().await.map_err(failed("the actions".into()))?;
    }
    for output in opened {
        let group = if output.ends_before_log() { &mut tasks.before_log_ends } else { &mut tasks.after_log_ends };
        group.spawn(output.run());
    }
    Ok(())
}

/// An input that is listed, as down, and still has to be opened.
pub struct UnopenedInput {
    address: Address,
    status: Arc<InputStatus>,
    /// Present if it has partitions.
    backlog: Option<InputBacklog>,
}

impl UnopenedInput {
    pub fn new(address: Address, backlog: Option<InputBacklog>, services: &Services) -> UnopenedInput {
        let status = services.shared.inputs.add(address.to_string(), None);
        status.set_failure(Some("it is not connected yet".into()));
        UnopenedInput { address, status, backlog }
    }

    /// If it later cannot go on, it says why to `failed`.
    pub async fn open(
        self,
        services: &Services,
        stored: &Offsets,
        failed: &mpsc::Sender<connectors::Error>,
        tasks: &mut StopTasks,
    ) -> Result<(), ServerError> {
        let UnopenedInput { address, status, backlog } = self;
        let (name, ingest, reporter) = (address.to_string(), Arc::clone(&services.ingest), log_reporter());
        if let Some(backlog) = backlog {
            let opened = block_in_place(|| PartitionFollower::open(ingest, address, &status, backlog, stored.clone()));
            let (follower, failed) = (opened.map_err(ServerError::Connector)?, failed.clone());
            status.set_failure(None);
            tasks.before_log_ends.spawn_blocking(move || {
                if let Err(error) = follower.run() {
                    _ = failed.try_send(error);
                }
            });
        } else {
            let plan = services.shared.plan.get();
            let input = open_input(&address, plan.for_input(&name), &reporter).await.map_err(ServerError::Connector)?;
            status.set_failure(None);
            tasks.before_log_ends.spawn(publish_messages(ingest, input, status));
        }
        reporter.listening(&name);
        Ok(())
    }
}
