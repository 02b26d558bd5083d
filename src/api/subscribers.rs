//! Who is told of which detections.

use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Waker;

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

#[derive(Default)]
pub struct Subscribers(Vec<(Subscription, String, Destination)>);

impl Subscribers {
    pub fn add(&mut self, rules: &Rules, glob: &str, destination: Destination) -> Result<Subscription, Error> {
        // Unique among all engines, so that one engine's subscription cannot end another's.
        static COUNT: AtomicU64 = AtomicU64::new(0);
        if !rules.names().chain([OVERFLOW]).any(|name| wildcard::fits(name, glob)) {
            let help = did_you_mean(glob, rules.names()).unwrap_or("a `private` rule cannot be subscribed to".into());
            return Err(Error::new(ErrorKind::UnknownRule, format!("`{glob}` fits no public rule; {help}")));
        }
        let subscription = Subscription(COUNT.fetch_add(1, Ordering::Relaxed));
        self.0.push((subscription, glob.into(), destination));
        Ok(subscription)
    }

    pub fn remove(&mut self, subscription: Subscription) {
        self.0.retain(|(own, ..)| *own != subscription);
    }

    /// If some stream has none, `waker` is woken when that may have changed.
    pub fn have_room(&mut self, waker: Option<&Waker>) -> bool {
        self.0.retain(|(.., destination)| !matches!(destination, Destination::Stream(sender) if sender.is_closed()));
        self.0.iter().all(|(.., destination)| match destination {
            Destination::Stream(sender) => sender.has_room(waker),
            Destination::Callback(_) => true,
        })
    }

    pub fn tell(&mut self, detection: &Detection) {
        for (.., destination) in self.0.iter_mut().filter(|(_, glob, _)| wildcard::fits(detection.rule(), glob)) {
            match destination {
                Destination::Callback(callback) => callback(detection),
                Destination::Stream(sender) => sender.send(detection),
            }
        }
    }
}
