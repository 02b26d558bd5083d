//! NATS and MQTT as inputs and outputs. An [`Input`] gives lines for any decoder, and an [`Output`] takes JSON.
//!
//! Opening one fails at once if the broker cannot be used. After that, both wait out any trouble.

mod address;
pub mod file;
#[cfg(feature = "mqtt")]
mod mqtt;
#[cfg(feature = "nats")]
pub mod nats;
pub mod topic;

use std::fmt::Display;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

pub use self::address::{Address, Protocol};
use self::topic::{Addresser, Unpacker};
use crate::compile::settings::InputSettings;

/// What went wrong with a broker, and what to do about it.
#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    pub cause: String,
    /// Empty if there is nothing to add.
    pub help: String,
    /// The fault is in what was asked for.
    pub is_usage: bool,
}

impl Trouble {
    pub fn new(cause: impl Display, help: impl Display) -> Trouble {
        Trouble { cause: cause.to_string(), help: help.to_string(), is_usage: false }
    }

    pub fn usage(cause: impl Display, help: impl Display) -> Trouble {
        Trouble { is_usage: true, ..Trouble::new(cause, help) }
    }

    fn unreadable(path: &str, error: impl Display) -> Trouble {
        Trouble::usage(format!("cannot read {path}: {error}"), "")
    }
}

/// What a long-running task has to say.
pub enum Notice {
    Note(String),
    Warning(Trouble),
}

pub type Voice = Arc<dyn Fn(Notice) + Send + Sync>;

/// Paces the attempts to get through, and speaks once when they start to fail and once when they succeed.
struct Outage {
    name: String,
    voice: Voice,
    failures: u32,
}

impl Outage {
    fn new(address: &Address, voice: &Voice) -> Outage {
        Outage { name: address.to_string(), voice: Arc::clone(voice), failures: 0 }
    }

    fn wait<C: Display>(&mut self, cause: C) -> tokio::time::Sleep {
        if self.failures == 0 {
            (self.voice)(Notice::Warning(Trouble::new(format!("{}: {cause}; trying again", self.name), "")));
        }
        self.failures += 1;
        tokio::time::sleep(Duration::from_millis(100) * self.failures.min(10))
    }

    fn end(&mut self) {
        if std::mem::take(&mut self.failures) > 0 {
            (self.voice)(Notice::Note(format!("{}: working again", self.name)));
        }
    }
}

/// Short enough for any MQTT broker to take as a client's id.
pub fn random_name() -> String {
    format!("cantab{:016x}", RandomState::new().hash_one(0))
}

#[cfg(not(all(feature = "nats", feature = "mqtt")))]
fn left_out(address: &Address) -> Trouble {
    Trouble::usage(format!("this build cannot use {address}"), "build it with the features `nats` and `mqtt`")
}

enum Subscriber {
    #[cfg(feature = "nats")]
    Nats(nats::Subscriber),
    #[cfg(feature = "mqtt")]
    Mqtt(Box<mqtt::Subscriber>),
}

pub struct Input {
    name: String,
    voice: Voice,
    unpacker: Unpacker,
    subscriber: Subscriber,
}

impl Input {
    /// It is subscribed when this returns.
    pub async fn open(address: &Address, settings: &InputSettings, voice: &Voice) -> Result<Input, Trouble> {
        let unpacker = Unpacker::new(address, settings)?;
        let filter = &unpacker.filter;
        let subscriber = match address.protocol {
            #[cfg(feature = "nats")]
            Protocol::Nats => Subscriber::Nats(nats::Subscriber::open(address, filter, voice).await?),
            #[cfg(feature = "mqtt")]
            Protocol::Mqtt => Subscriber::Mqtt(Box::new(mqtt::Subscriber::open(address, filter, voice).await?)),
            #[cfg(not(all(feature = "nats", feature = "mqtt")))]
            _ => return Err(left_out(address)),
        };
        Ok(Input { name: address.to_string(), voice: Arc::clone(voice), unpacker, subscriber })
    }

    /// Waits for messages, and gives their records as whole lines.
    pub async fn next(&mut self) -> Vec<u8> {
        match &mut self.subscriber {
            #[cfg(feature = "nats")]
            Subscriber::Nats(subscriber) => subscriber.gather(&mut self.unpacker).await,
            #[cfg(feature = "mqtt")]
            Subscriber::Mqtt(subscriber) => subscriber.gather(&mut self.unpacker).await,
        }
        if let Some(Trouble { cause, help, .. }) = self.unpacker.refusal.take() {
            (self.voice)(Notice::Warning(Trouble::new(format!("{}: {cause}", self.name), help)));
        }
        self.unpacker.take()
    }

    /// Tells the broker that all that `next` has given is safely taken.
    pub async fn acknowledge(&mut self) {
        match &mut self.subscriber {
            #[cfg(feature = "nats")]
            Subscriber::Nats(subscriber) => subscriber.acknowledge().await,
            #[cfg(feature = "mqtt")]
            Subscriber::Mqtt(subscriber) => subscriber.acknowledge().await,
        }
    }
}

struct Letter {
    topic: String,
    #[cfg_attr(not(feature = "nats"), expect(dead_code, reason = "MQTT has no ids for messages"))]
    id: String,
    json: String,
}

enum Publisher {
    #[cfg(feature = "nats")]
    Nats(Box<nats::Publisher>),
    #[cfg(feature = "mqtt")]
    Mqtt(Box<mqtt::Publisher>),
}

pub struct Output {
    pub name: String,
    addresser: Addresser,
    publisher: Publisher,
    voice: Voice,
}

impl Output {
    pub async fn open(address: &Address, voice: &Voice) -> Result<Output, Trouble> {
        let addresser = Addresser::new(address)?;
        let publisher = match address.protocol {
            #[cfg(feature = "nats")]
            Protocol::Nats => Publisher::Nats(Box::new(nats::Publisher::open(address, voice).await?)),
            #[cfg(feature = "mqtt")]
            Protocol::Mqtt => Publisher::Mqtt(Box::new(mqtt::Publisher::open(address, voice).await?)),
            #[cfg(not(all(feature = "nats", feature = "mqtt")))]
            _ => return Err(left_out(address)),
        };
        Ok(Output { name: address.to_string(), addresser, publisher, voice: Arc::clone(voice) })
    }

    /// Each event is an id, the same whenever it is sent, and JSON. Gives how many were too large to send.
    pub async fn send(&mut self, events: Vec<(String, String)>) -> u64 {
        let largest = match &self.publisher {
            #[cfg(feature = "nats")]
            Publisher::Nats(publisher) => publisher.largest(),
            #[cfg(feature = "mqtt")]
            Publisher::Mqtt(_) => mqtt::LARGEST_PAYLOAD,
        };
        let (mut letters, mut refused) = (Vec::new(), 0);
        for (id, json) in events {
            if json.len() <= largest {
                letters.push(Letter { topic: self.addresser.topic(&json), id, json });
            } else {
                let cause = format!("{}: an event of {} bytes is past the limit of {largest}", self.name, json.len());
                (self.voice)(Notice::Warning(Trouble::new(cause + ", and is not sent", "emit less")));
                refused += 1;
            }
        }
        match &mut self.publisher {
            #[cfg(feature = "nats")]
            Publisher::Nats(publisher) => publisher.send(&letters).await,
            #[cfg(feature = "mqtt")]
            Publisher::Mqtt(publisher) => publisher.send(&letters).await,
        }
        refused
    }

    /// Keeps the connection alive until `work` is done.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let idle = async {
            match &mut self.publisher {
                #[cfg(feature = "nats")]
                Publisher::Nats(_) => {}
                #[cfg(feature = "mqtt")]
                Publisher::Mqtt(publisher) => publisher.idle().await,
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            done = work => done,
            never = idle => never,
        }
    }
}
