//! Replaces the running rules.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use super::compile::checksum;
use super::last_edited::LastEdited;
use super::table_files::TableFileLoader;
use super::warming::{Coverage, Warmer, WarmingReport};
use super::widening::Widening;
use crate::broker::{NamedRows, RuleChange, cold_rules, edited_engine};
use crate::codec::DecodePlan;
use crate::engine::{Changes, EditError};
use crate::server::error::{Error, ErrorKind, Result};
use crate::server::state::{Shared, Transaction};
use crate::server::subscriptions::Interests;
use crate::server::tasks::{lock, run_blocking, run_uncancelled};
use crate::storage::data_folder::Change;

/// Where new rules come from.
pub enum Origin {
    Files,
    Admin,
    /// An admin for some types. It may replace the rules `checked_against`, but perhaps no others.
    LimitedAdmin {
        checked_against: Arc<DecodePlan>,
    },
}

pub struct Replacement {
    pub plan: Arc<DecodePlan>,
    pub origin: Origin,
    /// The waiting attempts of edited rules are ended.
    pub drops_waiting: bool,
    /// What is new is first warmed on the log.
    pub warms: bool,
}

pub struct Replaced {
    pub changes: Changes,
    pub warming: Option<WarmingReport>,
}

pub struct RuleUpdater {
    shared: Arc<Shared>,
    widening: Widening,
    edits: Mutex<LastEdited>,
    /// Held while rules are warmed, since each warming has an engine of its own.
    warming: tokio::sync::Mutex<()>,
    /// The running rules were warmed.
    are_warmed: AtomicBool,
    pub table_files: Arc<TableFileLoader>,
}

impl RuleUpdater {
    pub fn new(shared: Arc<Shared>, interests: Arc<Interests>) -> RuleUpdater {
        let edits = Mutex::new(LastEdited::new(shared.log.seqs().end));
        let table_files = Arc::new(TableFileLoader::new(Arc::clone(&shared)));
        let are_warmed = shared.log.store().is_some_and(|store| store.are_rules_warmed()).into();
        let widening = Widening::new(Arc::clone(&shared), interests);
        RuleUpdater { shared, widening, edits, warming: Default::default(), are_warmed, table_files }
    }

    pub fn are_rules_warmed(&self) -> bool {
        self.are_warmed.load(Ordering::Relaxed)
    }

    pub fn edits(&self) -> MutexGuard<'_, LastEdited> {
        lock(&self.edits)
    }

    /// Says what `replace` would do, and changes nothing.
    pub async fn preview(&self, Replacement { plan, drops_waiting, warms, .. }: Replacement) -> Result<Replaced> {
        self.table_files.load(&plan).await?;
        let (running, state) = self
            .shared
            .jobs
            .call(|transaction| (Arc::clone(transaction.broker.plan()), transaction.broker.state_of_rules()))
            .await?;
        let mut warming = None;
        if warms {
            warming = Some(self.coverage(&running, &plan).await?.report());
        }
        let options = self.shared.config.broker.engine;
        let edit = move || edited_engine(&state, plan, drops_waiting, options).map(|(_, _, changes)| changes);
        Ok(Replaced { changes: run_blocking(edit).await?.map_err(refusal)?, warming })
    }

    async fn coverage(&self, running: &Arc<DecodePlan>, new: &Arc<DecodePlan>) -> Result<Coverage> {
        let lacks_events = self.widening.needs_more(running, new).await?;
        let (running, new) = (Arc::clone(running), Arc::clone(new));
        let cold = run_blocking(move || cold_rules(&new.program, &running.program)).await?;
        Coverage::find(&self.shared, cold, lacks_events).await
    }

    /// Swaps the rules between two events. It can be given up only while it warms them.
    pub async fn replace(self: &Arc<Self>, replacement: Replacement) -> Result<Replaced> {
        let _wanted = self.widening.prepare(&replacement.plan).await?;
        if !replacement.warms {
            return self.swap(replacement, None).await;
        }
        let _one_at_a_time = self.warming.lock().await;
        let running = self.shared.plan.get();
        let coverage = self.coverage(&running, &replacement.plan).await?;
        if coverage.cold.is_empty() || coverage.lacks_events {
            return Ok(Replaced { warming: Some(coverage.report()), ..self.swap(replacement, None).await? });
        }
        let (_, rows) = self.table_files.load(&replacement.plan).await?;
        let warmer = Warmer::catch_up(&self.shared, running, Arc::clone(&replacement.plan), rows, coverage).await?;
        self.swap(replacement, Some(warmer)).await
    }

    async fn swap(self: &Arc<Self>, replacement: Replacement, warmer: Option<Warmer>) -> Result<Replaced> {
        let updater = Arc::clone(self);
        run_uncancelled(async move {
            let files = Arc::clone(&updater.table_files);
            let mut watch = files.watch.lock().await;
            let (new_watch, rows) = files.load(&replacement.plan).await?;
            let (shared, given) = (Arc::clone(&updater.shared), rows.clone());
            let swap =
                move |transaction: &mut Transaction<'_>| updater.swap_in(transaction, replacement, given, warmer);
            let replaced = shared.jobs.call_with_whole_log(swap).await??;
            *watch = new_watch;
            files.replace_rows(rows);
            Ok(replaced)
        })
        .await
    }

    fn swap_in(
        &self,
        transaction: &mut Transaction<'_>,
        Replacement { plan, origin, drops_waiting, warms }: Replacement,
        rows: NamedRows,
        warmer: Option<Warmer>,
    ) -> Result<Replaced> {
        if let Origin::LimitedAdmin { checked_against } = &origin
            && !Arc::ptr_eq(checked_against, transaction.broker.plan())
        {
            return Err(Error::unavailable("the rules have just been changed by another request; try again"));
        }
        let warmed = warmer.map(|warmer| warmer.finish(transaction.broker, transaction.now));
        let (warm_state, warming) = warmed.transpose()?.unzip();
        let seq = transaction.broker.next_seq();
        let change = RuleChange { plan, rows, drops_waiting, warm_state };
        let changes = transaction.broker.change_rules(change, transaction.now).map_err(refusal)?;
        let plan = Arc::clone(transaction.broker.plan());
        let edited = changes.added.iter().chain(&changes.changed).chain(&changes.removed);
        self.edits().record(seq, edited.cloned());

        transaction.effects.needs_checkpoint = true;
        if matches!(origin, Origin::Files) {
            transaction.effects.changes.push(Change::RuleFiles(checksum(&plan.program.sources)));
        }
        transaction.effects.changes.push(Change::RulesWarmed(warms));
        self.are_warmed.store(warms, Ordering::Relaxed);
        let shared = Arc::clone(&self.shared);
        let fields = changes.to_json();
        transaction.once_stored(move || {
            shared.plan.set(plan);
            tracing::info!(json = %fields, "the rules have changed");
        });
        Ok(Replaced { changes, warming })
    }
}

fn refusal(error: EditError) -> Error {
    if let EditError::Snapshot(error) = error {
        return Error::internal(error);
    }
    let help = "wait for those attempts to end, or end them with `drop_waiting=true` or --drop-waiting";
    Error::new(ErrorKind::Conflict, format!("{error}; {help}"))
}
