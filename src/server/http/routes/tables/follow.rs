//! `GET /v1/tables/NAME?follow=true`.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use tokio::time::Instant;

use crate::server::error::Result;
use crate::server::http::connection::Connection;
use crate::server::http::framing::{Framing, KeepAlive, KeepAliveSpan, last_event_id};
use crate::server::http::services::Services;
use crate::server::state::{Phase, Shared};
use crate::server::tables::Follower;

/// About the most that is written at once. What has been written can no longer give way to a later change.
const CHUNK_BYTES: usize = 8 << 10;

pub async fn answer(
    services: &Services,
    table: String,
    resumes_after: Option<u64>,
    keep_alive: Option<KeepAliveSpan>,
    connection: Connection,
    headers: &HeaderMap,
) -> Result<Response> {
    let follower = Follower::new(&services.tables, table, last_event_id(headers)?.or(resumes_after)).await?;
    connection.start_streaming();
    connection.keep_little_unsent();
    let framing = Framing::accepted_by(headers);
    let keep_alive = KeepAlive::new(framing, keep_alive);
    let stream = Box::new(Stream { shared: Arc::clone(&services.shared), follower, framing, keep_alive, connection });
    let chunks = futures_util::stream::unfold(stream, async |mut stream| {
        let chunk = stream.next_chunk().await?;
        Some((Ok::<_, Infallible>(chunk), stream))
    });
    Ok((framing.headers(), Body::from_stream(chunks)).into_response())
}

struct Stream {
    shared: Arc<Shared>,
    follower: Follower,
    framing: Framing,
    keep_alive: KeepAlive,
    connection: Connection,
}

impl Stream {
    async fn next_chunk(&mut self) -> Option<Bytes> {
        self.connection.written().await;
        let quiet_since = Instant::now();
        while !self.follower.has_ended {
            let has_changed = self.shared.table_changes.notified();
            let is_last = self.shared.health.phase() == Phase::Stopped;
            let mut chunk = String::new();
            self.follower.read(|number, json| {
                self.framing.write(number, json, &mut chunk);
                chunk.len() < CHUNK_BYTES
            });
            if !chunk.is_empty() || is_last {
                return (!chunk.is_empty()).then(|| chunk.into());
            }
            tokio::select! {
                biased;
                () = self.keep_alive.until_due(quiet_since) => return Some(self.keep_alive.chunk()),
                () = has_changed => {}
                () = self.shared.health.reached(Phase::Stopped) => {}
            }
        }
        None
    }
}
