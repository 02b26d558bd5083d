//! `cantab completions`.

use std::io::{self, Write};

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::Cli;
use super::failure::{Exit, Failure};

#[derive(Args)]
#[command(after_help = "Examples:
  cantab completions bash > ~/.local/share/bash-completion/completions/cantab
  cantab completions fish > ~/.config/fish/completions/cantab.fish")]
pub struct Arguments {
    /// The shell that will read the script
    shell: Shell,
}

pub fn completions(Arguments { shell }: Arguments) -> Result<Exit, Failure> {
    // The generator panics if a write fails, as it would on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "cantab", &mut script);
    io::stdout().write_all(&script).map_err(Failure::output)?;
    Ok(Exit::Done)
}
