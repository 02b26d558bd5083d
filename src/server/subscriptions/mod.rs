//! Subscriptions to the log, whichever way they are delivered.

mod filter;
mod notice;
mod opener;
mod ordered;
mod spec;
mod stats;
mod subscription;

pub use self::filter::{CompiledFilter, mirror_of, no_room};
pub use self::notice::Notice;
pub use self::opener::{Start, Subscriptions};
pub use self::spec::FilterSpec;
pub use self::stats::{Stats, SubscriberFigures, about_subscription};
pub use self::subscription::{Item, NewEvents, Subscription};
