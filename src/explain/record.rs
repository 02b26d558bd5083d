//! Sorts the engine's notes about one rule into its funnel and its stories.

use foldhash::HashMap;

use super::focus::Focus;
use super::format::shortened;
use super::funnel::{AttemptRecord, Funnel, Obstacle};
use super::steps::Outcome;
use super::story::{Action, Entry, Moment, Story};
use super::why_false::{nearness, shown, was_false, why_false};
use super::wording::Wording;
use crate::compile::expr::Scope;
use crate::compile::rule::{AtomId, ConditionId, LimitId};
use crate::engine::{Attempt, Cause, Context, EventNumber, Note, key_parts};
use crate::event::time::format_span;
use crate::event::{Nanos, Value};
use crate::syntax::quote;

/// Working out the values of a `where` takes a pass over the match, so for a match longer than this
/// it is done only at the first `DESCRIBED_FAILURES`.
const SHORT_MATCH: usize = 64;
const DESCRIBED_FAILURES: u64 = 2_000;
/// How many other keys are kept to suggest, in case the one asked for never comes.
const SAMPLED_KEYS: usize = 2_000;

#[derive(Default)]
pub struct RuleRecord {
    pub funnel: Funnel,
    pub stories: Vec<Story>,
    /// Some keys that are not in focus, each as a person would type it.
    pub other_keys: HashMap<Box<str>, String>,
    /// The attempts that have not been counted yet, by the number of their first event.
    open: HashMap<EventNumber, AttemptRecord>,
    /// Those of them that ended at the latest moment, in which a match of theirs may still be reported.
    just_ended: Vec<EventNumber>,
    latest: Moment,
}

impl RuleRecord {
    /// Must be called before each note.
    pub fn move_to(&mut self, context: &Context<'_>, words: Wording<'_>) {
        if self.latest.event_number != context.event_number {
            self.close_just_ended(words);
        }
        self.latest = Moment {
            event_number: context.event_number,
            time: context.now,
            event: context.event.map(|event| event.header),
        };
    }

    pub fn add_other_key(&mut self, key: &str, words: Wording<'_>) {
        if self.other_keys.len() < SAMPLED_KEYS && !self.other_keys.contains_key(key) {
            let parts: Vec<_> = key_parts(key, words.rule.key.len()).map(|part| part.identity().into_owned()).collect();
            self.other_keys.insert(key.into(), parts.join(","));
        }
    }

    /// Does nothing if the key has a story already.
    pub fn begin_story(&mut self, key: &str, focus: &Focus) {
        if self.story(key).is_none() {
            self.stories.push(Story::new(key, focus.story_length, focus.around));
        }
    }

    pub fn add_note(&mut self, context: &Context<'_>, note: Note<'_>, words: Wording<'_>) {
        let key = context.key;
        match note {
            Note::Seen => {
                // The event gets an entry even if nothing more is noted of it.
                self.entry(key);
                if let Some(event) = context.event {
                    self.funnel.add_event(&event.header, key, words);
                }
            }
            Note::Keyless => self.add_keyless(context, words),
            Note::Unfit { atom, scope } => {
                let only_rearms = words.rule.suppress.is_some_and(|it| it.rearm.iter().any(|other| other == atom));
                if let (Some(condition), false) = (&words.rule.atoms[atom].condition, only_rearms) {
                    self.add_obstacle(key, Obstacle::Unfit(atom), || why_false(condition, scope, words.sources));
                }
            }
            Note::Overlaps { atom, floor } => {
                let early = format_span(context.event.map_or(0, |event| floor.saturating_sub(event.header.began)));
                self.add_obstacle(key, Obstacle::Overlaps(atom), || {
                    format!("{} follows a `;`, and began {early} before the step before it ended", words.atom(atom))
                });
            }
            Note::Blocked { look_behind, seen } => {
                let atom = words.rule.look_behinds[look_behind].atom;
                let ago = format_span(context.now.saturating_sub(seen));
                self.add_obstacle(key, Obstacle::Blocked(look_behind), || {
                    format!("no attempt began, as the look-behind saw {} {ago} before", words.atom(atom))
                });
            }
            Note::Took { attempt, atoms } => self.add_take(key, attempt, atoms),
            Note::Carried => {
                if let Some(entry) = self.entry(key) {
                    entry.extend_last_take_to_younger();
                }
            }
            Note::TimerFired { attempt, duration } => self.add_action(key, attempt, Action::TimerFired(duration)),
            Note::Limit { attempt, limit, due } => self.add_limit(key, attempt, limit, due, words),
            Note::Waits { attempt, duration, due } => {
                if let Some(record) = self.open.get_mut(&attempt.event_number) {
                    record.timer = record.timer.into_iter().chain([(due, duration)]).min();
                }
            }
            Note::Rearmed => {
                if let Some(entry) = self.entry(key) {
                    entry.add(Action::Rearmed, 0);
                }
            }
            Note::Unmet { attempt, condition, events, scope } => {
                self.add_false_where(key, attempt, condition, events, scope, words);
            }
            Note::Closed { attempt, cause } => self.set_outcome(attempt, Outcome::Ended(cause)),
            Note::Reached { attempt, counts } => {
                if let Some(record) = self.open.get_mut(&attempt.event_number) {
                    for &(atom, count) in counts {
                        record.counts.raise(atom, count);
                    }
                }
            }
            Note::Over { attempt } => self.just_ended.push(attempt.event_number),
            Note::Matched { attempt, suppressed } => {
                let outcome = if suppressed { Outcome::Suppressed } else { Outcome::Detected };
                self.funnel.detections += u64::from(!suppressed);
                self.set_outcome(attempt, outcome);
                self.add_action(key, attempt, Action::Ended { outcome, progress: String::new() });
            }
        }
    }

    fn story(&mut self, key: &str) -> Option<&mut Story> {
        self.stories.iter_mut().find(|story| story.key == key)
    }

    /// The latest moment's entry in the key's story, if it has one.
    fn entry(&mut self, key: &str) -> Option<&mut Entry> {
        let latest = self.latest;
        Some(self.story(key)?.entry(latest))
    }

    fn add_action(&mut self, key: &str, attempt: Attempt, action: Action) {
        let number = self.open.get(&attempt.event_number).map_or(0, |record| record.number);
        if let Some(entry) = self.entry(key) {
            entry.add(action, number);
        }
    }

    /// Counts an obstacle, and adds it to the key's story. `describe` is called only if its text is needed.
    fn add_obstacle(&mut self, key: &str, obstacle: Obstacle, describe: impl Fn() -> String) {
        if let Some(entry) = self.entry(key)
            && entry.has_room()
        {
            entry.add(Action::Blocked(describe()), 0);
        }
        self.count_obstacle(obstacle, describe);
    }

    fn count_obstacle(&mut self, obstacle: Obstacle, describe: impl FnOnce() -> String) {
        let origin = self.latest.event.map(|header| header.origin).unwrap_or_default();
        self.funnel.add_obstacle(obstacle, self.latest.event_number, self.latest.time, origin, describe);
    }

    fn add_keyless(&mut self, context: &Context<'_>, words: Wording<'_>) {
        let Some(event) = context.event else { return };
        self.count_obstacle(Obstacle::Keyless, || {
            let mut fields = words.rule.key.iter().zip(words.key_names());
            let lacked = fields.find(|(field, _)| field.value(event).is_missing()).map(|(_, path)| path.to_string());
            format!("the event lacked the key field {}", quote(&shortened(&lacked.unwrap_or_default())))
        });
    }

    fn open_if_new(&mut self, key: &str, attempt: Attempt) {
        if !self.open.contains_key(&attempt.event_number) {
            let number = self.story(key).map_or(0, Story::next_attempt_number);
            self.open.insert(attempt.event_number, AttemptRecord::new(number, key, attempt.time));
            self.add_action(key, attempt, Action::Began);
        }
    }

    fn add_limit(
        &mut self,
        key: &str,
        attempt: Attempt,
        limit: LimitId,
        due: Result<Nanos, &Value<'_>>,
        words: Wording<'_>,
    ) {
        // A limit around the first step is worked out before the first event is taken.
        self.open_if_new(key, attempt);
        match due {
            Ok(due) => {
                self.add_action(key, attempt, Action::SetLimit(limit, due));
                self.open.entry(attempt.event_number).and_modify(|record| record.limit = Some((limit, due)));
            }
            Err(value) => self.add_obstacle(key, Obstacle::BadLimit(limit), || {
                format!("the value of {} was {}", words.limit(limit), shown(value))
            }),
        }
    }

    fn add_take(&mut self, key: &str, attempt: Attempt, atoms: &[AtomId]) {
        self.open_if_new(key, attempt);
        for &atom in atoms {
            if let Some(record) = self.open.get_mut(&attempt.event_number) {
                record.counts.raise(atom, 1);
            }
            if attempt.event_number != self.latest.event_number {
                self.add_action(key, attempt, Action::Took(atom));
            }
        }
    }

    fn add_false_where(
        &mut self,
        key: &str,
        attempt: Attempt,
        id: ConditionId,
        events: usize,
        scope: &dyn Scope,
        words: Wording<'_>,
    ) {
        let condition = &words.rule.conditions[id];
        let failures = self.funnel.obstacles.get(&Obstacle::Unmet(id)).map_or(0, |instances| instances.count);
        let is_described = events <= SHORT_MATCH || failures < DESCRIBED_FAILURES;
        let why = if is_described { Some(why_false(condition, scope, words.sources)) } else { None };
        self.add_obstacle(key, Obstacle::Unmet(id), || {
            why.clone().unwrap_or_else(|| was_false(condition, words.sources))
        });
        self.set_outcome(attempt, Outcome::Ended(Cause::ConditionFalse(id)));
        if let Some(record) = self.open.get_mut(&attempt.event_number) {
            if is_described {
                record.nearness = nearness(condition, scope);
            }
            record.unmet = why.map(String::into_boxed_str);
        }
    }

    /// The latest cause counts, except that a match outranks all, and a false `where` outranks
    /// the other causes of the same moment.
    fn set_outcome(&mut self, attempt: Attempt, outcome: Outcome) {
        let Some(record) = self.open.get_mut(&attempt.event_number) else { return };
        let keeps_earlier = match record.outcome {
            Outcome::Detected | Outcome::Suppressed => record.outcome <= outcome,
            Outcome::Ended(Cause::ConditionFalse(_)) if record.decided_at == self.latest.event_number => {
                !matches!(outcome, Outcome::Detected | Outcome::Suppressed | Outcome::Ended(Cause::Detection))
            }
            Outcome::Ended(_) | Outcome::Waiting => false,
        };
        if !keeps_earlier {
            record.outcome = outcome;
            record.decided_at = self.latest.event_number;
        }
    }

    fn close_just_ended(&mut self, words: Wording<'_>) {
        for event_number in std::mem::take(&mut self.just_ended) {
            let Some(mut record) = self.open.remove(&event_number) else { continue };
            if let Some(entry) = self.entry(&record.key)
                && matches!(record.outcome, Outcome::Ended(_))
            {
                let action = Action::Ended { outcome: record.outcome, progress: words.progress(&record.counts) };
                entry.add(action, record.number);
            }
            // A rule that defers its search notices the end of a window only at its key's next event.
            let window_end = words.window().map_or(Nanos::MAX, |window| record.began.saturating_add(window));
            record.ended = self.latest.time.min(window_end);
            self.close(record, words);
        }
    }

    /// Counts the attempts that are left when the input ends.
    pub fn close_all(&mut self, words: Wording<'_>) {
        self.close_just_ended(words);
        let mut waiting: Vec<_> = self.open.drain().collect();
        waiting.sort_unstable_by_key(|&(event_number, _)| event_number);
        for (_, mut record) in waiting {
            if !matches!(record.outcome, Outcome::Detected | Outcome::Suppressed) {
                record.outcome = Outcome::Waiting;
            }
            record.ended = self.latest.time;
            self.close(record, words);
        }
    }

    fn close(&mut self, record: AttemptRecord, words: Wording<'_>) {
        if let Some(story) = self.story(&record.key) {
            story.add_attempt(record.clone());
        }
        self.funnel.add_attempt(record, words);
    }
}
