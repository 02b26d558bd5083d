//! The tasks of a cluster, as pure functions of their inboxes. No I/O and no clock.
//!
//! A task works in rounds: it takes some records, and then gives its output. How records are grouped into rounds
//! changes how that output is cut into packets, and nothing else.

mod compiled_rules;
mod egress;
pub mod envelope;
mod error;
mod exchange;
mod ingress;
mod order;
mod partition;
mod placement;
mod routing;
mod rule_cache;
mod rule_set;
mod settings;
mod task;
mod task_id;
#[cfg(test)]
mod tests;
mod versions;
mod wire_numbering;

use std::sync::Arc;

use self::egress::Egress;
pub use self::error::TaskError;
use self::ingress::Ingress;
pub use self::order::LogicalTime;
use self::partition::Partition;
pub use self::rule_cache::RuleCache;
pub use self::rule_set::{ClockSettings, RuleSet};
pub use self::settings::ClusterSettings;
pub use self::task::{
    Checkpoint, NumberedDetection, Packets, Record, RecordKind, RoundOutput, Task, TaskReport, VersionReport, Warning,
};
pub use self::task_id::TaskId;
pub use self::versions::decode_settings;
use self::versions::{decode_ingress, decode_partition};

/// Starts a task from a checkpoint's state, or from the beginning.
pub fn start(
    id: TaskId,
    settings: &ClusterSettings,
    cache: &Arc<RuleCache>,
    state: Option<&[u8]>,
) -> Result<Box<dyn Task>, TaskError> {
    let cache = Arc::clone(cache);
    Ok(match id {
        TaskId::Ingress => Box::new(Ingress::new(settings, cache, state.map(decode_ingress).transpose()?)?),
        TaskId::Partition(number) => {
            Box::new(Partition::new(number, settings, cache, state.map(decode_partition).transpose()?)?)
        }
        TaskId::Egress => Box::new(Egress::new(settings, state.map(envelope::decode).transpose()?)?),
    })
}

/// The rules in force at a checkpoint of the ingress.
pub fn rules_at_checkpoint(state: &[u8]) -> Result<RuleSet, TaskError> {
    Ok(decode_ingress(state)?.rules)
}
