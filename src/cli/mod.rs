//! The `cantab` command.

#[cfg(feature = "server")]
mod backtest;
#[cfg(feature = "server")]
mod backup;
mod check;
#[cfg(feature = "nats")]
mod cluster;
#[cfg(feature = "server")]
mod columns;
mod completions;
mod config;
mod connect;
#[cfg(feature = "server")]
mod deploy;
mod edits;
mod explain;
mod failure;
mod flags;
mod fmt;
mod graph;
mod input_arguments;
mod inputs;
mod local_zone;
mod lsp;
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
mod status;
#[cfg(feature = "server")]
mod subscribe;
mod tables;
mod terminal;
mod test;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use config::ConfigFile;
use failure::{Exit, Failure};
use terminal::Level;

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
    /// Write rule files in the manual's style
    Fmt(fmt::Arguments),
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
    /// Show a broker's clock, inputs, outputs and rules
    #[cfg(feature = "server")]
    Status(status::Arguments),
    /// Run other rules on a broker's stored input, and show how their detections would differ
    #[cfg(feature = "server")]
    Backtest(backtest::Arguments),
    /// Give a running broker new rules, warmed on its stored input
    #[cfg(feature = "server")]
    Deploy(deploy::Arguments),
    /// Copy the data folder of a running broker
    #[cfg(feature = "server")]
    Backup(backup::Arguments),
    /// Be one of any number of workers that run rules together on NATS JetStream
    #[cfg(feature = "nats")]
    Worker(Box<cluster::worker::Arguments>),
    /// Look at those workers, or change their rules
    #[cfg(feature = "nats")]
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Set back the clock of a stopped broker's data folder, or of a `run --state` folder
    Rewind(rewind::Arguments),
    /// Be an editor's language server, on standard input and output
    Lsp(lsp::Arguments),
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
    let (arguments, config) = config::add_to_arguments(Cli::command, std::env::args_os().collect())?;
    match parse(arguments, config.as_ref()) {
        Command::Run(arguments) => run::run(*arguments, config),
        Command::Explain(arguments) => explain::explain(*arguments),
        #[cfg(feature = "server")]
        Command::Serve(arguments) => serve::serve(*arguments, config),
        #[cfg(feature = "server")]
        Command::Pub(arguments) => publish::publish(arguments),
        #[cfg(feature = "server")]
        Command::Sub(arguments) => subscribe::subscribe(*arguments),
        #[cfg(feature = "server")]
        Command::Status(arguments) => status::status(arguments),
        #[cfg(feature = "server")]
        Command::Backtest(arguments) => backtest::backtest(arguments),
        #[cfg(feature = "server")]
        Command::Deploy(arguments) => deploy::deploy(arguments),
        #[cfg(feature = "server")]
        Command::Backup(arguments) => backup::backup(arguments),
        Command::Check(check::Arguments { config: Some(path), .. }) => check_config(&path),
        Command::Check(arguments) => check::check(arguments),
        Command::Fmt(arguments) => fmt::fmt(arguments),
        Command::Lsp(arguments) => lsp::lsp(arguments),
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

/// Ends the process if the arguments are not valid, or ask for help.
fn parse(arguments: Vec<OsString>, config: Option<&ConfigFile>) -> Command {
    Cli::try_parse_from(arguments).map(|cli| cli.command).unwrap_or_else(|error| {
        if let Some(config) = config.filter(|_| error.use_stderr()) {
            terminal::say(Level::Note, &format!("the keys of {} count as flags here", config.path.display()), "");
        }
        error.exit()
    })
}

/// `cantab check --config`: does all that the file's command would do before it opens a port, a folder or a connection.
fn check_config(path: &Path) -> Result<Exit, Failure> {
    let config = ConfigFile::read(path)?;
    let arguments = config::arguments_of(&Cli::command(), &config)?;
    let name = arguments[1].to_string_lossy().into_owned();
    let checked = match parse(arguments, Some(&config)) {
        Command::Run(arguments) => run::check(&arguments, &config)?,
        #[cfg(feature = "server")]
        Command::Serve(arguments) => serve::check(*arguments, &config)?,
        #[cfg(feature = "nats")]
        Command::Worker(arguments) => cluster::worker::check(&arguments)?,
        _ => unreachable!("no other command has a configuration"),
    };
    check::report_on_config(&checked, path, &name)
}
