//! Opens the inputs and outputs that the operator has named.

use std::sync::Arc;

use super::StopTasks;
use super::error::ServerError;
use crate::actions::Action;
use crate::connectors::{Address, IfAway, open_input, open_output};
use crate::server::http::Services;
use crate::server::ingest::publish_messages;
use crate::server::outputs::Output;
use crate::server::reporter::log_reporter;
use crate::server::state::InputStatus;

pub async fn open_outputs(
    services: &Services,
    to: &[Address],
    actions: Option<Vec<Action>>,
    tasks: &mut StopTasks,
) -> Result<(), ServerError> {
    let failed = |name: String| |error| ServerError::Output { name, error };
    let mut opened: Vec<Output> = Vec::new();
    for address in to {
        let relay = open_output(address, IfAway::KeepTrying, &log_reporter()).await.map_err(ServerError::Connector)?;
        opened.push(services.outputs.add_connector(address, relay).await.map_err(failed(address.to_string()))?);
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
}

impl UnopenedInput {
    pub fn new(address: Address, services: &Services) -> UnopenedInput {
        let status = services.shared.inputs.add(address.to_string(), None);
        status.set_failure(Some("it is not connected yet".into()));
        UnopenedInput { address, status }
    }

    pub async fn open(self, services: &Services, tasks: &mut StopTasks) -> Result<(), ServerError> {
        let (plan, reporter) = (services.shared.plan.get(), log_reporter());
        let opening = open_input(&self.address, plan.for_input(&self.address.to_string()), &reporter);
        let input = opening.await.map_err(ServerError::Connector)?;
        self.status.set_failure(None);
        reporter.listening(&input.name);
        tasks.before_log_ends.spawn(publish_messages(Arc::clone(&services.ingest), input, self.status));
        Ok(())
    }
}
