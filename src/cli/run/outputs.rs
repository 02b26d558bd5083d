//! Opens the relays of `--to` and of the actions, or only checks them.

use super::Arguments;
use super::relay::RelayHandle;
use super::selection::Selection;
use crate::actions::{Action, Mode};
use crate::cli::config::ConfigFile;
use crate::cli::connect::addresses;
use crate::cli::failure::Failure;
use crate::cli::terminal::{self, Level};
use crate::compile::Program;
use crate::connectors::{Address, check_output};

pub struct Outputs {
    addresses: Vec<Address>,
    pub actions: Vec<Action>,
}

impl Outputs {
    /// Finds the faults that show without connecting.
    pub fn check(arguments: &Arguments, config: Option<&ConfigFile>, program: &Program) -> Result<Outputs, Failure> {
        let addresses = addresses(&arguments.to)?;
        for address in &addresses {
            check_output(address)?;
            Selection::of_address(address, &arguments.only).chooser(program)?;
        }
        let mut actions = Vec::new();
        if let Some(config) = config {
            actions = config.actions()?;
            config.check_conditions(&actions, program)?;
            config.check_against_rules(&actions, program, false)?;
        }
        if arguments.act && actions.is_empty() {
            return Err(Failure::usage("--act has nothing to do").help("actions come from the file of --config"));
        }
        Ok(Outputs { addresses, actions })
    }

    /// `is_current` says that the input is of the present, and not an old log.
    pub fn open(self, arguments: &Arguments, is_current: bool, program: &Program) -> Result<Vec<RelayHandle>, Failure> {
        let mode = if arguments.act || is_current { Mode::Act } else { Mode::DryRun };
        if mode == Mode::DryRun && !self.actions.is_empty() {
            if arguments.state.is_some() {
                let cause =
                    "the input is not live, so nothing would be acted on, and --state would not come back to it";
                return Err(Failure::usage(cause).help("add --act, or leave out --state to see what would be done"));
            }
            terminal::say(
                Level::Note,
                "the input is not live, so actions only say what they would do",
                "--act carries them out",
            );
        }
        let of_addresses =
            self.addresses.iter().map(|address| RelayHandle::of_address(address, &arguments.only, program));
        of_addresses
            .chain(self.actions.into_iter().map(|action| RelayHandle::of_action(action, mode, program)))
            .collect()
    }
}
