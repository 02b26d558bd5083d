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
use crate::cli::tables::TableFlags;
use crate::cli::terminal::{self, Level, safe};
use crate::cli::{edits, rules};
use crate::cluster::{Cluster, RuleSet, TaskError};
use crate::codec::DecodeOptions;
use crate::engine::Changes;

/// How long it waits for the new rules to take effect.
const TIMEOUT: Duration = Duration::from_secs(20);
/// And then for the partitions to say what became of their attempts.
const REPORT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Args)]
#[command(after_help = "With no clock flag the cluster keeps its own. With any, those not given take their defaults.
With no --max-rows it keeps its own. The files of tables are read again.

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
    /// End the waiting attempts of edited rules, which otherwise finish under the rules that began them
    #[arg(long)]
    drop_waiting: bool,
    /// The most attempts that one rule keeps in one partition [default: as it is]
    #[arg(long, value_name = "N")]
    max_attempts: Option<NonZero<usize>>,
    #[command(flatten)]
    tables: TableFlags,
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
    let mut rule_set = RuleSet::new(&sources, clock, max_attempts, current.local_zone.clone());
    let mut files = arguments.tables.files(Some(&arguments.rules), DecodeOptions::default());
    if arguments.tables.max_rows.is_none() {
        files.max_rows = current.max_rows;
    }
    let (cache, _) = compile(&mut rule_set, files)?;
    if !arguments.drop_waiting {
        let overview = cluster.overview().await?;
        let finishing = overview.runs(&current).then(|| overview.finishing());
        // A current rule may begin an attempt at any moment. An earlier version that has none never will.
        let may_wait = |name: &str, edition| match (&finishing, edition) {
            (Some(finishing), Some(edition)) => finishing.iter().any(|it| it.rule == name && it.edition == edition),
            _ => true,
        };
        rule_set = cache.with_versions(&current, rule_set, may_wait).map_err(refusal)?;
    }
    let mut changes = cache.changes(&current, &rule_set).map_err(refusal)?;
    if arguments.dry_run {
        return print(&changes);
    }
    if !cluster.change_rules(&rule_set, TIMEOUT).await? {
        let cause = "the rules are stored, and take effect once the ingress has read the events before them";
        terminal::say(Level::Note, cause, "`cantab cluster status` says what holds it back");
    } else if let Some(overview) = cluster.overview_under(&rule_set, REPORT_TIMEOUT).await? {
        changes = Changes { finishing: overview.finishing(), ended: overview.ended(), ..changes };
    }
    print(&changes)
}

fn refusal(error: TaskError) -> Failure {
    let help = if matches!(error, TaskError::Edit(_) | TaskError::RuleWouldMove(_)) { edits::DROP_WAITING } else { "" };
    Failure::new(Exit::Failed, error).help(help)
}

fn print(changes: &Changes) -> Result<Exit, Failure> {
    let Changes { kept, changed, added, removed, .. } = changes;
    for (label, names) in [("kept", kept), ("changed", changed), ("added", added), ("removed", removed)] {
        if !names.is_empty() {
            writeln!(io::stdout(), "{label}: {}", safe(&names.join(", "))).map_err(Failure::output)?;
        }
    }
    for line in edits::describe_attempts(changes) {
        terminal::say(Level::Note, &line, "");
    }
    Ok(Exit::Done)
}
