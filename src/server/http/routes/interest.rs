//! `GET /v1/interest`.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use tokio::time::{Instant, sleep_until};
use utoipa::IntoParams;

use crate::broker::Interest;
use crate::compile::Program;
use crate::compile::settings::{Format, InputSettings};
use crate::server::error::{Error, Result};
use crate::server::http::answers::{Delivery, InterestAnswer, json_answer};
use crate::server::http::connection::Connection;
use crate::server::http::framing::{Framing, KeepAlive, KeepAliveSpan};
use crate::server::http::guard::Caller;
use crate::server::http::parameters;
use crate::server::http::services::{Services, WithServices};
use crate::server::state::Phase;
use crate::server::subscriptions::InterestView;
use crate::server::tasks::run_blocking;

/// A stream looks again no sooner than this, so that a rush of subscriptions makes few changes.
const LEAST_PAUSE: Duration = Duration::from_millis(50);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Parameters {
    /// A `version` that the client has. If that is still the present one, the answer is 204.
    known: Option<String>,
    /// Streams it now, and again whenever it changes.
    #[param(default = false)]
    follow: Option<bool>,
    /// With `follow`, an empty line is sent after this long with nothing else.
    #[param(inline)]
    keep_alive: Option<KeepAliveSpan>,
}

/// Say which events the rules and the subscribers could take
#[utoipa::path(
    get,
    path = "/v1/interest",
    operation_id = "getInterest",
    params(Parameters),
    responses(
        (
            status = 200,
            description = "With `follow`, Server-Sent Events if they are asked for, and otherwise a Delivery on each line.",
            content((inline(InterestAnswer) = "application/json"), (Delivery = "application/x-ndjson"), (String = "text/event-stream")),
        ),
        (status = 204, description = "It is still the one that is `known`."),
    ),
)]
pub async fn get(
    State(services): WithServices,
    Caller(caller): Caller,
    Extension(connection): Extension<Connection>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response> {
    let (types, has_conditions) = caller.interest()?;
    let view = InterestView { types: types.clone(), has_conditions, except: None, of_detections: false };
    let Parameters { known, follow, keep_alive } = parameters::read(&uri, &[])?;
    if follow == Some(true) {
        connection.start_streaming();
        let framing = Framing::accepted_by(&headers);
        let keep_alive = KeepAlive::new(framing, keep_alive);
        let stream = Stream { services, view, known, count: 0, framing, keep_alive, connection };
        let chunks = futures_util::stream::unfold(Box::new(stream), async |mut stream| {
            let chunk = stream.next_chunk().await?;
            Some((Ok::<_, Infallible>(chunk), stream))
        });
        return Ok((framing.headers(), Body::from_stream(chunks)).into_response());
    }
    if keep_alive.is_some() {
        return Err(Error::invalid("`keep_alive` needs `follow=true`"));
    }
    let answer = present(&services, &view).await?;
    if known.as_ref() == Some(&answer.version) {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    Ok(json_answer(StatusCode::OK, &answer))
}

async fn present(services: &Services, view: &InterestView) -> Result<InterestAnswer> {
    let (interests, plan, view) =
        (Arc::clone(&services.subscriptions.interests), services.shared.plan.get(), view.clone());
    run_blocking(move || {
        let Interest { types, condition, is_widened } = (*interests.interest(&plan, &view)).clone();
        let type_field = type_field_of_records(&plan.program);
        let mut answer = InterestAnswer { types, condition, widened: is_widened, type_field, version: String::new() };
        let text = serde_json::to_vec(&answer).expect("it is plain data");
        let hash = ring::digest::digest(&ring::digest::SHA256, &text);
        answer.version = hash.as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        answer
    })
    .await
}

/// `None` if a record of JSON may become an event with other fields, so that only the broker can test it.
fn type_field_of_records(program: &Program) -> Option<String> {
    let InputSettings { format, line, records, unpack, columns, encoding, sender_field, type_field, .. } =
        &program.input;
    let is_taken_as_it_is = matches!(format, None | Some(Format::Jsonl | Format::Json))
        && (line.is_none() && columns.is_none() && encoding.is_none())
        && (records.is_none() && unpack.is_none() && sender_field.is_none())
        && program.named_inputs.is_empty();
    let field = type_field.as_ref().map_or_else(|| "type".into(), ToString::to_string);
    is_taken_as_it_is.then_some(field)
}

struct Stream {
    services: Arc<Services>,
    view: InterestView,
    known: Option<String>,
    /// How many it has sent.
    count: u64,
    framing: Framing,
    keep_alive: KeepAlive,
    connection: Connection,
}

impl Stream {
    async fn next_chunk(&mut self) -> Option<Bytes> {
        self.connection.written().await;
        let (shared, quiet_since) = (&self.services.shared, Instant::now());
        loop {
            let (mut subscriptions, mut rules) =
                (self.services.subscriptions.interests.changes(), shared.plan.changes());
            let looked_at = Instant::now();
            let answer = present(&self.services, &self.view).await.ok()?;
            if self.known.replace(answer.version.clone()) != Some(answer.version.clone()) {
                self.count += 1;
                let mut chunk = String::new();
                self.framing.write(self.count, &serde_json::to_string(&answer).expect("it is plain data"), &mut chunk);
                return Some(chunk.into());
            }
            tokio::select! {
                biased;
                () = shared.health.reached(Phase::Stopping) => return None,
                () = self.keep_alive.until_due(quiet_since) => return Some(self.keep_alive.chunk()),
                _ = subscriptions.changed() => {}
                _ = rules.changed() => {}
            }
            sleep_until(looked_at + LEAST_PAUSE).await;
        }
    }
}
