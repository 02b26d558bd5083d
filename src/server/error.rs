//! Why a client's request was not carried out.

use std::fmt::Display;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// The cause, and the remedy if there is one.
    pub message: String,
}

/// Each has its own HTTP status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Invalid,
    Unauthenticated,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    TooSlow,
    Conflict,
    /// It was there, and will not come back.
    Gone,
    PreconditionFailed,
    TooLarge,
    UnsupportedMediaType,
    /// The request is well formed, but cannot be carried out.
    Unprocessable,
    /// A limit on subscriptions is reached.
    TooMany,
    Internal,
    /// The same request may succeed later.
    Unavailable,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(kind: ErrorKind, message: impl Display) -> Error {
        Error { kind, message: message.to_string() }
    }

    pub fn invalid(message: impl Display) -> Error {
        Error::new(ErrorKind::Invalid, message)
    }

    pub fn forbidden(message: impl Display) -> Error {
        Error::new(ErrorKind::Forbidden, message)
    }

    pub fn not_found(message: impl Display) -> Error {
        Error::new(ErrorKind::NotFound, message)
    }

    pub fn too_many(message: impl Display) -> Error {
        Error::new(ErrorKind::TooMany, message)
    }

    pub fn internal(message: impl Display) -> Error {
        Error::new(ErrorKind::Internal, message)
    }

    pub fn unavailable(message: impl Display) -> Error {
        Error::new(ErrorKind::Unavailable, message)
    }
}
