//! What the errors of all connectors have in common. Each connector has its own enum.

use std::io;

pub trait ConnectorError: std::error::Error + Send + Sync + 'static {
    /// What the user can do about it. Empty if there is nothing to add.
    fn help(&self) -> String {
        String::new()
    }

    /// Whether the fault is in what the user asked for, and not in the network or the other end.
    fn is_usage(&self) -> bool {
        false
    }

    /// Whether the other end did not answer at all, and so may yet come.
    fn is_unreachable(&self) -> bool {
        false
    }
}

pub type Error = Box<dyn ConnectorError>;

impl<E: ConnectorError> From<E> for Error {
    fn from(error: E) -> Error {
        Box::new(error)
    }
}

/// The errors that any connector may have.
#[derive(Debug, thiserror::Error)]
pub enum CommonError {
    #[error("cannot listen on {address}: {source}")]
    CannotListen { address: String, source: io::Error },
    #[error("{address} cannot be an input")]
    NotAnInput { address: String },
    #[error("{address} cannot be an output")]
    NotAnOutput { address: String },
    #[error("{address}: the topic `{topic}` is named twice among the inputs")]
    TopicTwice { address: String, topic: String },
}

impl ConnectorError for CommonError {
    fn is_usage(&self) -> bool {
        !matches!(self, Self::CannotListen { .. })
    }
}
