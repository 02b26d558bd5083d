//! What all of the server's tasks and threads share.

mod backlogs;
mod batch_pool;
mod health;
pub mod history;
mod inputs;
mod jobs;
mod log;
mod plan;
mod rules_order;

use std::sync::Arc;

use tokio::sync::Notify;

pub use self::backlogs::{Backlogs, InputBacklog};
pub use self::batch_pool::BatchPool;
pub use self::health::{Health, Phase};
pub use self::inputs::{InputFigures, InputStatus, Inputs};
pub use self::jobs::{Effects, Job, JobQueue, Pending, Reply, Transaction};
pub use self::log::EventLog;
pub use self::plan::RunningPlan;
pub use self::rules_order::{RulesOrder, Step};
use super::config::Config;

/// It only gathers its parts, and has no methods. Work with a state of its own belongs in a service.
pub struct Shared {
    pub config: Config,
    pub health: Arc<Health>,
    pub log: Arc<EventLog>,
    pub plan: RunningPlan,
    pub jobs: JobQueue,
    pub spare_batches: BatchPool,
    /// Is notified when some table's mirror has changed.
    pub table_changes: Notify,
    /// Is notified at each SIGHUP.
    pub reloads: Notify,
    pub inputs: Inputs,
    pub backlogs: Arc<Backlogs>,
}
