//! Prints the events of a named subscription, and acknowledges them once they are printed.

use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::filter::Filter;
use super::printer::Printer;
use crate::cli::failure::{Exit, Failure};
use crate::cli::remote::{Answer, Remote, Request, not_a_broker};
use crate::cli::terminal::{self, Level};
use crate::server::answers::Deliveries;

const MAX_PULLED: u64 = 1000;
const WAIT_FOR_MEMORY: Duration = Duration::from_secs(5);
const ESCAPED_IN_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'_').remove(b'-');

pub struct Puller {
    pub remote: Remote,
    pub name: String,
    pub follow: bool,
}

impl Puller {
    pub async fn run(mut self, filter: Filter, from: Option<String>, printer: &mut Printer) -> Result<(), Failure> {
        // With no filter given, a subscription that is there already keeps its own.
        if filter != Filter::default() || !self.exists().await? {
            let mut terms = json!(filter);
            terms["from"] = from.into();
            body_if_found(self.ask(Method::PUT, "", &terms).await?)?;
        }
        while printer.left > 0 {
            let body = self.pull(printer.left.min(MAX_PULLED)).await?;
            let Deliveries { events } = serde_json::from_slice(&body).map_err(|_| not_a_broker())?;
            let mut seqs = Vec::new();
            for delivery in events {
                printer.add(delivery.seq, delivery.event.get());
                seqs.push(delivery.seq);
            }
            printer.flush()?;
            if !seqs.is_empty() {
                body_if_found(self.ask(Method::POST, "/ack", &json!({"seqs": seqs})).await?)?;
            } else if !self.follow {
                break;
            }
        }
        Ok(())
    }

    async fn exists(&mut self) -> Result<bool, Failure> {
        Ok(body_if_found(self.ask(Method::GET, "", &json!({})).await?)?.is_some())
    }

    async fn pull(&mut self, max: u64) -> Result<Vec<u8>, Failure> {
        let parameters = json!({"max": max, "wait": if self.follow { "20s" } else { "0s" }});
        let mut answer = self.ask(Method::POST, "/pull", &parameters).await?;
        // Other subscribers have all the memory for now.
        while answer.status == StatusCode::TOO_MANY_REQUESTS && self.follow {
            terminal::say(Level::Warning, &answer.to_failure().cause, "");
            tokio::time::sleep(WAIT_FOR_MEMORY).await;
            answer = self.ask(Method::POST, "/pull", &parameters).await?;
        }
        body_if_found(answer)?.ok_or_else(|| {
            let failure = Failure::new(Exit::Failed, format!("the subscription `{}` has gone", self.name));
            failure.help("it was deleted or has lapsed, or a server with --in-memory was restarted")
        })
    }

    async fn ask(&mut self, method: Method, route: &str, body: &Value) -> Result<Answer, Failure> {
        let path = format!("/v1/subscriptions/{}{route}", utf8_percent_encode(&self.name, ESCAPED_IN_NAME));
        self.remote.exchange(&Request { method, path, idempotency_key: None, body: body.to_string().into() }).await
    }
}

/// `None` if there is no such subscription. Any other refusal is a failure.
fn body_if_found(answer: Answer) -> Result<Option<Vec<u8>>, Failure> {
    if answer.status.is_success() {
        Ok(Some(answer.body))
    } else if answer.status == StatusCode::NOT_FOUND {
        Ok(None)
    } else {
        Err(answer.to_failure())
    }
}
