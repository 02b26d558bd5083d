//! Replaces the running rules.

use std::sync::{Arc, Mutex, MutexGuard};

use super::compile::checksum;
use super::last_edited::LastEdited;
use super::table_files::TableFileLoader;
use crate::broker::NamedRows;
use crate::codec::DecodePlan;
use crate::engine::{Changes, EditError};
use crate::server::error::{Error, ErrorKind, Result};
use crate::server::state::{Shared, Transaction};
use crate::server::tasks::{lock, run_uncancelled};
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

pub struct RuleUpdater {
    shared: Arc<Shared>,
    edits: Mutex<LastEdited>,
    pub table_files: Arc<TableFileLoader>,
}

impl RuleUpdater {
    pub fn new(shared: Arc<Shared>) -> RuleUpdater {
        let edits = Mutex::new(LastEdited::new(shared.log.seqs().end));
        RuleUpdater { table_files: Arc::new(TableFileLoader::new(Arc::clone(&shared))), shared, edits }
    }

    pub fn edits(&self) -> MutexGuard<'_, LastEdited> {
        lock(&self.edits)
    }

    /// Swaps the rules between two events.
    pub async fn replace(
        self: &Arc<Self>,
        plan: Arc<DecodePlan>,
        origin: Origin,
        drops_waiting: bool,
    ) -> Result<Changes> {
        let updater = Arc::clone(self);
        run_uncancelled(async move {
            let files = Arc::clone(&updater.table_files);
            let mut watch = files.watch.lock().await;
            let (new_watch, rows) = files.load(&plan).await?;
            let (shared, given) = (Arc::clone(&updater.shared), rows.clone());
            let replacing = shared
                .jobs
                .call(move |transaction| updater.replace_in(transaction, plan, given, &origin, drops_waiting));
            let changes = replacing.await??;
            *watch = new_watch;
            files.replace_rows(rows);
            Ok(changes)
        })
        .await
    }

    fn replace_in(
        &self,
        transaction: &mut Transaction<'_>,
        plan: Arc<DecodePlan>,
        rows: NamedRows,
        origin: &Origin,
        drops_waiting: bool,
    ) -> Result<Changes> {
        if let Origin::LimitedAdmin { checked_against } = origin
            && !Arc::ptr_eq(checked_against, transaction.broker.plan())
        {
            return Err(Error::unavailable("the rules have just been changed by another request; try again"));
        }
        let seq = transaction.broker.next_seq();
        let changes =
            transaction.broker.change_rules(plan, rows, drops_waiting, transaction.now).map_err(
                |error| match error {
                    EditError::Snapshot(error) => Error::internal(error),
                    _ => {
                        let help =
                            "wait for those attempts to end, or end them with `drop_waiting=true` or --drop-waiting";
                        Error::new(ErrorKind::Conflict, format!("{error}; {help}"))
                    }
                },
            )?;
        let plan = Arc::clone(transaction.broker.plan());
        let edited = changes.added.iter().chain(&changes.changed).chain(&changes.removed);
        self.edits().record(seq, edited.cloned());

        transaction.effects.needs_checkpoint = true;
        if matches!(origin, Origin::Files) {
            transaction.effects.changes.push(Change::RuleFiles(checksum(&plan.program.sources)));
        }
        let shared = Arc::clone(&self.shared);
        let fields = changes.to_json();
        transaction.once_stored(move || {
            shared.plan.set(plan);
            tracing::info!(json = %fields, "the rules have changed");
        });
        Ok(changes)
    }
}
