//! Turns a request into one plain object for each of its log records.

use std::ops::Range;

use super::any_value::{each_item, each_member, separate, write_members, write_value};
use crate::codec::formats::json::scan::{Expected, Scanned, Scanner, syntax_error};
use crate::codec::plan::DecodePlan;
use crate::event::time::format_time;
use crate::event::{Nanos, PathStep};

/// Which of the parts that take work to rewrite are read by anything.
pub struct Wanted {
    attributes: bool,
    body: bool,
    resource: bool,
    scope: bool,
    /// As a member.
    time: bool,
}

impl Wanted {
    pub fn by(plan: &DecodePlan) -> Wanted {
        let is_read = |part: &str| {
            let starts_with_part = |step: &PathStep| matches!(step, PathStep::Name(name) if name.starts_with(part));
            plan.keeps_whole_records() || plan.paths.iter().any(|path| path.0.first().is_some_and(starts_with_part))
        };
        Wanted {
            attributes: is_read("attributes"),
            body: is_read("body"),
            resource: is_read("resource"),
            scope: is_read("scope"),
            time: plan.keeps_whole_records(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is not a request of OTLP: see byte {0} of it")]
    Malformed(u32),
    #[error("with their resources, its log records take too much memory")]
    TooLarge,
}

/// The objects of one request.
#[derive(Default)]
pub struct Flattened {
    text: String,
    records: Vec<(Range<usize>, Option<Nanos>)>,
}

impl Flattened {
    /// Each with its time, if it has one.
    pub fn records(&self) -> impl Iterator<Item = (&str, Option<Nanos>)> {
        self.records.iter().map(|(range, time)| (&self.text[range.clone()], *time))
    }

    /// Says whether the object is a request. Its objects may take `room` bytes.
    pub fn read(&mut self, object: &str, wanted: &Wanted, room: usize) -> Result<bool, Error> {
        self.text.clear();
        self.records.clear();
        let scanner = Scanner { text: object, spans_lines: true };
        let mut reader = RequestReader { scanner, wanted, room, flattened: self };
        let mut is_request = false;
        let read = each_member(scanner, 0, |key, value| {
            if key != "resourceLogs" {
                return scanner.value(value, 0);
            }
            is_request = true;
            each_item(scanner, value, |item| reader.resource_logs(item))
        });
        match read {
            _ if self.text.len() > room => Err(Error::TooLarge),
            Ok(_) => Ok(is_request),
            Err(error) => Err(Error::Malformed(error.at + 1)),
        }
    }
}

struct RequestReader<'r> {
    scanner: Scanner<'r>,
    wanted: &'r Wanted,
    room: usize,
    flattened: &'r mut Flattened,
}

impl RequestReader<'_> {
    fn resource_logs(&mut self, at: usize) -> Scanned {
        let scanner = self.scanner;
        let mut members = String::new();
        if self.wanted.resource
            && let Some(resource) = find_member(scanner, at, "resource")?
        {
            members += r#","resource":{"#;
            if let Some(attributes) = find_member(scanner, resource, "attributes")? {
                write_members(scanner, attributes, 0, &mut members)?;
            }
            members.push('}');
        }
        each_member(scanner, at, |key, value| match key {
            "scopeLogs" => each_item(scanner, value, |item| self.scope_logs(item, &members)),
            _ => scanner.value(value, 0),
        })
    }

    /// `of_resource` is members for each record, each after a comma.
    fn scope_logs(&mut self, at: usize, of_resource: &str) -> Scanned {
        let scanner = self.scanner;
        let mut of_scope = String::new();
        if self.wanted.scope
            && let Some(scope) = find_member(scanner, at, "scope")?
        {
            of_scope += r#","scope":{"#;
            each_member(scanner, scope, |key, value| write_member(scanner, key, value, &mut of_scope))?;
            of_scope.push('}');
        }
        each_member(scanner, at, |key, value| match key {
            "logRecords" => each_item(scanner, value, |item| self.log_record(item, [of_resource, &of_scope])),
            _ => scanner.value(value, 0),
        })
    }

    fn log_record(&mut self, at: usize, shared: [&str; 2]) -> Scanned {
        let RequestReader { scanner, wanted, .. } = *self;
        let Flattened { text: out, records } = &mut *self.flattened;
        let start = out.len();
        out.push('{');
        // The event's own time, and the time at which a collector saw it.
        let mut times = [None; 2];
        let mut name = None;
        let end = each_member(scanner, at, |key, value| {
            if (key == "attributes" && !wanted.attributes) || (key == "body" && !wanted.body) {
                return scanner.value(value, 0);
            }
            let end = write_member(scanner, key, value, out)?;
            let written = &scanner.text[value..end];
            // Zero stands for a time that is not known.
            let time = || written.trim_matches('"').parse::<i64>().ok().filter(|time| *time > 0);
            match key {
                "timeUnixNano" => times[0] = time(),
                "observedTimeUnixNano" => times[1] = time(),
                "eventName" => name = Some(written),
                _ => {}
            }
            Ok(end)
        })?;
        if let Some(name) = name {
            separate(out);
            out.extend([r#""type":"#, name]);
        }
        let time = times[0].or(times[1]);
        if let Some(time) = time.filter(|_| wanted.time) {
            out.extend([r#","time":""#, &format_time(time), "\""]);
        }
        for members in shared.into_iter().filter(|members| !members.is_empty()) {
            separate(out);
            *out += &members[1..];
        }
        out.push('}');
        records.push((start..out.len(), time));
        if out.len() > self.room { syntax_error(at, Expected::Nothing) } else { Ok(end) }
    }
}

/// Appends a member of a log record or a scope, and says where its value ends.
fn write_member(scanner: Scanner<'_>, key: &str, at: usize, out: &mut String) -> Scanned {
    separate(out);
    out.extend(["\"", key, "\":"]);
    match key {
        "body" => write_value(scanner, at, 0, out),
        "attributes" => {
            out.push('{');
            let end = write_members(scanner, at, 0, out)?;
            out.push('}');
            Ok(end)
        }
        _ => {
            let end = scanner.value(at, 0)?;
            *out += &scanner.text[at..end];
            Ok(end)
        }
    }
}

/// Where the value of a member starts. It nearly always comes first, so the rest of the object is not scanned.
fn find_member(scanner: Scanner<'_>, at: usize, wanted: &str) -> Scanned<Option<usize>> {
    let mut found = None;
    let scanned = each_member(scanner, at, |key, value| {
        if key == wanted {
            found = Some(value);
            return syntax_error(value, Expected::Nothing);
        }
        scanner.value(value, 0)
    });
    if found.is_some() { Ok(found) } else { scanned.map(|_| None) }
}
