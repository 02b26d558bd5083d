//! `GET /v1/backup`.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{Uri, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};

use crate::server::error::{Error, ErrorKind, Result};
use crate::server::http::guard::Caller;
use crate::server::http::parameters;
use crate::server::http::services::WithServices;
use crate::server::state::EventLog;
use crate::server::tasks::run_blocking;
use crate::storage::data_folder::{Backup, BackupRow, Store, StoreError};

/// Copy the data folder
#[utoipa::path(
    get,
    path = "/v1/backup",
    operation_id = "backup",
    responses((
        status = 200,
        description = "Its rows, for `cantab backup` to make a folder of. Their form may change.",
        content_type = "application/octet-stream",
    )),
)]
pub async fn get(State(services): WithServices, Caller(caller): Caller, uri: Uri) -> Result<Response> {
    caller.check_full_admin("a backup")?;
    parameters::refuse_any(&uri)?;
    let log = Arc::clone(&services.shared.log);
    if !log.has_store() {
        return Err(Error::new(ErrorKind::Conflict, "this broker has --in-memory, and so no data folder to copy"));
    }
    // The copy then needs none of the log to start, however much of that is trimmed meanwhile.
    services.shared.jobs.call(|transaction| transaction.effects.needs_checkpoint = true).await?;
    let (backup, first) = read_rows(&log, Backup::begin).await?;
    tracing::info!(token = Some(&caller.name).filter(|name| !name.is_empty()), "a backup has begun");

    let rest = stream::try_unfold(backup, move |mut backup| {
        let log = Arc::clone(&log);
        async move {
            let next_rows = move |store: &Store| backup.next_rows(store).map(|rows| (backup, rows));
            let (backup, bytes) = read_rows(&log, next_rows).await?;
            Ok::<_, Error>((!bytes.is_empty()).then_some((bytes, backup)))
        }
    });
    let whole = stream::iter([Ok(Bytes::from_static(&Backup::HEAD)), Ok(first)]).chain(rest);
    Ok(([(header::CONTENT_TYPE, "application/octet-stream")], Body::from_stream(whole)).into_response())
}

/// The store is held only while the rows are read, and not while they are encoded.
async fn read_rows(
    log: &Arc<EventLog>,
    read: impl FnOnce(&Store) -> Result<(Backup, Vec<BackupRow>), StoreError> + Send + 'static,
) -> Result<(Backup, Bytes)> {
    let log = Arc::clone(log);
    run_blocking(move || {
        let outcome = read(&log.store().expect("there is a store"));
        let (backup, rows) =
            outcome.inspect_err(|cause| tracing::error!(%cause, "a backup failed")).map_err(Error::internal)?;
        let mut bytes = Vec::new();
        for row in rows {
            row.write(&mut bytes);
        }
        Ok((backup, bytes.into()))
    })
    .await?
}
