//! Prints a stream, and opens it again after the last event whenever it breaks.

use std::time::Duration;

use reqwest::Response;
use serde::Serialize;
use tokio::time::timeout;

use super::filter::Filter;
use super::printer::Printer;
use crate::cli::failure::{Exit, Failure};
use crate::cli::remote::{Remote, Request, not_a_broker};
use crate::http_client::ClientError;
use crate::server::answers::read_delivery;

pub const KEEP_ALIVE: &str = "3s";
/// After this long with no sign of life, the connection is taken for dead. A pattern's detector outlasts that.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);

#[derive(Serialize)]
struct StreamQuery {
    #[serde(flatten)]
    filter: Filter,
    from: Option<String>,
    /// The id of the log that `from` counts in.
    log: Option<String>,
    follow: bool,
    keep_alive: &'static str,
}

pub async fn run(
    mut remote: Remote,
    filter: Filter,
    from: Option<String>,
    follow: bool,
    printer: &mut Printer,
) -> Result<(), Failure> {
    let mut query = StreamQuery { filter, from, log: None, follow, keep_alive: KEEP_ALIVE };
    while printer.left > 0 {
        let path = format!("/v1/events?{}", serde_html_form::to_string(&query).expect("its fields are plain values"));
        let response = remote.open(&Request::get(path)).await?;
        if query.log.is_none() {
            let warnings = header(&response, "cantab-warnings").ok().and_then(|list| serde_json::from_str(list).ok());
            printer.warn(warnings.unwrap_or_default());
        }
        query.log = Some(header(&response, "cantab-log")?.to_owned());
        let mut next_seq = header(&response, "cantab-from")?.parse().map_err(|_| not_a_broker())?;
        let cause = match print_stream(response, &mut next_seq, printer).await? {
            StreamEnd::Enough => return Ok(()),
            StreamEnd::Closed if !query.follow => return Ok(()),
            StreamEnd::Closed => "it ended the stream".into(),
            StreamEnd::Broken(cause) => cause,
        };
        query.from = Some(next_seq.to_string());
        remote.wait_to_retry(&cause).await?;
    }
    Ok(())
}

pub enum StreamEnd {
    /// As many events as were wanted have been printed.
    Enough,
    Closed,
    Broken(String),
}

/// Keeps `next_seq` just past the last event that has come.
pub async fn print_stream(
    mut response: Response,
    next_seq: &mut u64,
    printer: &mut Printer,
) -> Result<StreamEnd, Failure> {
    let mut unread = Vec::new();
    while printer.left > 0 {
        let Ok(received) = timeout(LONGEST_SILENCE, response.chunk()).await else {
            return Ok(StreamEnd::Broken("it gave no sign of life for 10s".into()));
        };
        let chunk = match received {
            Ok(Some(chunk)) => chunk,
            Ok(None) if let Some(cause) = &printer.end_cause => {
                return Err(Failure::new(Exit::Failed, format!("the subscription has ended: {cause}")));
            }
            Ok(None) => return Ok(StreamEnd::Closed),
            Err(error) => return Ok(StreamEnd::Broken(ClientError::from(error).to_string())),
        };
        let lines_end = memchr::memrchr(b'\n', &chunk).map_or(0, |newline| unread.len() + newline + 1);
        unread.extend_from_slice(&chunk);
        for line in
            str::from_utf8(&unread[..lines_end]).map_err(|_| not_a_broker())?.lines().filter(|line| !line.is_empty())
        {
            let (seq, event) = read_delivery(line).ok_or_else(not_a_broker)?;
            printer.add(seq, event);
            *next_seq = seq + 1;
        }
        unread.drain(..lines_end);
        printer.flush()?;
    }
    Ok(StreamEnd::Enough)
}

fn header<'r>(response: &'r Response, name: &str) -> Result<&'r str, Failure> {
    response.headers().get(name).and_then(|value| value.to_str().ok()).ok_or_else(not_a_broker)
}
