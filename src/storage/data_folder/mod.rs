//! A broker's data folder: one SQLite database, changed only by whole commits. `docs/durability.md` has the format.

mod backup;
mod commit;
mod default_location;
mod error;
mod folder;
pub mod format;
mod spill;
mod store;

pub use backup::{Backup, BackupError, BackupRow, BackupWriter};
pub use commit::{Change, Commit};
pub use default_location::{claim_default_folder, default_folder};
pub use error::StoreError;
pub use format::{
    LinkPosition, ProcessStart, SavedFilter, SavedNeighbour, SavedSubscription, pack_checkpoint, pack_segment,
    unpack_segment,
};
pub use spill::Spill;
pub use store::{Store, StoredLinks};
