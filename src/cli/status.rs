//! `cantab status`.

use clap::Args;
use serde_json::Value;

use super::columns::lay_out;
use super::failure::{Exit, Failure};
use super::remote::{self, Remote, Request, ServerFlags, not_a_broker};
use super::terminal::{self, Level, counted, safe};
use crate::event::time::{HOUR, SECOND, format_span};

/// Of more rules than this, only so many of the busiest are shown.
const RULES_SHOWN: usize = 20;
const CONDITION_BYTES_SHOWN: usize = 200;

#[derive(Args)]
#[command(after_help = "Example:\n  cantab status --server https://events.example.com")]
pub struct Arguments {
    /// Show every rule, however many there are
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    server: ServerFlags,
}

pub fn status(Arguments { all, server }: Arguments) -> Result<Exit, Failure> {
    let mut remote = Remote::for_one_job(server)?;
    let body = remote::block_on(remote.fetch(&Request::get("/v1/status")))?;
    let status: Value = serde_json::from_slice(&body).map_err(|_| not_a_broker())?;
    let parts =
        [overview(&status)?, inputs(&status), outputs(&status), links(&status), rules(&status, all), troubles(&status)];
    terminal::print(&Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n"))?;
    if status["clock"].is_null() {
        terminal::say(
            Level::Note,
            "the clock, the inputs and the outputs are shown only to an admin for every type",
            "",
        );
    }
    Ok(Exit::Done)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Null is a dash.
fn text(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Seconds, with no more digits than an operator reads.
fn span(seconds: &Value) -> String {
    let Some(seconds) = seconds.as_f64() else { return "-".into() };
    let span = (seconds * SECOND as f64) as i64;
    let unit = match span.abs() {
        ..SECOND => SECOND / 1_000,
        SECOND..HOUR => SECOND,
        _ => 60 * SECOND,
    };
    format_span(span - span % unit)
}

fn overview(status: &Value) -> Result<String, Failure> {
    let (clock, hold, events) = (&status["clock"], &status["hold"], &status["events"]);
    let (first, next) = status["log"]["first"].as_u64().zip(status["log"]["next"].as_u64()).ok_or_else(not_a_broker)?;
    let mut rows = Vec::from_iter(status["name"].as_str().map(|name| vec!["name".into(), name.into()]));
    if !clock.is_null() {
        let reading = match clock["time"].as_str() {
            Some(time) => format!("{time}, {} behind", span(&clock["behind"])),
            None => "not set yet".into(),
        };
        rows.push(vec!["clock".into(), reading]);
        rows.extend(hold["waiting_for"].as_str().map(|cause| vec![String::new(), cause.into()]));
        let sender = hold["sender"].as_str().map(|sender| format!(", set by {sender}")).unwrap_or_default();
        let held = counted(clock["held"].as_u64().unwrap_or(0), "event");
        rows.push(vec!["hold".into(), format!("{}{sender}; {held} held", span(&hold["seconds"]))]);
        let [accepted, rejected, late] = ["accepted", "rejected", "late"].map(|count| &events[count]);
        rows.push(vec!["events".into(), format!("{accepted} accepted, {rejected} rejected, {late} late")]);
    }
    let extent = if first == next { "empty".into() } else { format!("events {first} to {}", next - 1) };
    rows.push(vec!["log".into(), extent]);
    Ok(lay_out(&rows, 2))
}

/// Nothing if there are no items. The first columns are text, and `cells` gives those of one item.
fn table<const N: usize>(
    heading: [&str; N],
    text_columns: usize,
    items: &[Value],
    cells: impl Fn(&Value) -> [String; N],
) -> String {
    if items.is_empty() {
        return String::new();
    }
    let rows = std::iter::once(heading.map(String::from)).chain(items.iter().map(cells));
    lay_out(&rows.map(Vec::from).collect::<Vec<_>>(), text_columns)
}

fn inputs(status: &Value) -> String {
    table(["input", "state", "events", "lag", "unread bytes", "dropped"], 2, list(&status["inputs"]), |input| {
        let [name, state, events, unread, dropped] =
            ["name", "state", "events", "unread_bytes", "dropped"].map(|member| text(&input[member]));
        [name, state, events, span(&input["lag"]), unread, dropped]
    })
}

fn outputs(status: &Value) -> String {
    let heading = ["output", "state", "delivered", "lag", "backlog", "undelivered", "throttled"];
    table(heading, 2, list(&status["outputs"]), |output| {
        let [name, state, delivered, backlog, undelivered, throttled] =
            ["name", "state", "delivered", "backlog", "undelivered", "throttled"].map(|member| text(&output[member]));
        [name, state, delivered, span(&output["lag"]), backlog, undelivered, throttled]
    })
}

/// A row for each direction of each link, and then their filters.
fn links(status: &Value) -> String {
    let mut rows = vec![Vec::from(
        ["link", "state", "events", "bytes", "spared", "spared bytes", "backlog", "lag"].map(String::from),
    )];
    let mut filters = String::new();
    for link in list(&status["links"]) {
        for (word, flow) in
            [("from", &link["taken"]), ("to", &link["sent"])].into_iter().filter(|(_, flow)| !flow.is_null())
        {
            let name = format!("{word} {}", text(&link["name"]));
            filters += &format!("{}\n", safe(&format!("{name}: {}", filter(&flow["filters"]))));
            let counts =
                ["events", "bytes", "spared_events", "spared_bytes", "backlog"].map(|member| text(&flow[member]));
            rows.push([name, text(&link["state"])].into_iter().chain(counts).chain([span(&flow["lag"])]).collect());
        }
    }
    if filters.is_empty() { filters } else { lay_out(&rows, 2) + &filters }
}

fn filter(filters: &Value) -> String {
    let describe = |filter: &Value| {
        let types = Vec::from_iter(list(&filter["types"]).iter().map(text)).join(", ");
        let kind = if filter["detections"] == true { "detections " } else { "" };
        match filter["where"].as_str() {
            Some(long) if long.len() > CONDITION_BYTES_SHOWN => {
                format!("{kind}{types} where {}…", &long[..long.floor_char_boundary(CONDITION_BYTES_SHOWN)])
            }
            Some(condition) => format!("{kind}{types} where {condition}"),
            None => format!("{kind}{types}"),
        }
    };
    let described = Vec::from_iter(list(filters).iter().map(describe));
    if described.is_empty() { "nothing is wanted".into() } else { described.join("; ") }
}

fn rules(status: &Value, shows_all: bool) -> String {
    let mut rules = list(&status["rules"]).to_vec();
    let left_out = if shows_all { 0 } else { rules.len().saturating_sub(RULES_SHOWN) };
    if left_out > 0 {
        rules.sort_by_key(|rule| std::cmp::Reverse(["dropped", "detections", "attempts"].map(|it| rule[it].as_u64())));
        rules.truncate(RULES_SHOWN);
    }
    let heading = ["rule", "detections", "waiting", "suppressed", "keyless", "dropped"];
    let mut shown = table(heading, 1, &rules, |rule| {
        let mut cells =
            ["name", "detections", "attempts", "suppressed", "keyless", "dropped"].map(|it| text(&rule[it]));
        if let Some(rows) = rule["rows"].as_u64() {
            cells[1] = counted(rows, "row");
        }
        cells
    });
    if left_out > 0 {
        shown += &format!("and {left_out} more, which --all shows\n");
    }
    shown
}

fn troubles(status: &Value) -> String {
    let mut lines = Vec::new();
    for item in ["inputs", "outputs", "links"].into_iter().flat_map(|part| list(&status[part])) {
        if let Some(cause) = item["error"].as_str() {
            lines.push(format!("{} is {}: {cause}", text(&item["name"]), text(&item["state"])));
        }
    }
    lines.extend(list(&status["warnings"]).iter().map(|warning| format!("warning: {}", text(warning))));
    lines.iter().map(|line| format!("{}\n", safe(line))).collect()
}
