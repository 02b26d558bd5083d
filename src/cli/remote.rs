//! What `pub` and `sub` share: reaching a server, and trying again when it is away.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::http::{Method, Response, StatusCode};
use clap::Args;
use hyper::body::Incoming;
use serde_json::Value;

use super::failure::{Exit, Failure};
use super::terminal::{self, Level};
use crate::event::Nanos;
use crate::server::client::{Client, Url, read_body};
use crate::server::duration;
use crate::syntax::parse_duration;
use crate::tls;

/// A server that has never answered is more likely a wrong address than a restart.
const FIRST_PATIENCE: Duration = Duration::from_secs(3);
const ANSWER_WITHIN: Duration = Duration::from_secs(120);
const LARGEST_ANSWER: usize = 512 << 20;

#[derive(Args)]
#[command(next_help_heading = "The server")]
pub struct ServerFlags {
    /// Where it is [default: $CANTAB_SERVER, or http://127.0.0.1:7878]
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// The token, if it needs one [default: $CANTAB_TOKEN, which other users cannot see]
    #[arg(long)]
    token: Option<String>,
    /// Trust these certificate authorities, in PEM, in place of the system's
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Give up when it has been away for this long [default: 3s until it has answered once, and then never]
    #[arg(long, value_name = "SPAN", value_parser = parse_duration)]
    retry_for: Option<Nanos>,
}

pub struct Remote {
    url: Url,
    client: Client,
    authorization: Option<String>,
    patience: Option<Duration>,
    has_answered: bool,
    away_since: Option<Instant>,
}

pub fn block_on<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| Failure::io("start", &error))?.block_on(work)
}

impl Remote {
    pub fn new(flags: ServerFlags) -> Result<Remote, Failure> {
        let or_variable =
            |given: Option<String>, name| given.or(std::env::var(name).ok()).filter(|text| !text.is_empty());
        let text = or_variable(flags.server, "CANTAB_SERVER").unwrap_or_else(|| "127.0.0.1:7878".into());
        let text = if text.contains("://") { text } else { format!("http://{text}") };
        let url = Url::parse(&text).map_err(|cause| Failure::usage(format!("the server's URL `{text}` {cause}")))?;
        let trust =
            flags.ca.map(|ca| tls::client(Some(&ca), None).map(Into::into)).transpose().map_err(Failure::usage)?;
        let authorization = or_variable(flags.token, "CANTAB_TOKEN").map(|token| format!("Bearer {}", token.trim()));
        let (client, patience) = (Client::new(url.clone(), trust), flags.retry_for.map(duration));
        Ok(Remote { url, client, authorization, patience, has_answered: false, away_since: None })
    }

    /// Sends it until the server has answered, and is not unavailable.
    pub async fn send(&mut self, request: &Request<'_>) -> Result<Response<Incoming>, Failure> {
        let path = format!("{}{}", self.url.path.trim_end_matches('/'), request.path);
        loop {
            let mut headers = request.headers.to_vec();
            headers.extend(self.authorization.as_deref().map(|value| ("authorization", value)));
            let sent = self.client.send(request.method.clone(), &path, &headers, request.body.clone());
            let cause = match tokio::time::timeout(ANSWER_WITHIN, sent).await {
                Ok(Ok(response)) if !matches!(response.status().as_u16(), 408 | 502..=504) => {
                    self.has_answered = true;
                    if self.away_since.take().is_some() {
                        terminal::say(Level::Note, "connected", "");
                    }
                    return Ok(response);
                }
                Ok(Ok(response)) => {
                    self.has_answered = true;
                    refusal_in(response).await.cause
                }
                Ok(Err(cause)) => cause,
                Err(_) => "it did not answer in 2m".into(),
            };
            self.lost(&cause).await?;
        }
    }

    /// The same, until all of the answer has come.
    pub async fn exchange(&mut self, request: &Request<'_>) -> Result<(StatusCode, Bytes), Failure> {
        loop {
            let response = self.send(request).await?;
            match (response.status(), read_body(response, LARGEST_ANSWER).await) {
                (status, Ok(body)) => return Ok((status, body)),
                (_, Err(cause)) => self.lost(&cause).await?,
            }
        }
    }

    /// Waits before the next try, unless it is time to give up.
    pub async fn lost(&mut self, cause: &str) -> Result<(), Failure> {
        self.client.disconnect();
        if self.away_since.is_none() && self.has_answered {
            terminal::say(Level::Warning, &format!("lost {}: {cause}; trying again", self.url.text), "");
        }
        let away = self.away_since.get_or_insert_with(Instant::now).elapsed();
        if self.patience.or((!self.has_answered).then_some(FIRST_PATIENCE)).is_some_and(|patience| away >= patience) {
            let failure = Failure::new(Exit::Failed, format!("cannot reach {}: {cause}", self.url.text));
            return Err(
                failure.help("start it with `cantab serve`, name another with --server, or wait with --retry-for")
            );
        }
        tokio::time::sleep((away / 4).clamp(Duration::from_millis(25), Duration::from_secs(1))).await;
        Ok(())
    }
}

pub struct Request<'a> {
    pub method: Method,
    pub path: &'a str,
    pub headers: &'a [(&'a str, &'a str)],
    pub body: Bytes,
}

pub async fn refusal_in(response: Response<Incoming>) -> Failure {
    refusal(response.status(), &read_body(response, 1 << 20).await.unwrap_or_default())
}

pub fn refusal(status: StatusCode, body: &[u8]) -> Failure {
    let said = serde_json::from_slice::<Value>(body).ok().and_then(|answer| Some(answer["error"].as_str()?.to_owned()));
    let exit = if status == StatusCode::BAD_REQUEST { Exit::Usage } else { Exit::Failed };
    match said {
        // A diagnostic, which shows its place in the text.
        Some(said) if said.contains('\n') => {
            said.lines().for_each(|line| terminal::print_aside(&format!("{}\n", terminal::safe(line))));
            Failure::new(exit, "")
        }
        Some(_) if status == StatusCode::UNAUTHORIZED => {
            Failure::new(exit, "the server needs a token that it knows").help("set CANTAB_TOKEN, or use --token")
        }
        Some(said) => Failure::new(exit, said),
        None => Failure::new(exit, format!("the server answered {status}")),
    }
}
