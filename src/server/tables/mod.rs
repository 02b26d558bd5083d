//! Tables as clients see them: their rows, a stream of their changes, and UPnP's GENA eventing.

mod follower;
mod gena;
mod notify;
mod reading;

pub use self::follower::Follower;
pub use self::gena::{GenaSubscriptions, RowAddress};
pub use self::reading::{RowPage, Tables};
