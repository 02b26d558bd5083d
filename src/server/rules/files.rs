//! Loads the rule files: at the start, on SIGHUP, and with `--watch` whenever they change.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use serde_json::json;

use super::compile::{checksum, compile};
use super::report::RuleDiagnostic;
use super::update::{Origin, Replaced, Replacement, RuleUpdater};
use crate::codec::DecodePlan;
use crate::server::config::UnreadableRules;
use crate::server::error::{ErrorKind, Result};
use crate::server::state::Shared;
use crate::server::tasks::run_blocking;
use crate::storage::data_folder::Change;
use crate::syntax::Sources;

const WATCH_EVERY: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct RuleFileLoader {
    shared: Arc<Shared>,
    updater: Arc<RuleUpdater>,
    /// The checksum of the files as they were last loaded.
    loaded: Arc<AtomicU32>,
}

#[derive(PartialEq)]
enum Loading {
    Done,
    /// The files have to change before they can be loaded.
    Refused,
    /// The same files may load later.
    Failed,
}

impl RuleFileLoader {
    pub fn new(shared: Arc<Shared>, updater: Arc<RuleUpdater>) -> RuleFileLoader {
        RuleFileLoader { shared, updater, loaded: Arc::default() }
    }

    /// `plan` is of the files as they are at the start. They replace stored rules only if they have changed since they
    /// were last loaded. Otherwise a restart would undo a `PUT /v1/rules`.
    pub async fn start(&self, plan: Arc<DecodePlan>) -> Result<()> {
        let Some(files) = &self.shared.config.rule_files else { return Ok(()) };
        let of_files = checksum(&plan.program.sources);
        self.loaded.store(of_files, Ordering::Relaxed);
        let are_running = checksum(&self.shared.plan.get().program.sources) == of_files;
        let have_changed = self.shared.log.store().is_some_and(|store| store.rule_files() != Some(of_files));
        let must_drop = files.drops_waiting && are_running && !self.shared.plan.get().program.earlier.is_empty();
        if must_drop {
            self.replace(plan, true).await?;
        } else if have_changed && are_running {
            let change = Change::RuleFiles(of_files);
            self.shared.jobs.call(move |transaction| transaction.effects.changes.push(change)).await?;
        } else if have_changed {
            self.replace(plan, files.drops_waiting).await?;
        } else if !are_running && !self.updater.are_rules_warmed() {
            let help = "send SIGHUP to go back to the files";
            tracing::info!(help, "the rules last sent by PUT are running, since the files have not changed");
        }
        if files.is_watched {
            tokio::spawn(self.clone().watch(of_files));
        }
        Ok(())
    }

    /// Files that have not changed never replace warmed rules, whose state would be lost.
    pub async fn reload(&self, only_if_changed: bool) {
        if self.shared.config.rule_files.is_none() {
            return;
        }
        let sources = self.read().await;
        let has_changed = !sources.as_ref().is_ok_and(|it| checksum(it) == self.loaded.load(Ordering::Relaxed));
        if has_changed || !(only_if_changed || self.updater.are_rules_warmed()) {
            self.load(sources).await;
        } else {
            tracing::info!("the rule files have not changed, so the running rules stay");
        }
    }

    async fn watch(self, checksum_at_start: u32) {
        let mut loaded = Ok(checksum_at_start);
        let mut previous = Ok(checksum_at_start);
        loop {
            tokio::time::sleep(WATCH_EVERY).await;
            let sources = self.read().await;
            let current = sources.as_ref().map(checksum).map_err(UnreadableRules::clone);
            // An editor may be half way through saving, so two readings in a row must agree.
            let is_steady = current == previous;
            if is_steady && current != loaded && !self.shared.health.has_outage() {
                let loading = self.load(sources).await;
                if loading != Loading::Failed {
                    loaded = current.clone();
                }
            }
            previous = current;
        }
    }

    async fn replace(&self, plan: Arc<DecodePlan>, drops_waiting: bool) -> Result<Replaced> {
        self.updater.replace(Replacement { plan, origin: Origin::Files, drops_waiting, warms: false }).await
    }

    async fn read(&self) -> Result<Sources, UnreadableRules> {
        let shared = Arc::clone(&self.shared);
        let read = run_blocking(move || match &shared.config.rule_files {
            Some(files) => (files.read)(),
            None => Err(UnreadableRules("the server was started with no rule files".into())),
        });
        read.await.map_err(|error| UnreadableRules(error.message))?
    }

    async fn load(&self, sources: Result<Sources, UnreadableRules>) -> Loading {
        let sources = match sources {
            Ok(sources) => sources,
            Err(error) => return keep_rules(error, Loading::Refused),
        };
        let shared = Arc::clone(&self.shared);
        let plan = match run_blocking(move || compile(sources, &shared.config)).await {
            Ok(Ok(plan)) => plan,
            Ok(Err(invalid)) => return keep_rules(invalid, Loading::Refused),
            Err(panic) => return keep_rules(panic, Loading::Refused),
        };
        for warning in RuleDiagnostic::warnings_of(&plan.program) {
            let fields = json!({"warning": warning});
            tracing::warn!(json = %fields, "a rule may not mean what it says");
        }
        let drops_waiting = self.shared.config.rule_files.as_ref().is_some_and(|files| files.drops_waiting);
        let of_files = checksum(&plan.program.sources);
        match self.replace(plan, drops_waiting).await {
            Ok(_) => {
                self.loaded.store(of_files, Ordering::Relaxed);
                Loading::Done
            }
            Err(error) if matches!(error.kind, ErrorKind::Conflict | ErrorKind::Invalid) => {
                keep_rules(error, Loading::Refused)
            }
            Err(error) => keep_rules(error, Loading::Failed),
        }
    }
}

/// Logs why the rules were not replaced, and passes `outcome` on.
fn keep_rules(cause: impl Display, outcome: Loading) -> Loading {
    tracing::error!(%cause, "the rules stay as they were");
    outcome
}
