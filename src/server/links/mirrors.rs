//! `--mirror`: keeps copies of neighbours' tables, and gives them to the rules in place of those tables' files.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::sleep;

use super::connection::Outbox;
use super::error::LinkError;
use super::message::{FollowedTable, Message, Rows};
use super::neighbour::Neighbour;
use super::session::Taking;
use crate::codec::{DecodePlan, is_object, row_of_change};
use crate::engine::FileRows;
use crate::pipeline::RowLoader;
use crate::server::link_settings::MirrorSetting;
use crate::server::rules::TableFileLoader;
use crate::server::state::Shared;
use crate::server::tasks::run_blocking;

/// Each update builds the whole table and takes a checkpoint, so the next waits this many times as long as that took.
const REST: u32 = 9;
const RETRY_DELAY: Duration = Duration::from_secs(1);

pub struct Mirrors {
    shared: Arc<Shared>,
    table_files: Arc<TableFileLoader>,
    tables: Vec<Arc<MirroredTable>>,
}

struct MirroredTable {
    setting: MirrorSetting,
    copy: watch::Sender<TableCopy>,
    /// The latest version of the copy that the rules have been given, or could not be.
    applied: watch::Sender<Applied>,
}

#[derive(Default)]
struct TableCopy {
    /// The neighbour that it is of.
    source: Option<Arc<str>>,
    /// Each row as an object, by its key's text.
    rows: BTreeMap<String, Arc<str>>,
    /// The number of the last change that has come.
    after: Option<u64>,
    /// It has had all the rows since it was last reset.
    is_whole: bool,
    /// It has left rows out since then, to stay within `--max-rows`.
    has_overflowed: bool,
    /// It goes up as the rows change.
    version: u64,
    /// The neighbours that have yet to answer on their present connections.
    awaited: BTreeSet<Arc<str>>,
    /// The others that have such a table, and those that have said that they do not.
    rivals: BTreeSet<Arc<str>>,
    lacking: BTreeSet<Arc<str>>,
}

#[derive(Default)]
struct Applied {
    version: u64,
    failure: Option<String>,
}

impl Mirrors {
    /// `source_of` gives the neighbour that a table was last mirrored from.
    pub fn new(
        shared: Arc<Shared>,
        table_files: Arc<TableFileLoader>,
        source_of: impl Fn(&String) -> Option<Arc<str>>,
    ) -> Mirrors {
        let table = |setting: &MirrorSetting| {
            let source = setting.broker.as_deref().map(Arc::from).or_else(|| source_of(&setting.table));
            let copy = watch::Sender::new(TableCopy { source, ..TableCopy::default() });
            Arc::new(MirroredTable { setting: setting.clone(), copy, applied: watch::Sender::default() })
        };
        let tables = shared.config.links.mirrors.iter().map(table).collect();
        Mirrors { shared, table_files, tables }
    }

    pub fn start(&self) {
        for table in &self.tables {
            tokio::spawn(Arc::clone(table).keep_applied(Arc::clone(&self.shared), Arc::clone(&self.table_files)));
        }
    }

    /// Asks a neighbour for the tables that it may have, and waits until the rules have those that it does.
    pub async fn follow(&self, neighbour: &Arc<Neighbour>, taking: &Taking, outbox: &Outbox) -> Result<(), LinkError> {
        let name = &neighbour.name;
        let asked = Vec::from_iter(self.tables.iter().filter(|table| table.may_come_from(name, taking)));
        let mut followed = Vec::new();
        for table in &asked {
            table.copy.send_modify(|copy| {
                copy.awaited.insert(Arc::clone(name));
                followed.push(FollowedTable {
                    name: table.setting.table.clone(),
                    after: copy.after.filter(|_| copy.is_of(name)),
                });
            });
        }
        outbox.send(&Message::Follow(followed)).await;
        let mut own_tables = Vec::new();
        for table in asked {
            _ = table.copy.subscribe().wait_for(|copy| !copy.awaited.contains(name)).await;
            let version = Some(table.copy.borrow())
                .filter(|copy| copy.is_of(name))
                .map(|copy| copy.is_whole.then_some(copy.version));
            own_tables.extend(version.map(|_| table.setting.table.clone()));
            _ = table.applied.subscribe().wait_for(|applied| Some(applied.version) >= version.flatten()).await;
        }
        Ok(neighbour.save(&self.shared.jobs, |saved| saved.tables = own_tables).await?)
    }

    pub fn add_rows(&self, neighbour: &Arc<str>, taking: &Taking, rows: Rows) -> Result<(), LinkError> {
        let table = self.find(&rows.table).filter(|table| table.may_come_from(neighbour, taking));
        let are_objects = rows.changes.iter().flat_map(|(_, change)| change).all(|change| is_object(change));
        let table = table.filter(|_| are_objects).ok_or_else(|| LinkError::malformed("a table that it sent"))?;
        let max_rows = self.shared.config.table_files.max_rows;
        table.copy.send_modify(|copy| copy.add(neighbour, rows, max_rows));
        Ok(())
    }

    pub fn note_absent(&self, neighbour: &Arc<str>, table: &str) {
        let Some(table) = self.find(table) else { return };
        table.copy.send_modify(|copy| {
            copy.awaited.remove(neighbour);
            copy.rivals.remove(neighbour);
            copy.lacking.insert(Arc::clone(neighbour));
        });
    }

    fn find(&self, name: &str) -> Option<&Arc<MirroredTable>> {
        self.tables.iter().find(|table| table.setting.table == name)
    }

    pub fn warnings(&self) -> Vec<String> {
        self.tables
            .iter()
            .filter_map(|table| Some(format!("the mirror of `{}` {}", table.setting.table, table.trouble()?)))
            .collect()
    }
}

impl TableCopy {
    fn is_of(&self, neighbour: &str) -> bool {
        self.source.as_deref() == Some(neighbour)
    }

    fn whole_rows(&self) -> Result<Vec<Arc<str>>, String> {
        if self.has_overflowed {
            return Err("it has more rows than the limit; raise --max-rows".into());
        }
        Ok(self.rows.values().cloned().collect())
    }

    fn add(&mut self, neighbour: &Arc<str>, rows: Rows, max_rows: usize) {
        let Rows { is_from_file, is_reset, changes, after, is_all, .. } = rows;
        self.lacking.remove(neighbour);
        if self.source.get_or_insert_with(|| Arc::clone(neighbour)) != neighbour {
            self.rivals.insert(Arc::clone(neighbour));
            self.awaited.remove(neighbour);
            return;
        }
        if is_reset {
            (self.rows, self.is_whole, self.has_overflowed) = (BTreeMap::new(), false, false);
        }
        self.version += u64::from(is_reset || !changes.is_empty());
        for (key, change) in changes {
            match change {
                Some(_) if self.rows.len() >= max_rows && !self.rows.contains_key(&key) => self.has_overflowed = true,
                Some(change) => _ = self.rows.insert(key, row_of_change(&change, is_from_file).into()),
                None => _ = self.rows.remove(&key),
            }
        }
        self.after = Some(after).filter(|_| !self.has_overflowed);
        if is_all {
            self.is_whole = true;
            self.awaited.remove(neighbour);
        }
    }
}

impl MirroredTable {
    /// A broker that has connected to this one is trusted with a table only if the operator has named it.
    fn may_come_from(&self, neighbour: &str, taking: &Taking) -> bool {
        let is_named = self.setting.broker.as_ref().map_or(taking.dialed.is_some(), |broker| broker == neighbour);
        is_named && taking.permitted.permit(&self.setting.table)
    }

    async fn keep_applied(self: Arc<Self>, shared: Arc<Shared>, table_files: Arc<TableFileLoader>) {
        let (mut copies, mut plans) = (self.copy.subscribe(), shared.plan.changes());
        let mut applied_to = shared.plan.get();
        loop {
            let (plan, began) = (Arc::clone(&plans.borrow_and_update()), Instant::now());
            let is_new =
                |copy: &TableCopy| copy.version > self.applied.borrow().version || !Arc::ptr_eq(&plan, &applied_to);
            let new = Some(copies.borrow_and_update()).filter(|copy| copy.is_whole && is_new(copy));
            let Some((version, rows)) = new.map(|copy| (copy.version, copy.whole_rows())) else {
                tokio::select! {
                    _ = copies.changed() => continue,
                    _ = plans.changed() => continue,
                }
            };
            let (table, for_plan, max_rows) =
                (self.setting.table.clone(), Arc::clone(&plan), shared.config.table_files.max_rows);
            let failure = match run_blocking(move || build_rows(&table, &rows?, &for_plan, max_rows)).await {
                Ok(Ok(rows))
                    if table_files
                        .store_mirrored(&self.setting.table, Arc::clone(&rows), &plan)
                        .await
                        .is_ok_and(|is_stored| is_stored) =>
                {
                    None
                }
                Ok(Err(cause)) => Some(cause),
                _ => {
                    sleep(RETRY_DELAY).await;
                    continue;
                }
            };
            if failure.is_some() && self.applied.borrow().failure != failure {
                tracing::error!(table = self.setting.table, cause = failure, "a mirrored table keeps its old rows");
            }
            self.applied.send_replace(Applied { version, failure });
            applied_to = plan;
            sleep(REST * began.elapsed()).await;
        }
    }

    /// It follows the words "the mirror of TABLE".
    fn trouble(&self) -> Option<String> {
        let failure = self.applied.borrow().failure.clone();
        let (copy, table) = (self.copy.borrow(), &self.setting.table);
        let list = |names: &BTreeSet<Arc<str>>| Vec::from_iter(names.iter().map(|name| &**name)).join(" or ");
        match (&copy.source, failure) {
            (_, Some(cause)) => Some(format!("keeps its old rows: {cause}")),
            (Some(source), _) if !copy.rivals.is_empty() => Some(format!(
                "is of {source}, and could be of {}; choose with --mirror {source}:{table}",
                list(&copy.rivals)
            )),
            (source, _) if source.as_ref().map_or(!copy.lacking.is_empty(), |source| copy.lacking.contains(source)) => {
                Some(format!(
                    "gets no rows, since there is no such table that the token may read at {}",
                    list(&copy.lacking)
                ))
            }
            (None, _) => Some("has had no rows yet, so rules find it empty until its link is up".into()),
            _ => None,
        }
    }
}

fn build_rows(table: &str, rows: &[Arc<str>], plan: &DecodePlan, max_rows: usize) -> Result<Arc<FileRows>, String> {
    let program = &plan.program;
    let (id, _) =
        program.table_files().find(|(id, _)| program.rules[*id].name == table).ok_or_else(|| undeclared(table))?;
    let mut loader = RowLoader::new(program, id, max_rows);
    for (number, row) in (1..).zip(rows) {
        loader
            .add_object(number, row)
            .map_err(|fault| format!("{}; give it the key that it has upstream", fault.cause))?;
    }
    Ok(loader.finish(Vec::new()).rows)
}

/// Why a table cannot be mirrored, if the rules do not have it as one from a file.
pub fn undeclared(table: &str) -> String {
    format!(
        "the rules must declare it with its key, as in `table {table} by KEY {{ from \"{table}.csv\" }}`; that file is not read"
    )
}
