//! Takes the events of a named subscription, and acknowledges each once it is printed or its command has succeeded.

use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, StatusCode};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::command::Worker;
use super::filter::Filter;
use super::printer::Printer;
use crate::cli::failure::{Exit, Failure};
use crate::cli::remote::{Answer, Remote, Request, not_a_broker};
use crate::cli::terminal::{self, Level};
use crate::server::answers::Deliveries;
use crate::server::{Notice, duration};
use crate::syntax::parse_duration;

const MAX_PULLED: u64 = 1000;
const WAIT_FOR_MEMORY: Duration = Duration::from_secs(5);
const ESCAPED_IN_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'_').remove(b'-');
const FILTER_TERMS: [&str; 8] = ["type", "detections", "where", "match", "by", "events", "qos", "order"];
const QUEUE_TERMS: [&str; 4] = ["lease", "ack_within", "max_deliveries", "order_by"];

/// It is serialised with the server's names for them.
#[derive(Default, PartialEq, Serialize)]
pub struct QueueTerms {
    pub ack_within: Option<String>,
    pub max_deliveries: Option<u32>,
    pub order_by: Option<String>,
}

pub struct Puller {
    pub remote: Remote,
    pub name: String,
    pub follow: bool,
    /// Each pull's own condition.
    pub take: Option<String>,
}

impl Puller {
    /// Makes the subscription, or changes the terms that are given. Gives how long it may be left alone: its `ack_within`,
    /// or its lease if that is shorter.
    pub async fn prepare(
        &mut self,
        filter: Filter,
        queue: QueueTerms,
        from: Option<String>,
        printer: &mut Printer,
    ) -> Result<Duration, Failure> {
        let parse = |body: Vec<u8>| serde_json::from_slice::<Map<String, Value>>(&body).map_err(|_| not_a_broker());
        let mut shown = body_if_found(self.ask(Method::GET, "", &json!({})).await?)?.map(parse).transpose()?;
        let has_filter = filter != Filter::default();
        if shown.is_none() || has_filter || queue != QueueTerms::default() {
            let mut terms = shown.unwrap_or_default();
            let given = json!(filter);
            let is_dropped =
                |name: &&str| has_filter && *name != "qos" && terms.contains_key(*name) && given[*name].is_null();
            for name in FILTER_TERMS.into_iter().filter(is_dropped) {
                let cause = format!(
                    "`{}` no longer has its `{name}`, since the filter that is given replaces its own",
                    self.name
                );
                terminal::say(
                    Level::Warning,
                    &cause,
                    "give only --name to use a subscription as it is, and --take to narrow a pull",
                );
            }
            terms.retain(|name, _| QUEUE_TERMS.contains(&&**name) || !has_filter && FILTER_TERMS.contains(&&**name));
            for given in [json!(filter), json!(queue), json!({"from": from})] {
                terms.extend(given.as_object().cloned().into_iter().flatten().filter(|(_, value)| !value.is_null()));
            }
            shown = Some(parse(self.call(Method::PUT, "", &terms.into()).await?)?);
        }
        let mut shown = shown.unwrap_or_default();
        printer.warn(shown.remove("warnings").and_then(|list| serde_json::from_value(list).ok()).unwrap_or_default());
        let span = |term: &str| parse_duration(shown.get(term)?.as_str()?).ok();
        ["ack_within", "lease"].into_iter().filter_map(span).min().map(duration).ok_or_else(not_a_broker)
    }

    /// With a worker, that gets the events in place of the printer.
    pub async fn run(mut self, printer: &mut Printer, mut worker: Option<Worker>) -> Result<(), Failure> {
        while printer.left > 0 {
            let body = match &mut worker {
                Some(worker) => tokio::select! {
                    biased;
                    () = worker.told_to_stop() => break,
                    body = self.pull(1) => body?,
                },
                None => self.pull(printer.left.min(MAX_PULLED)).await?,
            };
            let Deliveries { events, warnings } = serde_json::from_slice(&body).map_err(|_| not_a_broker())?;
            printer.warn(warnings);
            let mut done = Vec::new();
            for lent in &events {
                match &mut worker {
                    Some(worker) if Notice::recognise(lent.event.get()).is_none() => {
                        let has_succeeded = worker.work_on(lent, &mut self).await?;
                        done.extend(has_succeeded.then_some(lent.seq));
                        printer.has_missed |= !has_succeeded;
                        printer.left -= 1;
                    }
                    _ => {
                        printer.add(lent.seq, lent.event.get());
                        done.push(lent.seq);
                    }
                }
            }
            printer.flush()?;
            if !done.is_empty() {
                self.call(Method::POST, "/ack", &json!({"seqs": done})).await?;
            }
            if events.is_empty() && !self.follow {
                break;
            }
        }
        Ok(())
    }

    async fn pull(&mut self, max: u64) -> Result<Vec<u8>, Failure> {
        let parameters = json!({"max": max, "wait": if self.follow { "20s" } else { "0s" }, "where": self.take});
        let mut answer = self.ask(Method::POST, "/pull", &parameters).await?;
        // Other subscribers have all the memory for now.
        while answer.status == StatusCode::TOO_MANY_REQUESTS && self.follow {
            terminal::say(Level::Warning, &answer.to_failure().cause, "");
            tokio::time::sleep(WAIT_FOR_MEMORY).await;
            answer = self.ask(Method::POST, "/pull", &parameters).await?;
        }
        self.body_of(answer)
    }

    /// `route` follows the subscription's own path. Any refusal is a failure.
    pub async fn call(&mut self, method: Method, route: &str, body: &Value) -> Result<Vec<u8>, Failure> {
        let answer = self.ask(method, route, body).await?;
        self.body_of(answer)
    }

    fn body_of(&self, answer: Answer) -> Result<Vec<u8>, Failure> {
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
