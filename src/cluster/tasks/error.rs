//! Why a task cannot go on from where it is.

use super::TaskId;
use crate::codec::SettingsError;
use crate::engine::{OVERFLOW, SnapshotError};

#[derive(Debug, thiserror::Error)]
pub enum TaskError {
    #[error("the cluster stores format version {stored}, and this build reads {known}; use a newer Cantab")]
    UnknownVersion { stored: u8, known: u8 },
    #[error("something other than a worker has published to one of the cluster's own subjects")]
    ForeignMessage,
    #[error("a message of the cluster's own is damaged: {0}")]
    DamagedMessage(#[from] postcard::Error),
    #[error("a message of the cluster's own is damaged: it is for a level that no rules have")]
    ImpossibleLevel,
    #[error("a checkpoint is damaged: its parts do not agree with each other or with its rules")]
    InconsistentCheckpoint,
    #[error("{0}")]
    Snapshot(SnapshotError),
    #[error("JetStream has lost a message from {from} that it had acknowledged")]
    LostPacket { from: TaskId },
    #[error(
        "{from} has sent two different things; do all workers run one build, and were no events deleted just after \
         they were read?"
    )]
    DivergentReplay { from: TaskId },
    #[error("an event does not fit the rules; do all workers run one build?")]
    MismatchedEvent,
    #[error("the cluster's rules do not compile with this build; use a newer Cantab")]
    RulesDoNotCompile,
    #[error(transparent)]
    Edit(crate::engine::EditError),
    #[error("this machine does not know the cluster's time zone {0}; install its zone database")]
    UnknownZone(String),
    #[error("a cluster's rules cannot read `{OVERFLOW}`; its metrics count overflows")]
    RulesReadOverflow,
    #[error("the file of the table `{0}` cannot be read with this build: {1}")]
    TableFile(String, String),
    #[error(
        "`{0}` would now read or feed a table from events, so it has to move to that table's partition, and what it \
         remembers cannot go with it"
    )]
    RuleWouldMove(String),
    #[error("{0}")]
    InputSettings(SettingsError),
}

impl From<SnapshotError> for TaskError {
    fn from(error: SnapshotError) -> TaskError {
        TaskError::Snapshot(error)
    }
}
