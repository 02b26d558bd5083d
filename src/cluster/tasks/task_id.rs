//! Which of a cluster's tasks is meant.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum TaskId {
    Ingress,
    Partition(u16),
    Egress,
}

impl fmt::Display for TaskId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            TaskId::Ingress => out.pad("ingress"),
            TaskId::Partition(number) => out.pad(&format!("partition-{number}")),
            TaskId::Egress => out.pad("egress"),
        }
    }
}
