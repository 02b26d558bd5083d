//! `cantab worker` and `cantab cluster`.

mod http;
mod metrics;
mod status;
mod update;
pub mod worker;

use std::sync::Arc;

use clap::{Args, Subcommand};
use tokio::runtime::{self, Runtime};

use super::check::Checked;
use super::failure::{Exit, Failure};
use super::flags::ClockFlags;
use super::{rules, tables};
use crate::cluster::{ClockSettings, Names, RuleCache, RuleSet};
use crate::connectors::file::TableFiles;
use crate::connectors::{Address, nats};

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

/// The flags that say which cluster.
#[derive(Args)]
struct ClusterFlags {
    /// The NATS servers, such as nats://a,b,c
    #[arg(long, value_name = "URL")]
    nats: String,
    /// Starts the names of the cluster's subjects and streams
    #[arg(long, default_value = "cantab", value_parser = Names::new)]
    name: Names,
}

impl ClusterFlags {
    fn address(&self) -> Result<Address, Failure> {
        let scheme = if self.nats.contains("://") { "" } else { "nats://" };
        let address = Address::parse(&format!("{scheme}{}", self.nats))?;
        let is_nats = matches!(address.scheme(), "nats" | "tls");
        if !is_nats || !address.topic.is_empty() {
            return Err(Failure::usage(format!("--nats takes NATS servers with no subject, not {address}"))
                .help("--name chooses the subjects"));
        }
        address.check_options(&[], nats::OPTIONS)?;
        Ok(address)
    }
}

fn clock_settings(flags: &ClockFlags) -> Result<ClockSettings, Failure> {
    Ok(ClockSettings::new(&flags.order(), flags.sources()?, &flags.source_field))
}

fn runtime() -> Result<Runtime, Failure> {
    runtime::Builder::new_multi_thread().enable_all().build().map_err(|error| Failure::io("start a thread", &error))
}

/// Prints every error and warning in the rules, and gives them the files of their tables.
fn compile(rule_set: &mut RuleSet, files: TableFiles) -> Result<(Arc<RuleCache>, Checked), Failure> {
    let options = rules::options(Default::default(), false)?;
    let program = rules::compile(rule_set.sources(), &options)?;
    let tables = tables::load(&files, &program)?;
    rule_set.max_rows = files.max_rows;
    for (id, _) in program.table_files() {
        rule_set.table_files.push((program.rules[id].name.clone(), files.read(&program, id)?));
    }
    let cache = RuleCache::new(options.optimisations);
    cache.check(rule_set).map_err(Failure::usage)?;
    Ok((Arc::new(cache), Checked { program, tables, action_count: 0 }))
}
