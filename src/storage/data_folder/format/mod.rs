//! The stored types, apart from the broker's own. Changing any of them makes a new format.
//!
//! A version adds tables, and parts after the values of earlier versions. So a folder of any size opens at once, and its
//! old rows stay as they are.

mod checkpoint;
mod files;
mod links;
mod offsets;
mod queue;
mod receipt;
mod segment;
mod state;
mod subscription;
mod value;

pub use checkpoint::{pack_checkpoint, unpack_checkpoint, unpack_held};
pub use files::{pack_bookmarks, unpack_bookmarks};
pub use links::{LinkPosition, ProcessStart, SavedFilter, SavedNeighbour, pack_origin, unpack_origin};
pub use offsets::{pack_offset, unpack_offset};
pub use queue::{pack_places, pack_progress, unpack_places, unpack_progress};
pub use receipt::{pack_receipt, unpack_receipt};
pub use segment::{Packed, pack_segment, unpack_segment};
pub use state::SavedState;
pub use subscription::SavedSubscription;
pub use value::checked;
