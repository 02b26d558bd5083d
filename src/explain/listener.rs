//! Sorts the engine's notes into funnels and stories.

use std::cell::RefCell;
use std::collections::hash_map::Entry as Slot;
use std::sync::Arc;

use foldhash::HashMap;

use super::Focus;
use super::account::{Explanation, account};
use super::funnel::{Course, Funnel, Obstacle};
use super::steps::{Counts, Outcome, Step, Wording, steps_of};
use super::story::{Deed, Entry, Story};
use super::why::{nearness, shortened, was_false, why_false};
use crate::compile::{Program, RuleId};
use crate::engine::{Attempt, Cause, Context, Note, Observer, key_parts};
use crate::event::time::format_span;
use crate::event::{Header, Nanos};
use crate::syntax::quote;

/// Working out the values of a `where` takes a pass over the match, so for long matches that is done
/// only at its first failures.
const SHORT_MATCH: usize = 64;
const DESCRIBED_FAILURES: u64 = 2_000;
/// How many other keys are kept to suggest, should the one asked for never come.
const SAMPLED_KEYS: usize = 2_000;

pub struct Listener {
    program: Arc<Program>,
    focus: Focus,
    records: RefCell<Vec<Option<Record>>>,
}

/// All that is known of one rule.
#[derive(Default)]
pub struct Record {
    pub steps: Vec<Step>,
    pub heard: Heard,
}

#[derive(Default)]
pub struct Heard {
    pub funnel: Funnel,
    pub stories: Vec<Story>,
    pub other_keys: HashMap<Box<str>, String>,
    open: HashMap<u64, Course>,
    /// Attempts that are over at the latest place, where a match of theirs may still be reported.
    over: Vec<u64>,
    latest: (u64, Nanos, Option<Header>),
}

/// A key as a person would type it.
fn typed_key(context: &Context<'_>, parts: usize) -> String {
    key_parts(context.key, parts).map(|part| part.identity().into_owned()).collect::<Vec<_>>().join(",")
}

impl Listener {
    pub fn new(program: Arc<Program>, focus: Focus) -> Listener {
        let record = |(id, rule)| {
            focus
                .rule
                .is_none_or(|only: RuleId| only == id)
                .then(|| Record { steps: steps_of(rule), ..Record::default() })
        };
        let records = RefCell::new((0..).zip(&program.rules).map(record).collect());
        Listener { program, focus, records }
    }

    pub fn finish(self, inputs: &[String]) -> Explanation {
        let records = (0..).zip(self.records.into_inner()).filter_map(|(id, record)| Some((id, record?)));
        let accounts = records.map(|(id, Record { steps, mut heard })| {
            let words = Wording::new(&self.program, id, &steps);
            heard.close_those_over(words);
            let mut waiting: Vec<_> = heard.open.drain().collect();
            waiting.sort_unstable_by_key(|&(place, _)| place);
            for (_, course) in waiting {
                let outcome = if course.outcome <= Outcome::Suppressed { course.outcome } else { Outcome::Waiting };
                heard.close(Course { outcome, ended: heard.latest.1, ..course }, words);
            }
            account(&heard, words, &self.program.schema, &self.focus, inputs)
        });
        Explanation { accounts: accounts.collect(), for_key: self.focus.key.is_some(), warnings: Vec::new() }
    }

    /// Whether the context's key is the one asked for. That may be written with its fields' names.
    fn is_asked_for(&self, context: &Context<'_>, asked: &str, words: Wording<'_>) -> bool {
        let names = &words.machine.outputs[..words.rule.key.len()];
        let mut rest = Some(asked);
        for (index, (name, part)) in names.iter().zip(key_parts(context.key, names.len())).enumerate() {
            let after_comma = rest.and_then(|rest| if index == 0 { Some(rest) } else { rest.strip_prefix(',') });
            let (part, Some(text)) = (part.identity(), after_comma) else { return false };
            let named = text.split_once('=').filter(|(before, _)| *before == name.to_string());
            rest = named.and_then(|(_, value)| value.strip_prefix(&*part)).or_else(|| text.strip_prefix(&*part));
        }
        rest == Some("")
    }
}

impl Observer for Listener {
    fn note(&self, context: &Context<'_>, note: Note<'_>) {
        let mut records = self.records.borrow_mut();
        let Some(Record { steps, heard }) = &mut records[context.rule as usize] else { return };
        let words = Wording::new(&self.program, context.rule, steps);
        if heard.latest.0 != context.place {
            heard.close_those_over(words);
        }
        heard.latest = (context.place, context.now, context.event.map(|event| event.header));
        let asked = self.focus.key.as_deref().filter(|_| !matches!(note, Note::Keyless));
        if asked.is_some_and(|asked| !self.is_asked_for(context, asked, words)) {
            if matches!(note, Note::Seen)
                && heard.other_keys.len() < SAMPLED_KEYS
                && !heard.other_keys.contains_key(context.key)
            {
                heard.other_keys.insert(context.key.into(), typed_key(context, words.rule.key.len()));
            }
            return;
        }
        let most_stories = if asked.is_some() { 1 } else { self.focus.sample_keys };
        if matches!(note, Note::Seen) && heard.stories.len() < most_stories && heard.entry(context.key).is_none() {
            heard.stories.push(Story::new(context.key, self.focus.story_length));
        }
        heard.hear(context, note, words);
    }
}

impl Heard {
    /// The latest place's entry in the key's story, if that is being told.
    fn entry(&mut self, key: &str) -> Option<&mut Entry> {
        let (place, time, event) = self.latest;
        Some(self.stories.iter_mut().find(|story| story.key == key)?.entry(place, time, event))
    }

    fn remark(&mut self, key: &str, attempt: Attempt, deed: Deed) {
        let number = self.open.get(&attempt.place).map_or(0, |course| course.number);
        self.entry(key).into_iter().for_each(|entry| entry.remark(deed.clone(), number));
    }

    /// Counts an obstacle, and tells it in the key's story.
    fn stall(&mut self, context: &Context<'_>, obstacle: Obstacle, tell: impl Fn() -> String) {
        if let Some(entry) = self.entry(context.key).filter(|entry| entry.has_room()) {
            entry.remark(Deed::Stalled(tell()), 0);
        }
        let origin = context.event.map(|event| event.header.origin).unwrap_or_default();
        self.funnel.meet(obstacle, context.place, (context.now, origin), tell);
    }

    fn hear(&mut self, context: &Context<'_>, note: Note<'_>, words: Wording<'_>) {
        let (key, rule) = (context.key, words.rule);
        match note {
            Note::Seen => {
                self.entry(key);
                context.event.into_iter().for_each(|event| self.funnel.see(&event.header, key, words));
            }
            Note::Keyless => self.hear_keyless(context, words),
            Note::Unfit { atom, scope } => {
                let Some(condition) = &rule.atoms[atom as usize].condition else { return };
                self.stall(context, Obstacle::Unfit(atom), || why_false(condition, scope, words.sources));
            }
            Note::Overlaps { atom, floor } => {
                let early = format_span(context.event.map_or(0, |event| floor.saturating_sub(event.header.began)));
                let tell =
                    || format!("{} follows a `;`, and began {early} before the step before it ended", words.atom(atom));
                self.stall(context, Obstacle::Overlaps(atom), tell);
            }
            Note::Blocked { look_behind, seen } => {
                let (atom, ago) = (rule.look_behinds[look_behind].atom, format_span(context.now.saturating_sub(seen)));
                let tell = || format!("no attempt began, as the look-behind saw {} {ago} before", words.atom(atom));
                self.stall(context, Obstacle::Blocked(look_behind), tell);
            }
            Note::Took { attempt, atoms } => self.hear_took(context, attempt, atoms),
            Note::Carried => {
                let remarks = self.entry(key).into_iter().flat_map(|entry| entry.remarks.iter_mut().rev());
                remarks
                    .filter(|remark| matches!(remark.deed, Deed::Took(_)))
                    .take(1)
                    .for_each(|remark| remark.and_younger = true);
            }
            Note::Rang { attempt, duration } => self.remark(key, attempt, Deed::Rang(duration)),
            Note::Unmet { attempt, condition: id, events, scope } => {
                let condition = &rule.conditions[id as usize];
                let failures = self.funnel.obstacles.get(&Obstacle::Unmet(id)).map_or(0, |met| met.count);
                let described = events <= SHORT_MATCH || failures < DESCRIBED_FAILURES;
                let why = described.then(|| why_false(condition, scope, words.sources));
                let tell = || why.clone().unwrap_or_else(|| was_false(condition, words.sources));
                self.stall(context, Obstacle::Unmet(id), tell);
                self.decide(context, attempt, Outcome::Ended(Cause::ConditionFalse(id)));
                if let Some(course) = self.open.get_mut(&attempt.place) {
                    course.nearness = if described { nearness(condition, scope) } else { course.nearness };
                    course.unmet = why.map(String::into_boxed_str);
                }
            }
            Note::Closed { attempt, cause } => self.decide(context, attempt, Outcome::Ended(cause)),
            Note::Reached { attempt, counts } => {
                let Some(course) = self.open.get_mut(&attempt.place) else { return };
                counts.iter().for_each(|&(atom, count)| course.counts.raise(atom, count));
            }
            Note::Over { attempt } => self.over.push(attempt.place),
            Note::Matched { attempt, suppressed } => {
                let outcome = if suppressed { Outcome::Suppressed } else { Outcome::Detected };
                self.funnel.detections += u64::from(!suppressed);
                self.decide(context, attempt, outcome);
                self.remark(key, attempt, Deed::Ended(outcome, String::new()));
            }
        }
    }

    fn hear_keyless(&mut self, context: &Context<'_>, words: Wording<'_>) {
        let Some(event) = context.event else { return };
        self.funnel.meet(Obstacle::Keyless, context.place, (context.now, event.header.origin), || {
            let mut fields = words.rule.key.iter().zip(&words.machine.outputs);
            let lacked = fields.find(|(field, _)| event.field(**field).is_missing()).map(|(_, path)| path.to_string());
            format!("the event lacked the key field {}", quote(&shortened(&lacked.unwrap_or_default())))
        });
    }

    fn hear_took(&mut self, context: &Context<'_>, attempt: Attempt, atoms: &[u32]) {
        if let Slot::Vacant(slot) = self.open.entry(attempt.place) {
            let story = self.stories.iter_mut().find(|story| story.key == context.key);
            let number = story.map_or(0, |story| {
                story.attempts += 1;
                story.attempts
            });
            let (key, began, counts) = (context.key.into(), attempt.time, Counts::default());
            slot.insert(Course {
                number,
                key,
                began,
                ended: began,
                counts,
                outcome: Outcome::Waiting,
                unmet: None,
                nearness: 0,
                decided_at: 0,
            });
        }
        for &atom in atoms {
            self.open.entry(attempt.place).and_modify(|course| course.counts.raise(atom, 1));
            self.remark(
                context.key,
                attempt,
                if attempt.place == context.place { Deed::Began } else { Deed::Took(atom) },
            );
        }
    }

    /// The latest cause stands, except that a match outranks all, and a false `where` outranks
    /// whatever else happens at the same place.
    fn decide(&mut self, context: &Context<'_>, attempt: Attempt, outcome: Outcome) {
        let Some(course) = self.open.get_mut(&attempt.place) else { return };
        let stands = match course.outcome {
            Outcome::Detected | Outcome::Suppressed => course.outcome <= outcome,
            Outcome::Ended(Cause::ConditionFalse(_)) if course.decided_at == context.place => {
                !matches!(outcome, Outcome::Detected | Outcome::Suppressed | Outcome::Ended(Cause::Detection))
            }
            _ => false,
        };
        if !stands {
            (course.outcome, course.decided_at) = (outcome, context.place);
        }
    }

    fn close_those_over(&mut self, words: Wording<'_>) {
        for place in std::mem::take(&mut self.over) {
            let Some(course) = self.open.remove(&place) else { continue };
            if let (Outcome::Ended(_), Some(entry)) = (course.outcome, self.entry(&course.key)) {
                entry.remark(Deed::Ended(course.outcome, words.progress(&course.counts)), course.number);
            }
            // A rule that defers its search notices the end of a window only at its key's next event.
            let window_end = words.window().map_or(Nanos::MAX, |window| course.began.saturating_add(window));
            self.close(Course { ended: self.latest.1.min(window_end), ..course }, words);
        }
    }

    fn close(&mut self, course: Course, words: Wording<'_>) {
        if let Some(story) = self.stories.iter_mut().find(|story| story.key == course.key) {
            story.add_course(course.clone());
        }
        self.funnel.close(course, words);
    }
}
