//! Puts a rule's funnel and stories into words, for a terminal or a page to lay out.

use super::Focus;
use super::funnel::{Funnel, NearMiss, Obstacle};
use super::listener::Heard;
use super::steps::{Outcome, Step, Wording};
use super::story::{Deed, Entry, Remark, Story};
use super::timeline::Timeline;
use super::why::shortened;
use crate::engine::{Cause, key_parts};
use crate::event::time::{format_span, format_time};
use crate::event::{Nanos, Origin, Schema};
use crate::syntax::{did_you_mean, quote};

const MOST_STEPS: usize = 24;
const MOST_SOURCE_LINES: usize = 8;
const NEAR_MISSES_SHOWN: usize = 3;

pub struct Explanation {
    pub accounts: Vec<Account>,
    pub for_key: bool,
    /// What the input lacked or had wrong.
    pub warnings: Vec<String>,
}

impl Explanation {
    /// Whether a limit made a rule give attempts up.
    pub fn has_dropped(&self) -> bool {
        let mut outcomes = self.accounts.iter().flat_map(|account| &account.outcomes);
        outcomes.any(|(_, outcome, _)| *outcome == Outcome::Ended(Cause::Dropped))
    }
}

pub struct Account {
    pub name: String,
    /// The file and line of the rule.
    pub place: String,
    pub source: Vec<String>,
    pub events: u64,
    pub attempts: u64,
    pub detections: u64,
    pub steps: Vec<StepRow>,
    pub outcomes: Vec<(u64, Outcome, String)>,
    /// What kept attempts from moving, and at how many events.
    pub obstacles: Vec<(u64, String)>,
    /// Which of those is the lack of a key.
    pub keyless: Option<usize>,
    /// Each key that came close, and how.
    pub near_misses: Vec<(String, String)>,
    pub tales: Vec<Tale>,
    /// Why there is no story of the key that was asked for.
    pub unseen: Option<String>,
}

pub struct StepRow {
    pub text: String,
    /// The events of its type that the rule saw. `None` on a row for a further repetition.
    pub events: Option<u64>,
    pub attempts: u64,
}

/// One key's story, in words.
pub struct Tale {
    pub key: String,
    pub lines: Vec<Line>,
    pub timeline: Timeline,
}

#[derive(Default)]
pub struct Line {
    /// `None` on the line that stands for those left out.
    pub time: Option<Nanos>,
    pub place: String,
    pub kind: String,
    pub text: String,
    pub detects: bool,
}

/// `2024-05-01 10:01:06`, in UTC.
pub fn stamp(time: Nanos) -> String {
    format_time(time).replacen('T', " ", 1).trim_end_matches('Z').into()
}

/// Without the date, if that is the same as at `since`.
pub fn stamp_since(time: Nanos, since: Nanos) -> String {
    let (text, earlier) = (stamp(time), stamp(since));
    if text.get(..11) == earlier.get(..11) { text[11..].into() } else { text }
}

pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

struct Teller<'a> {
    words: Wording<'a>,
    schema: &'a Schema,
    inputs: &'a [String],
}

pub fn account(heard: &Heard, words: Wording<'_>, schema: &Schema, focus: &Focus, inputs: &[String]) -> Account {
    let (teller, funnel, rule) = (Teller { words, schema, inputs }, &heard.funnel, words.rule);
    let (file, line, _) = words.sources.place(rule.span);
    let text = words.sources.snippet(rule.span);
    let long_line = |line: &str| line[..line.floor_char_boundary(200)].to_owned();
    let mut source: Vec<_> = text.lines().take(MOST_SOURCE_LINES).map(long_line).collect();
    source.extend(text.lines().nth(MOST_SOURCE_LINES).map(|_| "  …".into()));
    let unseen = focus.key.as_ref().filter(|_| heard.stories.is_empty()).map(|key| {
        let mut others: Vec<&str> = heard.other_keys.values().map(String::as_str).collect();
        others.sort_unstable();
        let example = || others.first().map(|other| format!("it saw keys such as {}", quote(other)));
        let hint = did_you_mean(key, others.iter().copied()).or_else(example).unwrap_or("it saw no events".into());
        if rule.key.is_empty() {
            "it has no `by`, so its one key is ''".into()
        } else {
            format!("it saw no event with that key; {hint}")
        }
    });
    let near_miss = |miss: &NearMiss| (teller.key(&miss.course.key), teller.near_miss(miss));
    Account {
        name: rule.name.clone(),
        place: format!("{file}:{line}"),
        source,
        events: funnel.seen.values().sum(),
        attempts: funnel.attempts,
        detections: funnel.detections,
        steps: words.steps.iter().take(MOST_STEPS).flat_map(|&step| teller.rows(step, funnel)).collect(),
        outcomes: funnel.outcomes.iter().map(|(&outcome, &count)| (count, outcome, words.heading(outcome))).collect(),
        obstacles: teller.obstacles(funnel),
        keyless: funnel.obstacles.keys().position(|obstacle| *obstacle == Obstacle::Keyless),
        near_misses: funnel.near_misses.iter().take(NEAR_MISSES_SHOWN).map(near_miss).collect(),
        tales: heard.stories.iter().map(|story| teller.tale(story)).collect(),
        unseen,
    }
}

impl Teller<'_> {
    fn key(&self, key: &str) -> String {
        let names = &self.words.machine.outputs[..self.words.rule.key.len()];
        let parts = names.iter().zip(key_parts(key, names.len()));
        parts.map(|(name, part)| format!("{name}={}", shortened(&part.identity()))).collect::<Vec<_>>().join(",")
    }

    fn place(&self, origin: Origin) -> Option<String> {
        let input = self.inputs.get(origin.input as usize).filter(|_| origin.line > 0)?;
        Some(format!("{input}:{}", origin.line))
    }

    fn rows(&self, Step { atom, needed }: Step, funnel: &Funnel) -> Vec<StepRow> {
        let at_least =
            |count| funnel.reached.range((atom, count)..=(atom, u32::MAX)).map(|(_, attempts)| attempts).sum();
        let own = &self.words.rule.atoms[atom as usize];
        let events = own.kind.map_or(funnel.inputs_seen, |kind| funnel.seen.get(&kind).copied().unwrap_or(0));
        let first =
            StepRow { text: shortened(&self.words.text(own.span)), events: Some(events), attempts: at_least(1) };
        let most = funnel.reached.range((atom, 0)..=(atom, u32::MAX)).next_back().map_or(0, |(&(_, count), _)| count);
        let mut counts: Vec<u32> = match needed {
            0..=6 => (2..=needed).collect(),
            _ => vec![2, needed / 4, needed / 2, most, needed],
        };
        counts.retain(|&count| count > 1);
        counts.sort_unstable();
        counts.dedup();
        let further =
            |count| StepRow { text: format!("  {count} of {needed}"), events: None, attempts: at_least(count) };
        [first].into_iter().chain(counts.into_iter().map(further)).collect()
    }

    fn obstacles(&self, funnel: &Funnel) -> Vec<(u64, String)> {
        let told = funnel.obstacles.iter().take(MOST_STEPS).map(|(obstacle, met)| {
            let place = self.place(met.first_at.1).unwrap_or_else(|| stamp(met.first_at.0));
            let what = match *obstacle {
                Obstacle::Keyless => "went unseen".into(),
                Obstacle::Blocked(_) => "met a look-behind".into(),
                Obstacle::Unfit(atom) => format!("did not fit {}", self.words.atom(atom)),
                Obstacle::Overlaps(_) => "overlapped the step before".into(),
                Obstacle::Unmet(_) => "left a `where` false".into(),
            };
            (
                met.count,
                format!(
                    "{} {what}; {}at {place}, {}",
                    if met.count == 1 { "event" } else { "events" },
                    if met.count > 1 { "first " } else { "" },
                    met.first
                ),
            )
        });
        // A step and an `unless` often have the same atom.
        let mut rows: Vec<_> = told.collect();
        rows.dedup();
        rows
    }

    fn near_miss(&self, NearMiss { course, lacked, came, .. }: &NearMiss) -> String {
        let mut text = format!("from {}, had {}", stamp(course.began), self.words.progress(&course.counts));
        let (outcome, end) = (self.words.outcome(course.outcome), stamp_since(course.ended, course.began));
        text += &match (course.outcome, &course.unmet) {
            // When it was cancelled is not known, as such a rule looks only when the window ends.
            (Outcome::Ended(Cause::Cancelled(_)), _) if self.words.machine.plan.deferral.is_some() => {
                format!("; {outcome}")
            }
            (Outcome::Waiting, None) => format!("; {outcome}"),
            (Outcome::Waiting, Some(unmet)) => format!("; {unmet}; {outcome}"),
            (Outcome::Ended(Cause::ConditionFalse(_)), Some(unmet)) => format!("; {unmet} at {end}"),
            (_, Some(unmet)) => format!("; {unmet}; {outcome} at {end}"),
            (_, None) => format!("; {outcome} at {end}"),
        };
        if let (Some(atom), Some(came)) = (lacked, came) {
            let kind = self.words.rule.atoms[*atom as usize].kind.and_then(|kind| self.schema.type_name(kind));
            let late = format_span(came.saturating_sub(course.ended));
            text += &format!("; the next {} came {late} too late", kind.map_or("event".into(), quote));
        }
        text
    }

    fn remark(&self, remark: &Remark) -> String {
        let who = match (remark.and_younger, remark.others) {
            (true, _) => format!("attempt {} and later ones", remark.attempt),
            (false, 0) => format!("attempt {}", remark.attempt),
            (false, others) => format!("attempt {} and {}", remark.attempt, counted(others, "other")),
        };
        match &remark.deed {
            Deed::Began => format!("starts {who}"),
            Deed::Took(atom) => format!("taken as {} by {who}", self.words.atom(*atom)),
            Deed::Rang(duration) => format!("{} is up for {who}", self.words.duration(*duration)),
            Deed::Stalled(why) => why.clone(),
            Deed::Ended(Outcome::Detected, _) => format!("DETECTED by {who}"),
            Deed::Ended(Outcome::Suppressed, _) => format!("{who} matched, but was suppressed"),
            Deed::Ended(Outcome::Ended(Cause::ConditionFalse(_)), _) => format!("that ends {who}"),
            Deed::Ended(outcome @ Outcome::Ended(Cause::WindowOver(_)), had) => {
                format!("{} for {who}, with {had}", self.words.outcome(*outcome))
            }
            Deed::Ended(outcome, _) => format!("{who} {}", self.words.outcome(*outcome)),
        }
    }

    fn line(&self, entry: &Entry) -> Line {
        let mut remarks: Vec<_> = entry.remarks.iter().map(|remark| self.remark(remark)).collect();
        if remarks.is_empty() {
            remarks.push("no attempt was waiting for it".into());
        }
        let kind = entry.event.map(|header| self.schema.type_name(header.kind).map_or("(other)".into(), shortened));
        Line {
            time: Some(entry.time),
            place: entry.event.and_then(|header| self.place(header.origin)).unwrap_or_default(),
            kind: kind.unwrap_or_default(),
            text: remarks.join("; "),
            detects: entry.remarks.iter().any(|remark| matches!(remark.deed, Deed::Ended(Outcome::Detected, _))),
        }
    }

    /// An attempt that begins and then just runs out shares one line with its first event.
    fn lines<'e>(&self, entries: impl Iterator<Item = &'e Entry>) -> Vec<Line> {
        let (mut lines, mut entries) = (Vec::new(), entries.peekable());
        while let Some(entry) = entries.next() {
            let mut line = self.line(entry);
            if let (Some(began), Some(next)) =
                (entry.remarks.last().filter(|last| last.deed == Deed::Began), entries.peek())
                && let [Remark { deed: Deed::Ended(outcome, had), attempt, others: 0, .. }] = &next.remarks[..]
                && next.event.is_none()
                && *attempt == began.attempt
            {
                line.text +=
                    &format!("; {} at {} with {had}", self.words.outcome(*outcome), stamp_since(next.time, entry.time));
                entries.next();
            }
            lines.push(line);
        }
        lines
    }

    fn tale(&self, story: &Story) -> Tale {
        let lines = if story.left_out == 0 {
            self.lines(story.entries())
        } else {
            let gap = Line {
                text: format!("… {} left out (see --lines) …", counted(story.left_out, "line")),
                ..Line::default()
            };
            self.lines(story.opening.iter()).into_iter().chain([gap]).chain(self.lines(story.closing.iter())).collect()
        };
        Tale { key: self.key(&story.key), lines, timeline: Timeline::new(story, self.words, |entry| self.line(entry)) }
    }
}
