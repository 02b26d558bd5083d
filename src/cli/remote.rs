//! What the commands that talk to a broker share: reaching it, and trying again when it is away.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use clap::Args;
use reqwest::{Method, Response, StatusCode};
use tokio::time::{sleep, timeout};

use super::failure::{Exit, Failure};
use super::terminal::{self, Level};
use crate::event::Nanos;
use crate::http_client::{Client, ClientError, Url, read_body};
use crate::server::answers::Refusal;
use crate::server::duration;
use crate::syntax::parse_duration;
use crate::tls;

/// A server that has never answered is more likely a wrong address than a restart, so it is given up sooner.
const FIRST_CONTACT_TIMEOUT: Duration = Duration::from_secs(3);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(120);
const SHORTEST_RETRY: Duration = Duration::from_millis(25);
const LONGEST_RETRY: Duration = Duration::from_secs(1);
const MAX_ANSWER_BYTES: usize = 512 << 20;
const MAX_REFUSAL_BYTES: usize = 1 << 20;
const UNTRUSTED: &str = "give --ca the file of its authority, or its own certificate if that is self-signed, and reach it by a name that the certificate has";
/// After these, the same request may succeed.
const PASSING_FAILURES: [StatusCode; 4] = [
    StatusCode::REQUEST_TIMEOUT,
    StatusCode::BAD_GATEWAY,
    StatusCode::SERVICE_UNAVAILABLE,
    StatusCode::GATEWAY_TIMEOUT,
];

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
    /// Give up when it has been away for this long [default: 3s, but never for a `pub` or `sub` that it has answered]
    #[arg(long, value_name = "SPAN", value_parser = parse_duration)]
    retry_for: Option<Nanos>,
}

pub struct Remote {
    url: Url,
    client: Client,
    token: Option<String>,
    retry_for: Option<Duration>,
    answer_timeout: Duration,
    has_answered: bool,
    away_since: Option<Instant>,
}

pub struct Request {
    pub method: Method,
    /// With its query.
    pub path: String,
    pub idempotency_key: Option<String>,
    pub body: Bytes,
}

impl Request {
    pub fn get(path: impl Into<String>) -> Request {
        Request { method: Method::GET, path: path.into(), idempotency_key: None, body: Bytes::new() }
    }
}

pub struct Answer {
    pub status: StatusCode,
    pub body: Vec<u8>,
}

pub fn block_on<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| Failure::io("start", &error))?.block_on(work)
}

impl Remote {
    pub fn new(flags: ServerFlags) -> Result<Remote, Failure> {
        let mut text = flag_or_variable(flags.server, "CANTAB_SERVER").unwrap_or_else(|| "127.0.0.1:7878".into());
        if !text.contains("://") {
            text = format!("http://{text}");
        }
        let url = Url::parse(&text).map_err(|cause| Failure::usage(format!("the server's URL `{text}` {cause}")))?;
        let trust = match &flags.ca {
            Some(authorities) => Some(tls::client(Some(authorities), None).map_err(Failure::usage)?.into()),
            None => None,
        };
        Ok(Remote {
            client: Client::new(&url, trust),
            url,
            token: flag_or_variable(flags.token, "CANTAB_TOKEN"),
            retry_for: flags.retry_for.map(duration),
            answer_timeout: ANSWER_TIMEOUT,
            has_answered: false,
            away_since: None,
        })
    }

    /// For a command that someone is waiting on, and that does not try for ever.
    pub fn for_one_job(flags: ServerFlags) -> Result<Remote, Failure> {
        let remote = Remote::new(flags)?;
        Ok(Remote { retry_for: remote.retry_for.or(Some(FIRST_CONTACT_TIMEOUT)), ..remote })
    }

    /// For a request that may take any time.
    pub fn wait_for_answers(&mut self) {
        self.answer_timeout = Duration::MAX;
    }

    /// As [`Remote::send`], but a refusal is a failure.
    pub async fn open(&mut self, request: &Request) -> Result<Response, Failure> {
        let response = self.send(request).await?;
        if response.status().is_success() { Ok(response) } else { Err(read_refusal(response).await) }
    }

    /// As [`Remote::exchange`], but a refusal is a failure.
    pub async fn fetch(&mut self, request: &Request) -> Result<Vec<u8>, Failure> {
        let answer = self.exchange(request).await?;
        if answer.status.is_success() { Ok(answer.body) } else { Err(answer.to_failure()) }
    }

    /// Sends the request until the server answers it, and is not unavailable. The body is still to be read.
    pub async fn send(&mut self, request: &Request) -> Result<Response, Failure> {
        loop {
            let cause = match timeout(self.answer_timeout, self.send_once(request)).await {
                Ok(Ok(response)) => {
                    self.has_answered = true;
                    if !PASSING_FAILURES.contains(&response.status()) {
                        if self.away_since.take().is_some() {
                            terminal::say(Level::Note, "connected", "");
                        }
                        return Ok(response);
                    }
                    read_refusal(response).await.cause
                }
                Ok(Err(error)) if error.is_about_certificate() && !self.has_answered => {
                    let failure = Failure::new(Exit::Failed, format!("cannot trust {}: {error}", self.url.text));
                    return Err(failure.help(UNTRUSTED));
                }
                Ok(Err(error)) => error.to_string(),
                Err(_) => "it did not answer in 2m".into(),
            };
            self.wait_to_retry(&cause).await?;
        }
    }

    /// As [`Remote::send`], until the whole answer has come.
    pub async fn exchange(&mut self, request: &Request) -> Result<Answer, Failure> {
        loop {
            let response = self.send(request).await?;
            let status = response.status();
            match read_body(response, MAX_ANSWER_BYTES).await {
                Ok(body) => return Ok(Answer { status, body }),
                Err(error) => self.wait_to_retry(&error.to_string()).await?,
            }
        }
    }

    /// Waits before the next try, or fails if the server has been away for too long.
    pub async fn wait_to_retry(&mut self, cause: &str) -> Result<(), Failure> {
        self.client.disconnect();
        if self.away_since.is_none() && self.has_answered {
            terminal::say(Level::Warning, &format!("lost {}: {cause}; trying again", self.url.text), "");
        }
        let away_for = self.away_since.get_or_insert_with(Instant::now).elapsed();
        let gives_up = match self.retry_for {
            Some(limit) => away_for >= limit,
            None => !self.has_answered && away_for >= FIRST_CONTACT_TIMEOUT,
        };
        if gives_up {
            let help = "start it with `cantab serve`, name another with --server, or wait with --retry-for";
            return Err(Failure::new(Exit::Failed, format!("cannot reach {}: {cause}", self.url.text)).help(help));
        }
        sleep((away_for / 4).clamp(SHORTEST_RETRY, LONGEST_RETRY)).await;
        Ok(())
    }

    async fn send_once(&mut self, request: &Request) -> Result<Response, ClientError> {
        let url = format!("{}{}", self.url.text.trim_end_matches('/'), request.path);
        let mut builder = self.client.request(request.method.clone(), &url).body(request.body.clone());
        if let Some(key) = &request.idempotency_key {
            builder = builder.header("idempotency-key", key);
        }
        if let Some(token) = &self.token {
            builder = builder.bearer_auth(token.trim());
        }
        Ok(builder.send().await?)
    }
}

/// Empty text counts as none.
fn flag_or_variable(flag: Option<String>, variable: &str) -> Option<String> {
    flag.or_else(|| std::env::var(variable).ok()).filter(|text| !text.is_empty())
}

async fn read_refusal(response: Response) -> Failure {
    let status = response.status();
    let body = read_body(response, MAX_REFUSAL_BYTES).await.unwrap_or_default();
    Answer { status, body }.to_failure()
}

impl Answer {
    /// For an answer that refuses the request.
    pub fn to_failure(&self) -> Failure {
        let exit = if self.status == StatusCode::BAD_REQUEST { Exit::Usage } else { Exit::Failed };
        let Ok(Refusal { error }) = serde_json::from_slice(&self.body) else {
            return Failure::new(exit, format!("the server answered {}", self.status));
        };
        if self.status == StatusCode::UNAUTHORIZED {
            return Failure::new(exit, "the server needs a token that it knows")
                .help("set CANTAB_TOKEN, or use --token");
        }
        // A failure's cause is shown on one line. A longer message, such as a diagnostic, has to keep its layout.
        if error.lines().count() > 1 {
            return Failure::new(exit, "").with_details(&error);
        }
        Failure::new(exit, error)
    }
}

/// For an answer that cannot be understood.
pub fn not_a_broker() -> Failure {
    Failure::new(Exit::Failed, "the answer is not a Cantab server's").help("check --server")
}
