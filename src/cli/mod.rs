//! The `cantab` command.

mod check;
#[cfg(feature = "nats")]
mod cluster;
mod completions;
mod connect;
mod edits;
mod explain;
mod failure;
mod flags;
mod graph;
mod input_arguments;
mod inputs;
mod local_zone;
mod problems;
#[cfg(feature = "server")]
mod publish;
#[cfg(feature = "server")]
mod remote;
mod rewind;
mod rules;
mod run;
#[cfg(feature = "server")]
mod serve;
#[cfg(feature = "server")]
mod subscribe;
mod tables;
mod terminal;
mod test;
#[cfg(test)]
mod tests;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use failure::{Exit, Failure};

/// Detects patterns in streams of events: sequences, counts, absences and more.
#[derive(Parser)]
#[command(name = "cantab", version)]
#[command(after_help = "Examples:
  cantab run -e 'rule Guessing by ip { match Failed{5} within 1m }' logins.jsonl
  cantab explain ssh.cep auth.log

`cantab COMMAND --help` has each command's flags and examples.")]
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
    /// Be a broker: take events from publishers, run rules on them, and deliver to subscribers
    #[cfg(feature = "server")]
    Serve(Box<serve::Arguments>),
    /// Publish events to a broker
    #[cfg(feature = "server")]
    Pub(publish::Arguments),
    /// Print the events of a broker that fit a filter or a pattern
    #[cfg(feature = "server")]
    Sub(Box<subscribe::Arguments>),
    /// Be one of any number of workers that run rules together on NATS JetStream
    #[cfg(feature = "nats")]
    Worker(Box<cluster::worker::Arguments>),
    /// Look at those workers, or change their rules
    #[cfg(feature = "nats")]
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Set back the clock of a stopped broker's data folder, or of a `run --state` folder
    Rewind(rewind::Arguments),
    /// Print a script that lets a shell complete commands and flags
    Completions(completions::Arguments),
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    ExitCode::from(dispatch().unwrap_or_else(Failure::report) as u8)
}

fn dispatch() -> Result<Exit, Failure> {
    #[cfg(feature = "server")]
    if let Some(outcome) = serve::trial_if_asked() {
        return outcome;
    }
    match Cli::parse().command {
        Command::Run(arguments) => run::run(*arguments),
        Command::Explain(arguments) => explain::explain(*arguments),
        #[cfg(feature = "server")]
        Command::Serve(arguments) => serve::serve(*arguments),
        #[cfg(feature = "server")]
        Command::Pub(arguments) => publish::publish(arguments),
        #[cfg(feature = "server")]
        Command::Sub(arguments) => subscribe::subscribe(*arguments),
        Command::Check(arguments) => check::check(arguments),
        Command::Test(arguments) => test::test(arguments),
        Command::Graph(arguments) => graph::graph(arguments),
        #[cfg(feature = "nats")]
        Command::Worker(arguments) => cluster::worker::worker(*arguments),
        #[cfg(feature = "nats")]
        Command::Cluster(command) => cluster::cluster(command),
        Command::Rewind(arguments) => rewind::rewind(arguments),
        Command::Completions(arguments) => completions::completions(arguments),
    }
}
