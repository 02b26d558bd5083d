//! Why a data folder cannot be used.

use std::path::PathBuf;

use rusqlite::ErrorCode;

use crate::engine::{EditError, SnapshotError};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("it is in use by another process; stop that one, or use another folder")]
    InUse,
    #[error("it was made for the rules at {}", .0.display())]
    MadeForOtherRules(PathBuf),
    #[error("it was made for a broker with no rule file")]
    MadeForNoRules,
    #[error("it has a database but no `format` file; use an empty folder")]
    Foreign,
    #[error(
        "its `commits` file is missing, so events may be missing too; restore it from a copy, or make an empty \
         `commits` file to go on with what is left"
    )]
    Uncounted,
    #[error("it has the newer format version {found}, and this build reads up to {known}; use a newer Cantab")]
    Newer { found: u32, known: u32 },
    #[error("it is damaged: {0}; restore it from a copy")]
    Damaged(String),
    #[error("{0}")]
    Io(String),
    /// A commit was stored, but its events could not be read back for subscribers.
    #[error("a temporary file in it cannot be read: {0}; start again")]
    Unshown(String),
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> StoreError {
        StoreError::Io(error.to_string())
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> StoreError {
        use ErrorCode::*;
        match error.sqlite_error_code() {
            Some(DatabaseBusy | DatabaseLocked) => StoreError::InUse,
            Some(DiskFull | SystemIoFailure | CannotOpen | PermissionDenied | OutOfMemory) => {
                StoreError::Io(error.to_string())
            }
            _ => StoreError::Damaged(error.to_string()),
        }
    }
}

impl From<EditError> for StoreError {
    fn from(error: EditError) -> StoreError {
        match error {
            EditError::Snapshot(error) => error.into(),
            _ => StoreError::Io(error.to_string()),
        }
    }
}

impl From<SnapshotError> for StoreError {
    fn from(error: SnapshotError) -> StoreError {
        match error {
            SnapshotError::Damaged(cause) => StoreError::Damaged(format!("its checkpoint is wrong, as {cause}")),
            _ => StoreError::Io(error.to_string()),
        }
    }
}
