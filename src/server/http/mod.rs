//! The HTTP API. Each handler's annotation goes into the OpenAPI description.

pub mod answers;
mod body;
mod cloudevents;
mod connection;
mod content_type;
mod framing;
mod guard;
pub mod history_lines;
mod parameters;
mod routes;
mod serve;
mod services;

pub use self::body::BodyReader;
pub use self::serve::serve;
pub use self::services::Services;
