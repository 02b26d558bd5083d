//! What Cantab keeps on disk from one run to the next.

pub mod data_folder;
