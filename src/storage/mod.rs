//! What Cantab keeps on disk from one run to the next.

mod bookmark;
#[cfg(feature = "server")]
pub mod data_folder;
mod offset;
pub mod run_state;
