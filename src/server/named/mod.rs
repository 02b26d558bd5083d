//! Named subscriptions, whose cursors the server keeps. Pullers share one, or a webhook has it to itself.

mod message_id;
mod registry;
mod subscription;
mod terms;
mod webhook;
mod webhook_delivery;

#[cfg(connectors)]
pub use self::message_id::message_id;
pub use self::registry::{NamedSubscriptions, Put, StoredSubscription};
#[cfg(connectors)]
pub use self::subscription::Delivery;
pub use self::subscription::{NamedSubscription, Pulled};
pub use self::terms::Terms;
pub use self::webhook::Webhook;
