//! Why a link's connection ended, or never began.

use std::fmt::Display;

use crate::broker::Conflict;
use crate::server::error::Error;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum LinkError {
    /// It may pass by itself.
    #[error("{0}")]
    Down(String),
    /// This broker will not go on, and tells the other why.
    #[error("{0}")]
    Refusing(String),
    /// The other will not. The text says who that is.
    #[error("{0}")]
    Refused(String),
    #[error("the two are peers already, by a connection that the other opened")]
    AlreadyPeers,
}

impl LinkError {
    pub fn down(cause: impl Display) -> LinkError {
        LinkError::Down(cause.to_string())
    }

    /// For what a broker of this version would never send.
    pub fn malformed(what: &str) -> LinkError {
        LinkError::Down(format!(
            "{what} is malformed; check that the address is a broker's, with no HTTP proxy before it"
        ))
    }

    /// Whether only an operator can mend it.
    pub fn is_refusal(&self) -> bool {
        matches!(self, LinkError::Refusing(_) | LinkError::Refused(_))
    }
}

impl From<Error> for LinkError {
    fn from(error: Error) -> LinkError {
        LinkError::down(error)
    }
}

impl From<Conflict> for LinkError {
    fn from(conflict: Conflict) -> LinkError {
        LinkError::Refusing(conflict.to_string())
    }
}
