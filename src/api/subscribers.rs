//! An engine's callbacks and streams, and which detections each gets.

use std::sync::atomic::{AtomicU64, Ordering};

use super::stream::Sender;
use super::{Detection, Error, ErrorKind, Rules};
use crate::compile::expr::wildcard;
use crate::engine::OVERFLOW;
use crate::syntax::did_you_mean;

/// Names a callback, for [`Engine::unsubscribe`](super::Engine::unsubscribe). Dropping it does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Subscription(u64);

pub enum Destination {
    Callback(Box<dyn FnMut(&Detection) + Send>),
    Stream(Sender),
}

struct Subscriber {
    subscription: Subscription,
    /// For the names of the rules that it wants.
    glob: String,
    destination: Destination,
}

impl Subscriber {
    fn stream(&self) -> Option<&Sender> {
        match &self.destination {
            Destination::Stream(sender) => Some(sender),
            Destination::Callback(_) => None,
        }
    }
}

#[derive(Default)]
pub struct Subscribers(Vec<Subscriber>);

impl Subscribers {
    pub fn add(&mut self, rules: &Rules, glob: &str, destination: Destination) -> Result<Subscription, Error> {
        // Unique among all engines, so that one engine's subscription cannot end another's.
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let is_table = rules.plan.program.tables().any(|(_, table)| table.name == glob);
        if !is_table && !rules.names().chain([OVERFLOW]).any(|name| wildcard::fits(name, glob)) {
            let help = did_you_mean(glob, rules.names()).unwrap_or("a `private` rule cannot be subscribed to".into());
            return Err(Error::new(ErrorKind::UnknownRule, format!("`{glob}` fits no public rule; {help}")));
        }
        let subscription = Subscription(COUNT.fetch_add(1, Ordering::Relaxed));
        self.0.push(Subscriber { subscription, glob: glob.into(), destination });
        Ok(subscription)
    }

    pub fn remove(&mut self, subscription: Subscription) {
        self.0.retain(|subscriber| subscriber.subscription != subscription);
    }

    /// It also forgets the streams that have been dropped.
    pub fn have_room(&mut self) -> bool {
        self.0.retain(|subscriber| !subscriber.stream().is_some_and(Sender::is_closed));
        self.0.iter().filter_map(Subscriber::stream).all(Sender::has_room)
    }

    /// Callbacks are not `Sync`, so the future is `Send` only if it borrows them mutably.
    pub async fn wait_for_room(&mut self) {
        for subscriber in &mut self.0 {
            if let Destination::Stream(sender) = &mut subscriber.destination {
                sender.wait_for_room().await;
            }
        }
    }

    /// A table's change goes only to those that name it exactly.
    pub fn tell(&mut self, detection: &Detection, is_change: bool) {
        let wants =
            |glob: &str| if is_change { glob == detection.rule() } else { wildcard::fits(detection.rule(), glob) };
        for subscriber in self.0.iter_mut().filter(|subscriber| wants(&subscriber.glob)) {
            match &mut subscriber.destination {
                Destination::Callback(callback) => callback(detection),
                Destination::Stream(sender) => sender.send(detection),
            }
        }
    }
}
