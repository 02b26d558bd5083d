//! Links and peers. Each pair of brokers has one connection, on which either or both take events from the other.
//!
//! ```text
//! the broker that takes                          the broker that sends
//! asking     its interest             ->         answering    compiles it, passes it on, says when it is in force
//! receiver   stores events, position  <-         sender       reads the log from that position
//! mirrors    keeps tables' rows       <-         table_sender reads the tables' mirrors
//! ```
//!
//! `dialer` and `acceptor` make the connection, and `session` runs those parts on it.

mod acceptor;
mod answering;
mod asking;
mod connection;
mod dialer;
mod error;
mod events;
mod figures;
mod message;
mod mirrors;
mod neighbour;
mod receiver;
mod registry;
mod sender;
mod service;
mod session;
mod starts;
mod table_sender;
mod wants;

pub use self::connection::{MEDIA_TYPE, VERSION, VERSION_HEADER};
pub use self::figures::{Flow, LinkKind, LinkReport, LinkState};
pub use self::mirrors::undeclared;
pub use self::service::Links;
pub use self::table_sender::MAX_TABLES;
