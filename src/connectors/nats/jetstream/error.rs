//! Why a request to JetStream failed.

use crate::connectors::ConnectorError;

/// After any but `Refused`, what was asked may or may not have been done.
#[derive(Debug, thiserror::Error)]
pub enum JetStreamError {
    #[error("{description}")]
    Refused { code: ErrorCode, description: String },
    /// Nothing listens on the subject, as during an election.
    #[error("JetStream does not answer")]
    NoResponders,
    #[error("request timed out")]
    TimedOut,
    #[error("it was not stored")]
    NotStored,
    #[error("the consumer has fallen silent")]
    ConsumerSilent,
    #[error("{status} {description}")]
    PullEnded { status: async_nats::StatusCode, description: String },
    #[error("a delivery has no sequence number")]
    MalformedDelivery,
    /// The client could not send the request, or the answer could not be parsed.
    #[error("{0}")]
    Client(Box<dyn std::error::Error + Send + Sync>),
}

/// The server's `err_code`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ErrorCode(pub u64);

impl ErrorCode {
    pub const NO_CONSUMER: ErrorCode = ErrorCode(10014);
    pub const NO_MESSAGE: ErrorCode = ErrorCode(10037);
    pub const MESSAGE_TOO_LARGE: ErrorCode = ErrorCode(10054);
    pub const NO_STREAM: ErrorCode = ErrorCode(10059);
    pub const WRONG_SEQUENCE: ErrorCode = ErrorCode(10071);
    const TOO_FEW_SERVERS: ErrorCode = ErrorCode(10005);
    const NO_LEADER: ErrorCode = ErrorCode(10008);
    const STREAM_OFFLINE: ErrorCode = ErrorCode(10118);
}

impl JetStreamError {
    pub fn has_code(&self, wanted: ErrorCode) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == wanted)
    }

    /// Whether the same request may well succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Refused { code, .. } => {
                [ErrorCode::TOO_FEW_SERVERS, ErrorCode::NO_LEADER, ErrorCode::STREAM_OFFLINE].contains(code)
            }
            _ => true,
        }
    }

    pub(super) fn client(error: impl std::error::Error + Send + Sync + 'static) -> JetStreamError {
        JetStreamError::Client(Box::new(error))
    }
}

impl ConnectorError for JetStreamError {}
