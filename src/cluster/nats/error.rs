//! What can go wrong between a cluster and its servers.

use crate::cluster::tasks::TaskError;
use crate::connectors::nats::jetstream::JetStreamError;
use crate::connectors::{self, ConnectorError};

#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error(transparent)]
    JetStream(#[from] JetStreamError),
    #[error(transparent)]
    Task(#[from] TaskError),
    /// `action` is such as `read the stream x`.
    #[error("cannot {action}: {source}")]
    GaveUp { action: String, source: Box<ClusterError> },
    #[error("cannot {action} for now: {source}")]
    Retrying { action: String, source: Box<ClusterError> },

    #[error("{0}")]
    Connect(connectors::Error),
    #[error("nats-server {version} is unfit, since it can let two writers both win a compare-and-set")]
    OldServer { version: String, oldest_fit: [u64; 3] },
    #[error("{address} has no JetStream")]
    NoJetStream { address: String },
    #[error("{address} has no cluster called `{name}`")]
    NoCluster { address: String, name: String },
    #[error("the stream {stream} needs {need}")]
    UnsuitableStream { stream: String, need: String },
    #[error("the rules, with any tables' files, take {size} bytes, and a message can hold {limit}")]
    RulesTooLarge { size: usize, limit: usize },

    #[error("message {sequence} of {stream} is gone, so it goes back to its latest checkpoint")]
    InboxTrimmed { stream: String, sequence: u64 },
    #[error("message {sequence} of {stream} is not the detection that belongs there")]
    ForeignDetection { stream: String, sequence: u64 },
    #[error("{stream} ends at {last}, though it had acknowledged {acknowledged}")]
    LostDetections { stream: String, last: u64, acknowledged: u64 },

    #[error("a delivery went missing")]
    DeliveryMissing,
    #[error("a part of it has gone")]
    PartMissing,
    #[error("message {0} cannot be read")]
    EventMissing(u64),
    #[error("another worker is copying the same messages")]
    SpillConflict,
    #[error("it ran out at once")]
    LeaseExpired,
}

impl ClusterError {
    /// Whether the same attempt may well succeed later.
    pub(super) fn is_transient(&self) -> bool {
        match self {
            Self::JetStream(error) => error.is_transient(),
            Self::DeliveryMissing | Self::PartMissing | Self::EventMissing(_) => true,
            Self::SpillConflict | Self::LeaseExpired => true,
            _ => false,
        }
    }

    /// For the log, while `action` is tried again.
    pub(super) fn while_retrying(self, action: impl Into<String>) -> ClusterError {
        ClusterError::Retrying { action: action.into(), source: Box::new(self) }
    }
}

impl ConnectorError for ClusterError {
    fn help(&self) -> String {
        match self {
            Self::GaveUp { source, .. } if source.is_transient() => {
                "check that enough of the servers are up for --replicas, and restart any that has not joined".into()
            }
            Self::Connect(error) => error.help(),
            Self::OldServer { oldest_fit: [major, minor, patch], .. } => {
                format!("use nats-server {major}.{minor}.{patch} or later")
            }
            Self::NoJetStream { .. } => "start nats-server with --jetstream".into(),
            Self::NoCluster { .. } => "start `cantab worker`, or give its --name".into(),
            Self::UnsuitableStream { .. } => "edit it, or use another --name".into(),
            Self::RulesTooLarge { .. } => "raise the servers' max_payload".into(),
            Self::ForeignDetection { .. } => "only workers may publish to that stream".into(),
            _ => String::new(),
        }
    }

    fn is_usage(&self) -> bool {
        match self {
            Self::Connect(error) => error.is_usage(),
            Self::RulesTooLarge { .. } => true,
            _ => false,
        }
    }
}
