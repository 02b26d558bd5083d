//! The `cantab` command.

mod check;
mod explain;
mod failure;
mod feed;
mod flags;
mod problems;
mod rules;
mod run;
mod terminal;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use failure::Failure;

/// Detects patterns in streams of events: sequences, counts, absences and more.
#[derive(Parser)]
#[command(name = "cantab", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run rules over files, standard input or sockets, and print what they detect
    Run(Box<run::Arguments>),
    /// Report every error and warning in rules, and what bounds each rule's state
    Check(check::Arguments),
    /// Show why rules fired, or did not: how far attempts got, and what ended them
    Explain(Box<explain::Arguments>),
}

pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Run(arguments) => run::run(*arguments),
        Command::Explain(arguments) => explain::explain(*arguments),
        Command::Check(arguments) => check::check(arguments),
    };
    ExitCode::from(outcome.unwrap_or_else(Failure::report) as u8)
}
