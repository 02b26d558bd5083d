//! A connection to NATS.

mod consumer;
mod durable;
mod input;
mod jetstream;
mod output;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_nats::{Client, ConnectErrorKind, ConnectOptions, Event};

pub use self::jetstream::{Failed, JetStream, Outgoing, Pipeline, Puller, StoredMessage, time_of};
pub(super) use self::{input::Subscriber, output::Publisher};
use super::{Address, Notice, Trouble, Voice};

impl From<Failed> for Trouble {
    fn from(failed: Failed) -> Trouble {
        Trouble::new(failed, "")
    }
}

/// The first attempt has to succeed. After that the client reconnects by itself, to any server of the cluster.
pub async fn connect(address: &Address, voice: &Voice) -> Result<Client, Trouble> {
    let (name, voice, was_lost) = (address.to_string(), Arc::clone(voice), AtomicBool::new(false));
    let tell = move |event| {
        let warn = |cause: String, help: &str| voice(Notice::Warning(Trouble::new(format!("{name}: {cause}"), help)));
        match event {
            Event::Disconnected if !was_lost.swap(true, Ordering::Relaxed) => {
                warn("the connection is lost; reconnecting".into(), "");
            }
            Event::Connected if was_lost.swap(false, Ordering::Relaxed) => {
                voice(Notice::Note(format!("{name}: reconnected")));
            }
            Event::SlowConsumer(_) => {
                warn("messages were dropped, since they came too fast".into(), "read a stream, with ?durable=NAME");
            }
            Event::ServerError(error) => warn(error.to_string(), ""),
            _ => {}
        }
        std::future::ready(())
    };
    let mut options = ConnectOptions::new()
        .name("cantab")
        .ping_interval(Duration::from_secs(3))
        .request_timeout(Some(jetstream::PATIENCE))
        .reconnect_delay_callback(|attempts| Duration::from_millis(100 * attempts.saturating_sub(1).min(10) as u64))
        .event_callback(tell);
    options = match (address.user.clone(), address.password()?) {
        (Some(user), Some(password)) => options.user_and_password(user, password),
        (Some(token), None) | (None, Some(token)) => options.token(token),
        (None, None) => options,
    };
    if address.uses_tls {
        options = options.require_tls(true).tls_client_config(address.tls()?);
    }
    if let Some(path) = address.option("creds") {
        options = options.credentials_file(path).await.map_err(|error| Trouble::unreadable(path, error))?;
    }
    options.connect(&address.hosts).await.map_err(|error| {
        let help = match error.kind() {
            ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
                "give USER:PASSWORD@ or TOKEN@ before the host, or ?password-file=FILE or ?creds=FILE after it"
            }
            _ if error.to_string().contains("certificate") => "name the server's authority with ?ca=FILE",
            _ => "",
        };
        Trouble::new(format!("cannot connect to {address}: {error}"), help)
    })
}
