//! `cantab cluster update`.

use std::io::{self, Write};
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::{ClusterFlags, clock_settings, compile};
use crate::cli::connect::terminal_reporter;
use crate::cli::failure::{Exit, Failure};
use crate::cli::flags::ClockFlags;
use crate::cli::rules;
use crate::cli::terminal::{self, Level, safe};
use crate::cluster::{Cluster, RuleSet};
use crate::engine::Changes;

/// How long it waits for the new rules to take effect.
const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Args)]
#[command(after_help = "With no clock flag the cluster keeps its own. With any, those not given take their defaults.

Example:
  cantab cluster update rules.cep --nats nats://localhost --dry-run")]
pub struct Arguments {
    /// A `.cep` file or a folder of them
    rules: PathBuf,
    #[command(flatten)]
    cluster: ClusterFlags,
    /// Only say what would become of each rule's state
    #[arg(long)]
    dry_run: bool,
    /// The most attempts that one rule keeps in one partition [default: as it is]
    #[arg(long, value_name = "N")]
    max_attempts: Option<NonZero<usize>>,
    #[command(flatten)]
    clock: Option<ClockFlags>,
}

pub async fn update(arguments: Arguments) -> Result<Exit, Failure> {
    let sources = rules::read(&arguments.rules)?;
    let clock = arguments.clock.as_ref().map(clock_settings).transpose()?;
    let cluster = Cluster::find(&arguments.cluster.address()?, arguments.cluster.name, &terminal_reporter()).await?;
    let current = cluster.current_rules().await?;
    let max_attempts = arguments.max_attempts.map_or(current.max_attempts, NonZero::get);
    let clock = clock.unwrap_or_else(|| current.clock.upgraded());
    let rule_set = RuleSet::new(&sources, clock, max_attempts, current.local_zone.clone());
    let changes = compile(&rule_set)?.changes(&current, &rule_set);
    let Changes { kept, changed, added, removed } = changes.map_err(|error| Failure::new(Exit::Failed, error))?;
    if !arguments.dry_run && !cluster.change_rules(&rule_set, TIMEOUT).await? {
        let cause = "the rules are stored, and take effect once the ingress has read the events before them";
        terminal::say(Level::Note, cause, "`cantab cluster status` says what holds it back");
    }
    for (label, names) in [("kept", kept), ("changed", changed), ("added", added), ("removed", removed)] {
        if !names.is_empty() {
            writeln!(io::stdout(), "{label}: {}", safe(&names.join(", "))).map_err(Failure::output)?;
        }
    }
    Ok(Exit::Done)
}
