//! Why the server could not start, or could not go on.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use tokio::task::JoinError;

use crate::connectors;
use crate::server::error::{Error, ErrorKind};
use crate::storage::data_folder::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error("cannot catch signals: {0}")]
    Signals(io::Error),
    #[error("cannot use the data folder {}: {error}", path.display())]
    OpenStore { path: PathBuf, error: StoreError },
    #[error("cannot listen on {address}: {error}; choose another with {flag}")]
    Listen { address: SocketAddr, flag: &'static str, error: io::Error },
    #[error("cannot change the stored rules: {0}")]
    ChangeRules(Error),
    #[error("{0}")]
    Connector(connectors::Error),
    #[error("{name}: {error}")]
    Output { name: String, error: Error },
    #[error("cannot use the data folder: {0}")]
    Store(StoreError),
    #[error("the broker failed: {0}")]
    Driver(JoinError),
}

impl ServerError {
    /// Whether the fault is in an output's settings, so that starting again would not help.
    pub fn is_usage(&self) -> bool {
        matches!(self, ServerError::Output { error, .. } if error.kind == ErrorKind::Invalid)
    }
}
