//! How a command ends.

use std::fmt::Display;
use std::io;

use super::terminal::{self, Level};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Done = 0,
    /// It could not finish, or a snapshot differs.
    Failed = 1,
    /// Bad usage or invalid rules: nothing ran.
    Usage = 2,
    /// It finished, but records were unreadable or late, or a limit dropped state.
    Incomplete = 3,
}

#[derive(Debug)]
pub struct Failure {
    pub exit: Exit,
    /// Empty if all has been said.
    pub cause: String,
    pub help: String,
}

impl Failure {
    pub fn new(exit: Exit, cause: impl Display) -> Failure {
        Failure { exit, cause: cause.to_string(), help: String::new() }
    }

    pub fn usage(cause: impl Display) -> Failure {
        Failure::new(Exit::Usage, cause)
    }

    /// `action` is such as `read events.csv`.
    pub fn io(action: impl Display, error: &io::Error) -> Failure {
        Failure::new(Exit::Failed, format!("cannot {action}: {error}"))
    }

    /// A reader that has seen enough, as `head` does, is no failure.
    pub fn output(error: io::Error) -> Failure {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Failure::new(Exit::Done, ""),
            _ => Failure::io("write the output", &error),
        }
    }

    pub fn help(self, help: impl Display) -> Failure {
        Failure { help: help.to_string(), ..self }
    }

    /// For a cause that lines such as a diagnostic's go on from. It is reported at once, so that they follow it.
    #[cfg(feature = "server")]
    pub fn with_details(self, details: &str) -> Failure {
        let exit = self.report();
        for line in details.lines() {
            terminal::print_aside(&format!("{}\n", terminal::safe(line)));
        }
        Failure::new(exit, "")
    }

    pub fn report(self) -> Exit {
        if !self.cause.is_empty() {
            terminal::say(Level::Error, &self.cause, &self.help);
        }
        self.exit
    }
}
