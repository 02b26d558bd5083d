//! Puts a rule's funnel and stories into words.

use super::focus::Focus;
use super::format::{counted, shortened, timestamp, timestamp_since};
use super::funnel::{AttemptRecord, Funnel, Instances, NearMiss, Obstacle};
use super::record::RuleRecord;
use super::report::{NearMissRow, ObstacleRow, OutcomeRow, RuleReport, StepRow, StoryLine, StoryReport};
use super::steps::{Outcome, Step};
use super::story::{Action, Entry, Remark, Story};
use super::timeline::{Bar, Cut, Mark, Timeline, absent_types};
use super::wording::Wording;
use crate::codec::FRAME;
use crate::engine::{Cause, key_parts};
use crate::event::time::format_span;
use crate::event::{Nanos, Origin, Schema};
use crate::help::Setting;
use crate::syntax::{did_you_mean, quote};

const MAX_STEPS: usize = 24;
const MAX_OBSTACLES: usize = 24;
const MAX_NEAR_MISSES: usize = 3;
const MAX_SOURCE_LINES: usize = 8;
const MAX_SOURCE_LINE_BYTES: usize = 200;
/// A step that needs up to this many events has a row for each count.
const SMALL_COUNT: u32 = 6;

pub fn describe(
    record: &RuleRecord,
    words: Wording<'_>,
    schema: &Schema,
    focus: &Focus,
    inputs: &[String],
) -> RuleReport {
    let describer = Describer { words, schema, inputs, chosen: focus.around };
    let funnel = &record.funnel;
    let (file, line, _) = words.sources.place(words.rule.span);
    let outcome_row = |(&outcome, &attempts)| OutcomeRow { attempts, outcome, text: words.heading(outcome) };
    let why_no_story = match &focus.key {
        Some(key) if record.stories.is_empty() => Some(describer.why_no_story(key, record)),
        _ => None,
    };
    RuleReport {
        name: words.rule.name.clone(),
        location: format!("{file}:{line}"),
        source: describer.source(),
        events: funnel.seen.values().sum(),
        attempts: funnel.attempts,
        detections: funnel.detections,
        steps: words.steps.iter().take(MAX_STEPS).flat_map(|&step| describer.step_rows(step, funnel)).collect(),
        outcomes: funnel.outcomes.iter().map(outcome_row).collect(),
        obstacles: describer.obstacles(funnel),
        near_misses: funnel.near_misses.iter().take(MAX_NEAR_MISSES).map(|miss| describer.near_miss(miss)).collect(),
        stories: record.stories.iter().map(|story| describer.story(story)).collect(),
        why_no_story,
    }
}

struct Describer<'a> {
    words: Wording<'a>,
    schema: &'a Schema,
    inputs: &'a [String],
    /// The time of the detection that was asked about.
    chosen: Option<Nanos>,
}

impl Describer<'_> {
    /// The start of the rule's text.
    fn source(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for line in self.words.sources.snippet(self.words.rule.span).lines() {
            if lines.len() == MAX_SOURCE_LINES {
                lines.push("  …".into());
                break;
            }
            lines.push(line[..line.floor_char_boundary(MAX_SOURCE_LINE_BYTES)].to_owned());
        }
        lines
    }

    fn why_no_story(&self, asked: &str, record: &RuleRecord) -> String {
        if self.words.rule.key.is_empty() {
            return "it has no `by`, so its one key is ''".into();
        }
        let mut others: Vec<&str> = record.other_keys.values().map(String::as_str).collect();
        others.sort_unstable();
        let hint = if let Some(suggestion) = did_you_mean(asked, others.iter().copied()) {
            suggestion
        } else if let Some(other) = others.first() {
            format!("it saw keys such as {}", quote(other))
        } else {
            "it saw no events".into()
        };
        format!("it saw no event with that key; {hint}")
    }

    /// `host=web-1,user=root`.
    fn key(&self, key: &str) -> String {
        let names = self.words.key_names();
        let parts = names.iter().zip(key_parts(key, names.len()));
        parts.map(|(name, part)| format!("{name}={}", shortened(&part.identity()))).collect::<Vec<_>>().join(",")
    }

    /// The input and line of an event, if it has one.
    fn location(&self, origin: Origin) -> Option<String> {
        if origin.line == 0 {
            return None;
        }
        Some(match self.inputs.get(origin.input as usize)?.as_str() {
            FRAME => format!("row {}", origin.line - 1),
            name => format!("{name}:{}", origin.line),
        })
    }

    /// A row for the step, and some for its further repetitions.
    fn step_rows(&self, Step { atom, needed }: Step, funnel: &Funnel) -> Vec<StepRow> {
        let definition = &self.words.rule.atoms[atom];
        let events = match definition.kind {
            Some(kind) => funnel.seen.get(&kind).copied().unwrap_or(0),
            None => funnel.inputs_seen,
        };
        let text = shortened(&self.words.text(definition.span));
        let mut rows = vec![StepRow { text, events: Some(events), attempts: funnel.attempts_with(atom, 1) }];

        let mut counts: Vec<u32> = if needed <= SMALL_COUNT {
            (2..=needed).collect()
        } else {
            vec![2, needed / 4, needed / 2, funnel.highest_count(atom), needed]
        };
        counts.retain(|&count| count > 1);
        counts.sort_unstable();
        counts.dedup();
        for count in counts {
            let attempts = funnel.attempts_with(atom, count);
            rows.push(StepRow { text: format!("  {count} of {needed}"), events: None, attempts });
        }
        rows
    }

    fn obstacles(&self, funnel: &Funnel) -> Vec<ObstacleRow> {
        let shown = funnel.obstacles.iter().take(MAX_OBSTACLES);
        let mut rows: Vec<_> = shown.map(|(&obstacle, instances)| self.obstacle(obstacle, instances)).collect();
        // A step and an `unless` often have the same atom.
        rows.dedup();
        rows
    }

    fn obstacle(&self, obstacle: Obstacle, instances: &Instances) -> ObstacleRow {
        let what = match obstacle {
            Obstacle::Keyless => "went unseen".into(),
            Obstacle::Blocked(_) => "met a look-behind".into(),
            Obstacle::Unfit(atom) => format!("did not fit {}", self.words.atom(atom)),
            Obstacle::Overlaps(_) => "overlapped the step before".into(),
            Obstacle::BadLimit(_) => "left a limit that could not be worked out".into(),
            Obstacle::Unmet(_) => "left a `where` false".into(),
        };
        let location = self.location(instances.first_origin).unwrap_or_else(|| timestamp(instances.first_time));
        let why = &instances.first_description;
        let text = if instances.count == 1 {
            format!("event {what}; at {location}, {why}")
        } else {
            format!("events {what}; first at {location}, {why}")
        };
        ObstacleRow { events: instances.count, text, is_keyless: obstacle == Obstacle::Keyless }
    }

    fn near_miss(&self, miss: &NearMiss) -> NearMissRow {
        let attempt = &miss.attempt;
        let had = self.words.progress(&attempt.counts);
        let mut text = format!("from {}, had {had}; {}", timestamp(attempt.began), self.ending(attempt));
        if let (Some(atom), Some(came)) = (miss.lacked, miss.came) {
            let kind = self.words.rule.atoms[atom].kind.and_then(|kind| self.schema.type_name(kind));
            let late = format_span(came.saturating_sub(attempt.ended));
            text += &format!("; the next {} came {late} too late", kind.map_or("event".into(), quote));
        }
        NearMissRow { key: self.key(&attempt.key), text }
    }

    /// With when its timer is due, if it is waiting for one.
    fn outcome(&self, attempt: &AttemptRecord) -> String {
        let outcome = self.words.outcome(attempt.outcome);
        match (attempt.outcome, attempt.timer, attempt.limit) {
            (Outcome::Waiting, Some((due, duration)), _) => {
                format!("{outcome}, and {} is up at {}", self.words.duration(duration), timestamp(due))
            }
            (Outcome::Waiting, None, Some((limit, due))) => {
                format!("{outcome}, and {} ends at {}", self.words.limit(limit), timestamp(due))
            }
            _ => outcome,
        }
    }

    /// How and when an attempt ended.
    fn ending(&self, attempt: &AttemptRecord) -> String {
        let outcome = self.outcome(attempt);
        let end = timestamp_since(attempt.ended, attempt.began);
        match (attempt.outcome, &attempt.unmet) {
            // A rule that defers its search notices a veto only when the window ends, so the time is not known.
            (Outcome::Ended(Cause::Cancelled(_)), _) if self.words.rule_program.plan.deferred_search.is_some() => {
                outcome
            }
            (Outcome::Waiting, None) => outcome,
            (Outcome::Waiting, Some(unmet)) => format!("{unmet}; {outcome}"),
            (Outcome::Ended(Cause::ConditionFalse(_)), Some(unmet)) => format!("{unmet} at {end}"),
            (_, Some(unmet)) => format!("{unmet}; {outcome} at {end}"),
            (_, None) => format!("{outcome} at {end}"),
        }
    }

    fn story(&self, story: &Story) -> StoryReport {
        let left_out_line = |count: u64| {
            let text = format!("… {} left out (see {}) …", counted(count, "line"), Setting::StoryLines);
            StoryLine { text, ..StoryLine::default() }
        };
        let cut = |before: Option<&Entry>, after: Option<&Entry>, count: u64| {
            Some(Cut { from: before?.moment.time, to: after?.moment.time, count }).filter(|_| count > 0)
        };
        let mut lines;
        if story.left_out == 0 {
            lines = self.lines(story.entries());
        } else {
            lines = self.lines(story.first_entries.iter());
            lines.push(left_out_line(story.left_out));
            lines.extend(self.lines(story.latest_entries.iter()));
        }
        lines.extend((story.left_out_at_end > 0).then(|| left_out_line(story.left_out_at_end)));
        let middle = cut(story.first_entries.last(), story.latest_entries.front(), story.left_out);
        let end = cut(story.latest_entries.back(), story.last_left_out.as_ref(), story.left_out_at_end);
        let cuts: Vec<Cut> = middle.into_iter().chain(end).collect();
        for attempt in story.attempts.iter().filter(|attempt| attempt.timer.is_some()).take(MAX_NEAR_MISSES) {
            let text = format!(
                "attempt {} is {}",
                attempt.number,
                self.outcome(&AttemptRecord { outcome: Outcome::Waiting, ..attempt.clone() })
            );
            lines.push(StoryLine { text, ..StoryLine::default() });
        }
        let marks = story.entries().map(|entry| self.mark(entry)).collect();
        let mut bars: Vec<Bar> = story.attempts.iter().map(|attempt| self.bar(attempt)).collect();
        bars.sort_by_key(|bar| bar.number);
        let timeline = Timeline::new(marks, bars, cuts, &absent_types(self.words.rule, self.schema));
        StoryReport { key: self.key(&story.key), lines, timeline }
    }

    /// An attempt that begins and then just runs out shares one line with its first event.
    fn lines<'e>(&self, entries: impl Iterator<Item = &'e Entry>) -> Vec<StoryLine> {
        let mut lines = Vec::new();
        let mut entries = entries.peekable();
        while let Some(entry) = entries.next() {
            let mut line = self.line(entry);
            if let Some(Remark { action: Action::Began, attempt: begun, .. }) = entry.remarks.last()
                && let Some(next) = entries.peek()
                && next.moment.event.is_none()
                && let [Remark { action: Action::Ended { outcome, progress }, attempt, others: 0, .. }] =
                    &next.remarks[..]
                && attempt == begun
            {
                let end = timestamp_since(next.moment.time, entry.moment.time);
                line.text += &format!("; {} at {end} with {progress}", self.words.outcome(*outcome));
                entries.next();
            }
            lines.push(line);
        }
        lines
    }

    fn line(&self, entry: &Entry) -> StoryLine {
        let mut remarks: Vec<_> = entry.remarks.iter().map(|remark| self.remark(remark, entry.moment.time)).collect();
        if remarks.is_empty() {
            remarks.push("no attempt was waiting for it".into());
        }
        let event = entry.moment.event;
        let kind = event.map(|header| self.schema.type_name(header.kind).map_or("(other)".into(), shortened));
        let detects = |remark: &Remark| matches!(remark.action, Action::Ended { outcome: Outcome::Detected, .. });
        StoryLine {
            time: Some(entry.moment.time),
            location: event.and_then(|header| self.location(header.origin)).unwrap_or_default(),
            kind: kind.unwrap_or_default(),
            text: remarks.join("; "),
            detects: entry.remarks.iter().any(detects),
            is_chosen: self.chosen == Some(entry.moment.time),
        }
    }

    fn remark(&self, remark: &Remark, now: Nanos) -> String {
        let mut who = format!("attempt {}", remark.attempt);
        if remark.and_younger {
            who += " and later ones";
        } else if remark.others > 0 {
            who += &format!(" and {}", counted(remark.others, "other"));
        }
        match &remark.action {
            Action::Began => format!("starts {who}"),
            Action::Took(atom) => format!("taken as {} by {who}", self.words.atom(*atom)),
            Action::TimerFired(duration) => format!("{} is up for {who}", self.words.duration(*duration)),
            Action::SetLimit(limit, due) => {
                let length = format_span(due.saturating_sub(now));
                format!("{} ends in {length}, at {}, for {who}", self.words.limit(*limit), timestamp(*due))
            }
            Action::Rearmed => "ends the suppression".into(),
            Action::Blocked(why) => why.clone(),
            Action::Ended { outcome, progress } => match outcome {
                Outcome::Detected => format!("DETECTED by {who}"),
                Outcome::Suppressed => format!("{who} matched, but was suppressed"),
                Outcome::Ended(Cause::ConditionFalse(_)) => format!("that ends {who}"),
                Outcome::Ended(Cause::WindowOver(_)) => {
                    format!("{} for {who}, with {progress}", self.words.outcome(*outcome))
                }
                Outcome::Ended(_) | Outcome::Waiting => format!("{who} {}", self.words.outcome(*outcome)),
            },
        }
    }

    fn mark(&self, entry: &Entry) -> Mark {
        let StoryLine { location, kind, text, detects, is_chosen, .. } = self.line(entry);
        let time = entry.moment.time;
        Mark {
            began: entry.moment.event.map_or(time, |header| header.began),
            time,
            title: format!("{} {location} {kind}\n{text}", timestamp(time)),
            kind,
            is_taken: entry.remarks.iter().any(|remark| matches!(remark.action, Action::Began | Action::Took(_))),
            detects,
            is_chosen,
        }
    }

    fn bar(&self, attempt: &AttemptRecord) -> Bar {
        let had = self.words.progress(&attempt.counts);
        Bar {
            number: attempt.number,
            began: attempt.began,
            ended: attempt.ended,
            window_end: self.words.window().map(|window| attempt.began.saturating_add(window)),
            outcome: attempt.outcome,
            title: format!("attempt {}: had {had}\n{}", attempt.number, self.outcome(attempt)),
        }
    }
}
