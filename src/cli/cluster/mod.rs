//! `cantab worker` and `cantab cluster`.

mod metrics;
mod status;
mod update;
pub mod worker;

use std::sync::Arc;

use clap::{Args, Subcommand};
use tokio::runtime::{self, Runtime};

use super::failure::{Exit, Failure};
use super::rules;
use crate::cluster::{Edition, Names, Shelf};
use crate::connectors::{Address, Protocol};

#[derive(Subcommand)]
#[command(after_help = "Example:\n  cantab cluster status --nats nats://localhost")]
pub enum Command {
    /// Show the workers, each task's owner and lag, and what holds the clock back
    Status(status::Arguments),
    /// Change the rules of a running cluster; unchanged rules keep their state
    Update(Box<update::Arguments>),
}

pub fn cluster(command: Command) -> Result<Exit, Failure> {
    match command {
        Command::Status(arguments) => runtime()?.block_on(status::status(arguments)),
        Command::Update(arguments) => runtime()?.block_on(update::update(*arguments)),
    }
}

/// Which cluster.
#[derive(Args)]
struct Place {
    /// The NATS servers, such as nats://a,b,c
    #[arg(long, value_name = "URL")]
    nats: String,
    /// Starts the names of the cluster's subjects and streams
    #[arg(long, default_value = "cantab", value_parser = Names::new)]
    name: Names,
}

impl Place {
    fn address(&self) -> Result<Address, Failure> {
        let scheme = if self.nats.contains("://") { "" } else { "nats://" };
        let address = Address::parse(&format!("{scheme}{}", self.nats))?;
        if address.protocol != Protocol::Nats || !address.topic.is_empty() {
            return Err(Failure::usage(format!("--nats takes NATS servers with no subject, not {address}"))
                .help("--name chooses the subjects"));
        }
        address.allow(&[])?;
        Ok(address)
    }
}

fn runtime() -> Result<Runtime, Failure> {
    runtime::Builder::new_multi_thread().enable_all().build().map_err(|error| Failure::io("start a thread", &error))
}

/// Prints every error and warning in the rules.
fn compile(edition: &Edition) -> Result<Arc<Shelf>, Failure> {
    let options = rules::options(Default::default(), false)?;
    rules::compile(edition.sources(), &options)?;
    let shelf = Shelf::new(options.optimisations);
    shelf.check(edition).map_err(Failure::usage)?;
    Ok(Arc::new(shelf))
}
