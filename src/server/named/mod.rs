//! Named subscriptions, whose cursors the server keeps. Pullers share one, or a relay has it to itself.

mod pulling;
mod read_again;
mod registry;
mod settling;
mod subscription;
mod supply;
mod terms;
mod webhook;
mod webhook_sink;

pub use self::registry::{NamedSubscriptions, Put, StoredSubscription};
pub use self::settling::Loans;
pub use self::subscription::{NamedSubscription, Tally};
pub use self::supply::{Receiver, SubscriptionSupply};
pub use self::terms::Terms;
pub use self::webhook::Webhook;
