//! Named subscriptions, whose cursors the server keeps. Pullers share one, or a relay has it to itself.

mod message_id;
mod registry;
mod subscription;
mod supply;
mod terms;
mod webhook;
mod webhook_sink;

pub use self::registry::{NamedSubscriptions, Put, StoredSubscription};
pub use self::subscription::{NamedSubscription, Pulled};
pub use self::supply::{Receiver, SubscriptionSupply};
pub use self::terms::Terms;
pub use self::webhook::Webhook;
