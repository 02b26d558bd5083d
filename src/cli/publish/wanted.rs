//! `--only-wanted`: leaves out the records that the broker's rules and subscribers could not take.

use std::sync::Arc;
use std::time::{Duration, Instant};

use reqwest::StatusCode;

use crate::broker::{Classes, Filter, Globs, Reader, Viewer};
use crate::cli::failure::Failure;
use crate::cli::remote::{Remote, Request, not_a_broker};
use crate::cli::terminal::{self, Level};
use crate::codec::{JsonEvent, Part, find_in_json, is_object};
use crate::compile::expr::RegexMemory;
use crate::compile::settings::Format;
use crate::compile::table::OtherTables;
use crate::event::Path;
use crate::server::answers::InterestAnswer;
use crate::syntax::parse_path;

/// The broker is asked again before a part is sent, unless it was asked more lately than this.
const ASK_EVERY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct OnlyWanted {
    /// `None` if the records cannot be tested here.
    interest: Option<WantedRecords>,
    version: String,
    asked_at: Option<Instant>,
    has_warned: bool,
    pub records_left_out: u64,
    pub bytes_left_out: u64,
    pub bytes_read: u64,
}

struct WantedRecords {
    type_field: Path,
    /// `None` if nothing is wanted.
    types: Option<Globs>,
    condition: Reader,
}

impl OnlyWanted {
    /// Empties the lines that are not wanted, so that the others keep their numbers. Says whether any is left.
    pub async fn thin(&mut self, part: &mut Part, remote: &mut Remote) -> Result<bool, Failure> {
        if self.asked_at.is_none_or(|at| at.elapsed() >= ASK_EVERY) {
            self.ask(remote).await?;
        }
        self.bytes_read += part.body.len() as u64;
        let Some(interest) = &mut self.interest else {
            self.warn("the broker's rules change records as they are read, so all are sent");
            return Ok(true);
        };
        let Some(lines) = json_lines(part) else {
            self.warn("--only-wanted tests JSON Lines, so a part of the input that has anything else is sent whole");
            return Ok(true);
        };
        let mut kept = String::new();
        for line in lines {
            if line.trim().is_empty() || interest.may_want(line.trim()) {
                kept += line;
            } else {
                kept.push('\n');
                self.records_left_out += 1;
                self.bytes_left_out += line.len() as u64;
            }
        }
        let has_records = !kept.trim().is_empty();
        part.body = kept.into();
        Ok(has_records)
    }

    async fn ask(&mut self, remote: &mut Remote) -> Result<(), Failure> {
        let known = if self.version.is_empty() { String::new() } else { format!("?known={}", self.version) };
        let answer = remote.exchange(&Request::get(format!("/v1/interest{known}"))).await?;
        self.asked_at = Some(Instant::now());
        match answer.status {
            StatusCode::NO_CONTENT => Ok(()),
            StatusCode::OK => {
                let answer: InterestAnswer = serde_json::from_slice(&answer.body).map_err(|_| not_a_broker())?;
                self.interest = WantedRecords::new(&answer);
                self.version = answer.version;
                Ok(())
            }
            _ => Err(answer.to_failure()),
        }
    }

    fn warn(&mut self, cause: &str) {
        if !std::mem::replace(&mut self.has_warned, true) {
            terminal::say(Level::Note, cause, "");
        }
    }
}

/// `None` unless each line is blank or a whole object. Otherwise an object might be a piece of a larger record.
fn json_lines(part: &Part) -> Option<Vec<&str>> {
    let text = str::from_utf8(&part.body).ok()?;
    let lines: Vec<&str> = text.strip_prefix('\u{feff}').unwrap_or(text).split_inclusive('\n').collect();
    let is_json = matches!(part.format, None | Some(Format::Jsonl | Format::Json)) && part.lines_repeated == 0;
    (is_json && lines.iter().map(|line| line.trim()).all(|line| line.is_empty() || is_object(line))).then_some(lines)
}

impl WantedRecords {
    fn new(answer: &InterestAnswer) -> Option<WantedRecords> {
        let types = if answer.types.is_empty() { None } else { Some(Globs::parse(&answer.types.join(",")).ok()?) };
        let mut filter = Filter::of_types(Globs::all(), Viewer::unlimited(), Classes::All);
        if let Some(text) = &answer.condition {
            filter = filter.with_condition(text, &OtherTables::default(), &mut RegexMemory::default()).ok()?;
        }
        let type_field = parse_path(answer.type_field.as_ref()?).ok()?;
        Some(WantedRecords { type_field, types, condition: Reader::new(Arc::new(filter), 0) })
    }

    /// Only a record whose type is plain text can be ruled out. One with none may be an envelope of others.
    fn may_want(&mut self, json: &str) -> bool {
        let name = find_in_json(json, &self.type_field.0).and_then(|text| serde_json::from_str::<String>(text).ok());
        let Some(name) = name.filter(|name| !name.is_empty() && !name.starts_with("sys.")) else { return true };
        self.types.as_ref().is_some_and(|types| types.select(&name))
            && self.condition.satisfies(&JsonEvent { name: &name, began: 0, time: 0, json }, &mut 0).unwrap_or(true)
    }
}
