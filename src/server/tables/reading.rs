//! Finds tables for a client, and reads their rows.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::broker::{Mirror, Reader, RowChange, Viewer};
use crate::codec::JsonEvent;
use crate::compile::table::TableShape;
use crate::server::error::{Error, ErrorKind, Result};
use crate::server::state::Shared;
use crate::server::subscriptions::{CompiledFilter, mirror_of};
use crate::server::tasks::{lock, run_blocking};
use crate::syntax::{did_you_mean, quote};

/// A mirror outlasts its readers by this long, for the next page or for a stream that resumes.
const LINGER: Duration = Duration::from_secs(60);
/// The most rows that are looked at under one lock, and for one page.
const ROWS_AT_ONCE: usize = 1_000;
const ROWS_FOR_A_PAGE: usize = 200_000;
const BYTES_IN_A_PAGE: usize = 4 << 20;

pub struct Tables {
    pub(super) shared: Arc<Shared>,
    /// By table, with when each was last seen to be in use.
    lingering: Mutex<HashMap<String, (Arc<Mirror>, Instant)>>,
}

pub struct RowPage {
    pub rows: Vec<Arc<str>>,
    /// Where the next page starts, unless this is the last.
    pub next: Option<Arc<str>>,
}

impl Tables {
    pub fn new(shared: Arc<Shared>) -> Arc<Tables> {
        let tables = Arc::new(Tables { shared, lingering: Mutex::default() });
        tokio::spawn(Arc::clone(&tables).drop_unused_mirrors());
        tables
    }

    async fn drop_unused_mirrors(self: Arc<Self>) {
        loop {
            tokio::time::sleep(LINGER / 10).await;
            lock(&self.lingering).retain(|_, (mirror, used)| {
                if Arc::strong_count(mirror) > 1 {
                    *used = Instant::now();
                }
                used.elapsed() < LINGER
            });
        }
    }

    /// Those that the viewer may see, each with how many rows it has.
    pub async fn list(&self, viewer: &Viewer) -> Result<Vec<(TableShape, usize)>> {
        let mut all = self
            .shared
            .jobs
            .call(|transaction| {
                let broker = &transaction.broker;
                let counts = broker.tables().iter().map(|table| table.row_count());
                broker.plan().program.table_shapes().into_iter().zip(counts).collect::<Vec<_>>()
            })
            .await?;
        all.retain(|(table, _)| viewer.types.permit(&table.name));
        all.sort_by(|(one, _), (other, _)| one.name.cmp(&other.name));
        Ok(all)
    }

    /// The refusal tells nothing of a table that the viewer may not see.
    pub fn find(&self, name: &str, viewer: &Viewer) -> Result<TableShape> {
        if !viewer.types.permit(name) {
            let permitted = viewer.types.as_str();
            return Err(Error::forbidden(format!(
                "the token may subscribe to `{permitted}`, and not to {}",
                quote(name)
            )));
        }
        let shapes = self.shared.plan.get().program.table_shapes();
        shapes.iter().find(|shape| shape.name == name).cloned().ok_or_else(|| {
            let visible = shapes.iter().map(|shape| shape.name.as_str()).filter(|name| viewer.types.permit(name));
            let help = did_you_mean(name, visible).unwrap_or_else(|| "see /v1/tables".into());
            Error::not_found(format!("there is no table {}; {help}", quote(name)))
        })
    }

    /// `key` is the key's text.
    pub async fn row(&self, table: String, key: String) -> Result<Option<String>> {
        self.shared
            .jobs
            .call(move |transaction| Some(transaction.broker.tables().named(&table)?.row(&key)?.to_json()))
            .await
    }

    /// It has all that has been stored so far.
    pub async fn mirror(&self, table: &str) -> Result<Arc<Mirror>> {
        let mirror = mirror_of(table, &self.shared.config);
        lock(&self.lingering).insert(table.into(), (Arc::clone(&mirror), Instant::now()));
        // A new mirror is filled by the next transaction, so this waits for one.
        self.shared.jobs.call(|_| ()).await?;
        Ok(mirror)
    }

    /// Up to `limit` of the rows after the key `after` that satisfy the filter's condition.
    pub async fn page(
        &self,
        table: String,
        filter: CompiledFilter,
        after: Option<String>,
        limit: usize,
    ) -> Result<RowPage> {
        let mirror = self.mirror(&table).await?;
        run_blocking(move || read_page(&table, &mirror, &filter, after.map(Arc::from), limit)).await?
    }
}

fn read_page(
    table: &str,
    mirror: &Mirror,
    filter: &CompiledFilter,
    after: Option<Arc<str>>,
    limit: usize,
) -> Result<RowPage> {
    let mut reader = Reader::new(Arc::clone(&filter.filter), 0);
    let mut page = RowPage { rows: Vec::new(), next: after };
    let mut bytes = 0;
    for _ in 0..ROWS_FOR_A_PAGE / ROWS_AT_ONCE {
        // The lock is not held while a condition is tested, since that may look up this same table.
        let rows: Vec<RowChange> = mirror.lock().rows_after(page.next.as_deref()).take(ROWS_AT_ONCE).cloned().collect();
        if rows.is_empty() {
            return Ok(RowPage { next: None, ..page });
        }
        for RowChange { key, json, time, .. } in rows {
            let time = time.unwrap_or_default();
            let fits = reader.satisfies(&JsonEvent { name: table, began: time, time, json: &json }, &mut 0);
            if fits.map_err(|overrun| Error::new(ErrorKind::Unprocessable, overrun.message()))? {
                if page.rows.len() == limit || bytes > BYTES_IN_A_PAGE {
                    return Ok(page);
                }
                bytes += json.len();
                page.rows.push(json);
            }
            page.next = Some(key);
        }
    }
    Ok(page)
}
