//! Why a client's request was not carried out.

use axum::http::StatusCode;

#[derive(Clone, Debug)]
pub struct Error {
    pub status: StatusCode,
    /// The cause, and the remedy if there is one.
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Error {
        Error { status, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Error {
        Error::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn forbidden(message: impl Into<String>) -> Error {
        Error::new(StatusCode::FORBIDDEN, message)
    }

    pub fn too_many(message: impl Into<String>) -> Error {
        Error::new(StatusCode::TOO_MANY_REQUESTS, message)
    }

    /// The same request may succeed later.
    pub fn unavailable(message: impl Into<String>) -> Error {
        Error::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }
}
