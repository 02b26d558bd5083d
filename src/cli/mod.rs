//! The `cantab` command.

mod check;
mod explain;
mod failure;
mod feed;
mod flags;
mod graph;
mod problems;
mod rules;
mod run;
mod terminal;
mod test;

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
    /// Run rules over sample events, and hold the results against snapshots
    Test(test::Arguments),
    /// Draw a rule's automaton, or which rules feed which
    Graph(graph::Arguments),
    /// Show why rules fired, or did not: how far attempts got, and what ended them
    Explain(Box<explain::Arguments>),
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Run(arguments) => run::run(*arguments),
        Command::Explain(arguments) => explain::explain(*arguments),
        Command::Check(arguments) => check::check(arguments),
        Command::Test(arguments) => test::test(arguments),
        Command::Graph(arguments) => graph::graph(arguments),
    };
    ExitCode::from(outcome.unwrap_or_else(Failure::report) as u8)
}
