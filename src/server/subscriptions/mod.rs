//! Subscriptions to the log, whichever way they are delivered.

mod advice;
mod filter;
mod in_force;
mod interest;
mod lingering;
mod log_follower;
mod notice;
mod opener;
mod ordered;
mod recent;
mod spec;
mod stats;
mod subscription;

pub use self::advice::{advise, check_order_by};
pub use self::filter::{CompiledFilter, mirror_of, no_room};
pub use self::in_force::{InForce, Upstream};
pub use self::interest::{InterestEntry, InterestView, Interests, wants_more};
pub use self::lingering::Lingering;
pub use self::log_follower::LogFollower;
pub use self::notice::Notice;
pub use self::opener::{Start, Subscriptions};
pub use self::spec::FilterSpec;
pub use self::stats::{Stats, SubscriberFigures, about_subscription};
pub use self::subscription::{Item, NewEvents, Subscription};
