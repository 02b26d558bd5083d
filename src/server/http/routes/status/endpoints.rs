//! How the status shows an input and an output.

use serde::Serialize;
use utoipa::ToSchema;

use crate::event::time::{format_time, in_seconds};
use crate::server::outputs::OutputReport;
use crate::server::state::InputFigures;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum State {
    Up,
    /// It is being tried again.
    Down,
    /// An output gave its last event up, and will try the next.
    Failing,
    /// It is tried no more.
    Stopped,
}

#[derive(Serialize, ToSchema)]
pub struct Input {
    name: String,
    #[schema(inline)]
    state: State,
    /// Why it is down.
    error: Option<String>,
    events: u64,
    /// When its last events came.
    #[schema(format = DateTime)]
    last_arrival: Option<String>,
    /// How old the newest of those was then, in seconds.
    lag: Option<f64>,
    /// The datagrams that the system dropped.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    dropped: Option<u64>,
    /// What its files have that is still to be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    unread_bytes: Option<u64>,
}

impl From<InputFigures> for Input {
    fn from(InputFigures { name, failure, events, last_arrival, lag, dropped, unread_bytes }: InputFigures) -> Input {
        Input {
            name,
            state: if failure.is_some() { State::Down } else { State::Up },
            error: failure,
            events,
            last_arrival: last_arrival.map(format_time),
            lag: lag.map(in_seconds),
            dropped,
            unread_bytes,
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Output {
    name: String,
    /// The named subscription that has its cursor.
    subscription: String,
    #[schema(inline)]
    state: State,
    /// Why it is not up.
    error: Option<String>,
    delivered: u64,
    /// Events that were set aside.
    undelivered: u64,
    /// Events that were past its `at_most`.
    throttled: u64,
    backlog: u64,
    /// How long ago the event that it is sending was stored, in seconds.
    lag: f64,
}

impl From<OutputReport> for Output {
    fn from(OutputReport { name, subscription, figures, backlog, lag }: OutputReport) -> Output {
        Output {
            name,
            subscription,
            state: match figures.failure {
                _ if figures.is_stopped => State::Stopped,
                Some(_) => State::Down,
                None if figures.set_aside_cause.is_some() => State::Failing,
                None => State::Up,
            },
            error: figures.failure.or(figures.set_aside_cause),
            delivered: figures.delivered,
            undelivered: figures.set_aside,
            throttled: figures.left_out,
            backlog,
            lag: in_seconds(lag),
        }
    }
}
