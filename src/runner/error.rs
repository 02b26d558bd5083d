//! Why a run did not reach the end of its input.

use std::io;

use crate::codec::Unreadable;
use crate::pipeline::InputError;

pub enum RunError {
    Input { name: String, is_socket: bool, error: ReadError },
    Thread(io::Error),
    Journal(io::Error),
    Interrupted,
}

pub enum ReadError {
    Input(InputError),
    Connector(crate::connectors::Error),
    /// What was read could not be journalled.
    Journal(io::Error),
}

impl RunError {
    /// Whether an input needs other settings.
    pub fn is_unreadable(&self) -> bool {
        matches!(self, RunError::Input { error: ReadError::Input(InputError::Unreadable(_)), .. })
    }
}

impl From<InputError> for ReadError {
    fn from(error: InputError) -> ReadError {
        ReadError::Input(error)
    }
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> ReadError {
        ReadError::Input(error.into())
    }
}

impl From<Unreadable> for ReadError {
    fn from(unreadable: Unreadable) -> ReadError {
        ReadError::Input(unreadable.into())
    }
}
