//! A connection to NATS: TLS, login, and what the user hears when it is lost.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::{Client, ConnectOptions, Event};

use super::error::NatsError;
use super::jetstream::REQUEST_TIMEOUT;
use super::refusals::Refusals;
use crate::connectors::availability::IsUp;
use crate::connectors::{Address, AddressError, Error, Reporter, tls};

/// The options that any NATS address may have.
pub const OPTIONS: &[&str] = &["creds"];

/// A source takes no more messages for one read once it has this many bytes.
pub const READ_SIZE: usize = 256 << 10;

const PING_INTERVAL: Duration = Duration::from_secs(3);

/// Whether the files that the address names can be read.
pub fn check_files(address: &Address) -> Result<(), AddressError> {
    address.password()?;
    if address.uses_tls {
        tls::client_config(address)?;
    }
    if let Some(path) = address.option("creds") {
        std::fs::read(path).map_err(|source| AddressError::UnreadableFile { path: path.into(), source })?;
    }
    Ok(())
}

/// The first attempt has to succeed. After that the client reconnects by itself, to any server of the cluster.
pub async fn connect(address: &Address, reporter: &Reporter) -> Result<Client, Error> {
    connect_watched(address, IsUp::new(true), reporter).await.map(|(client, _)| client)
}

/// A `connect` that keeps `is_up` up to date, and notes what the server's permissions refuse.
pub async fn connect_watched(address: &Address, is_up: IsUp, reporter: &Reporter) -> Result<(Client, Refusals), Error> {
    let (mut refusals, started) = (Refusals::default(), Instant::now());
    let events =
        EventReporter { name: address.to_string(), reporter: Arc::clone(reporter), is_up, refusals: refusals.clone() };
    let mut options = ConnectOptions::new()
        .name("cantab")
        .ping_interval(PING_INTERVAL)
        .request_timeout(Some(REQUEST_TIMEOUT))
        .reconnect_delay_callback(reconnect_delay)
        .event_callback(move |event| {
            events.report(event);
            std::future::ready(())
        });
    options = match (address.user.clone(), address.password()?) {
        (Some(user), Some(password)) => options.user_and_password(user, password),
        (Some(token), None) | (None, Some(token)) => options.token(token),
        (None, None) => options,
    };
    if address.uses_tls {
        options = options.require_tls(true).tls_client_config(tls::client_config(address)?);
    }
    if let Some(path) = address.option("creds") {
        let unreadable = |source| AddressError::UnreadableFile { path: path.into(), source };
        options = options.credentials_file(path).await.map_err(unreadable)?;
    }
    let connected = options.connect(&address.hosts).await;
    refusals.time_to_connect = started.elapsed();
    Ok((connected.map_err(|source| NatsError::CannotConnect { address: address.to_string(), source })?, refusals))
}

/// None for the first attempt, and then 100 ms more each time, up to a second.
fn reconnect_delay(attempts: usize) -> Duration {
    Duration::from_millis(100 * attempts.saturating_sub(1).min(10) as u64)
}

struct EventReporter {
    name: String,
    reporter: Reporter,
    is_up: IsUp,
    refusals: Refusals,
}

impl EventReporter {
    fn report(&self, event: Event) {
        let EventReporter { name, reporter, is_up, refusals } = self;
        match event {
            Event::Disconnected => {
                let was_up = is_up.send_replace(false);
                if was_up {
                    reporter.warn(&format!("{name}: the connection is lost; reconnecting"), "");
                }
            }
            Event::Connected => {
                let was_up = is_up.send_replace(true);
                if !was_up {
                    reporter.note(&format!("{name}: reconnected"), "");
                }
            }
            Event::SlowConsumer(_) => {
                let cause = format!("{name}: messages were dropped, since they came too fast");
                reporter.warn(&cause, "read a stream, with ?durable=NAME");
            }
            Event::ServerError(error) => {
                let error = error.to_string();
                // A request that only waits for the server need not be allowed.
                let is_harmless = refusals.note(&error).is_some_and(|subject| subject.starts_with("_INBOX."))
                    && error.contains("Publish");
                if !is_harmless {
                    reporter.warn(&format!("{name}: {error}"), "");
                }
            }
            _ => {}
        }
    }
}
