//! Loads the files of the running rules' tables: at the start, with new rules, and whenever they change.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use crate::broker::NamedRows;
use crate::codec::DecodePlan;
use crate::connectors::file::{LoadedTable, TableProblem, TableWatch};
use crate::engine::FileRows;
use crate::server::error::{Error, Result};
use crate::server::state::Shared;
use crate::server::tasks::{lock, run_blocking};

pub struct TableFileLoader {
    shared: Arc<Shared>,
    /// It is held from reading files until their rows are stored, so that older rows never follow newer ones.
    pub(super) watch: tokio::sync::Mutex<TableWatch>,
    /// The latest that each table was given.
    rows: Mutex<HashMap<String, Arc<FileRows>>>,
}

impl TableFileLoader {
    pub fn new(shared: Arc<Shared>) -> TableFileLoader {
        TableFileLoader { shared, watch: Default::default(), rows: Mutex::default() }
    }

    pub fn rows(&self) -> NamedRows {
        lock(&self.rows).clone().into_iter().collect()
    }

    /// Reads the files of rules that are about to run.
    pub(super) async fn load(&self, plan: &Arc<DecodePlan>) -> Result<(TableWatch, NamedRows)> {
        let (shared, program) = (Arc::clone(&self.shared), Arc::clone(&plan.program));
        let loaded =
            run_blocking(move || shared.config.table_files.load_all(&program)).await?.map_err(Error::invalid)?;
        let watch = TableWatch::new(&plan.program, &loaded);
        Ok((watch, [named(plan, loaded), self.mirrored_rows_for(plan)].concat()))
    }

    /// Those of the mirrored tables that have the same key in `plan` as they have now.
    fn mirrored_rows_for(&self, plan: &DecodePlan) -> NamedRows {
        let (running, new) = (self.shared.plan.get().program.table_shapes(), plan.program.table_shapes());
        let is_unchanged = |name: &String| new.iter().any(|shape| shape.name == *name && running.contains(shape));
        let mut rows = self.rows();
        rows.retain(|(name, _)| self.shared.config.table_files.unread.contains(name) && is_unchanged(name));
        rows
    }

    /// Gives a mirrored table rows that were made for `plan`. Says whether that is still the running one.
    pub async fn store_mirrored(&self, table: &str, rows: Arc<FileRows>, plan: &Arc<DecodePlan>) -> Result<bool> {
        let _watch = self.watch.lock().await;
        let is_running = Arc::ptr_eq(plan, &self.shared.plan.get());
        if is_running {
            self.store(vec![(table.into(), rows)]).await?;
        }
        Ok(is_running)
    }

    /// Once the rules have changed, and have been given `rows`.
    pub(super) fn replace_rows(&self, rows: NamedRows) {
        *lock(&self.rows) = rows.into_iter().collect();
    }

    /// Gives the running rules what their files hold now, and from then on whatever changes in them.
    pub async fn start(self: &Arc<Self>) {
        let mut watch = self.watch.lock().await;
        let plan = self.shared.plan.get();
        if lock(&self.rows).is_empty() && plan.program.table_files().next().is_some() {
            match self.load(&plan).await {
                Ok((new, rows)) => *watch = if self.store(rows).await.is_ok() { new } else { TableWatch::default() },
                Err(cause) => tracing::warn!(%cause, "the tables keep their stored rows"),
            }
        }
        tokio::spawn(Arc::clone(self).follow_changes());
    }

    async fn follow_changes(self: Arc<Self>) {
        loop {
            tokio::time::sleep(TableWatch::INTERVAL).await;
            let mut watch = self.watch.lock().await;
            let (shared, plan) = (Arc::clone(&self.shared), self.shared.plan.get());
            if plan.program.table_files().next().is_none() || shared.health.has_outage() {
                continue;
            }
            // If anything fails the watch is left empty, and so every file is read again.
            let (mut polled, program) = (std::mem::take(&mut *watch), Arc::clone(&plan.program));
            let polling = run_blocking(move || (polled.poll(&shared.config.table_files, &program), polled));
            let Ok((outcomes, polled)) = polling.await else { continue };
            let rows =
                named(&plan, outcomes.into_iter().filter_map(|outcome| outcome.inspect_err(warn).ok()).collect());
            for (table, rows) in &rows {
                tracing::info!(table, rows = rows.len(), "a table's file was read again");
            }
            if rows.is_empty() || self.store(rows).await.is_ok() {
                *watch = polled;
            }
        }
    }

    async fn store(&self, rows: NamedRows) -> Result<()> {
        lock(&self.rows).extend(rows.iter().cloned());
        // The log does not have the rows, so a checkpoint has to.
        self.shared
            .jobs
            .call(move |transaction| {
                transaction.effects.needs_checkpoint |= transaction.broker.set_rows(rows, transaction.now);
            })
            .await
    }
}

/// Logs their warnings.
fn named(plan: &DecodePlan, loaded: Vec<LoadedTable>) -> NamedRows {
    loaded.iter().flat_map(|table| &table.warnings).for_each(warn);
    loaded.into_iter().map(|table| (plan.program.rules[table.rows.table].name.clone(), table.rows.rows)).collect()
}

fn warn(TableProblem { cause, help }: &TableProblem) {
    tracing::warn!(cause, help = %help, "a table's file has a fault");
}
