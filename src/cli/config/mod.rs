//! `--config`: a TOML file whose keys are flags, and which also has the actions.

#[cfg(feature = "server")]
mod actions;
mod file;
mod flags;

use std::path::PathBuf;

use clap::Args;

pub use self::file::ConfigFile;
pub use self::flags::{add_to_arguments, arguments_of};

#[derive(Args)]
pub struct ConfigFlag {
    /// Take flags, and actions, from this TOML file. Flags that are given here win
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}
