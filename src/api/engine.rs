//! The library's engine, which is pushed events and gives back detections.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::reader::Reader;
use super::subscribers::{Destination, Subscribers};
use super::{Detection, DetectionStream, Error, ErrorKind, Rules, Subscription, instants, stream};
use crate::codec::{DecodePlan, Field, OneRow};
use crate::engine::{self, Changes, EditError, Snapshot};
use crate::event::Nanos;
use crate::event::time::{format_span, format_time};
use crate::pipeline::{Consumer, MatchStage, Output, deliver_row, is_tick};

/// Runs [`Rules`] over the events that are pushed into it.
///
/// It has no thread and no clock of its own. Its time is that of the latest event, or of the latest
/// [`Engine::advance_to`], so the same calls always give the same detections. Each call that moves time returns
/// what was detected, in order, and also gives that to the subscribers.
pub struct Engine {
    pub(super) rules: Rules,
    pub(super) stage: MatchStage<Found>,
    reader: Reader,
    subscribers: Subscribers,
    clock: Option<Nanos>,
}

/// The detections of the current call.
#[derive(Default)]
pub(super) struct Found(Vec<Detection>);

impl Output for Found {
    fn detection(&mut self, detection: &engine::Detection<'_>) {
        self.0.push(Detection::new(detection));
    }
}

/// What [`Engine::restore`] made of each rule's saved state, by the rules' names.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RuleChanges {
    /// They mean what they did, and their attempts go on.
    pub kept: Vec<String>,
    /// They mean something else now, which applies to the attempts that begin from here on.
    pub changed: Vec<String>,
    /// They had no saved state.
    pub added: Vec<String>,
    /// They are gone, and their state with them.
    pub removed: Vec<String>,
    /// For each earlier version that has attempts still waiting: its rule, how many they are, and the time by which the
    /// last has ended, if the rule limits that.
    pub finishing: Vec<(String, u64, Option<SystemTime>)>,
    /// How many waiting attempts of each rule were ended: since it or a rule that it reads is gone, or by
    /// [`Options::drop_waiting`](super::Options::drop_waiting).
    pub ended: Vec<(String, u64)>,
}

impl Engine {
    /// An engine that has seen nothing.
    pub fn new(rules: &Rules) -> Engine {
        Engine::with_core(engine::Engine::new(Arc::clone(&rules.plan.program), rules.limits), rules, None)
    }

    fn with_core(core: engine::Engine, rules: &Rules, clock: Option<Nanos>) -> Engine {
        Engine {
            rules: rules.clone(),
            stage: MatchStage::new(core, Found::default()),
            reader: Reader::new(&rules.plan),
            subscribers: Subscribers::default(),
            clock,
        }
    }

    /// Applies one event: any value that serialises as an object with a `type` and a `time`, or with the fields that
    /// the rules' `input` block names instead. `#[serde(tag = "type")]` gives a struct or an enum its type.
    ///
    /// A time may be a [`SystemTime`], text such as RFC 3339, or a number of seconds, milliseconds, microseconds or
    /// nanoseconds since 1970. Events must come in order of time: one from before [`Engine::now`] is
    /// [`ErrorKind::Late`]. Timers that are due before the event ring first.
    ///
    /// ```
    /// use cantab::{Engine, ErrorKind, Rules};
    /// use serde_json::json;
    ///
    /// let mut engine = Engine::new(&Rules::compile("rule Twice { match Knock{2} within 5s }")?);
    /// assert!(engine.push(&json!({"type": "Knock", "time": 100}))?.is_empty());
    /// assert_eq!(engine.push(&json!({"type": "Knock", "time": 103}))?[0].rule(), "Twice");
    /// assert_eq!(engine.push(&json!({"type": "Knock", "time": 99})).unwrap_err().kind(), ErrorKind::Late);
    /// # Ok::<(), cantab::Error>(())
    /// ```
    pub fn push(&mut self, event: &(impl Serialize + ?Sized)) -> Result<Vec<Detection>, Error> {
        self.check_room()?;
        self.reader.read_value(event, None)?;
        self.apply()
    }

    /// As [`Engine::push`], but an event with no time of its own happens at `time`, or at [`Engine::now`] if that is
    /// later. So `SystemTime::now()` is safe to pass, even though it can step back.
    pub fn push_at(&mut self, event: &(impl Serialize + ?Sized), time: SystemTime) -> Result<Vec<Detection>, Error> {
        self.check_room()?;
        self.reader.read_value(event, Some(instants::to_nanos(time)?).max(self.clock))?;
        self.apply()
    }

    /// As [`Engine::push`], for an event that is given as its fields. Unlike text, a [`Field::Time`] is still a time when a
    /// rule emits it.
    ///
    /// ```
    /// use cantab::Field;
    ///
    /// let mut engine = cantab::Engine::new(&cantab::Rules::compile("rule Due { match Order emit due }")?);
    /// let fields = [("type", Field::Text("Order".into())), ("time", Field::Time(0)), ("due", Field::Time(9))];
    /// assert!(engine.push_fields(fields)?[0].time_fields().eq(["due"]));
    /// # Ok::<(), cantab::Error>(())
    /// ```
    pub fn push_fields<'f>(
        &mut self,
        fields: impl IntoIterator<Item = (impl Into<String>, Field<'f>)>,
    ) -> Result<Vec<Detection>, Error> {
        self.check_room()?;
        let (names, values) = fields.into_iter().map(|(name, value)| (name.into(), value)).unzip();
        self.reader.read_row(&OneRow { names, values })?;
        self.apply()
    }

    /// As [`Engine::push`], for one or more whole records as a file would hold them: JSON Lines, or the format that
    /// the rules' `input` block gives. If any is unreadable or late, none is applied.
    ///
    /// ```
    /// let rules = cantab::Rules::compile(r"
    ///     input { format: syslog, year: 2025 }
    ///     event Oom where message matches 'Killed process \d+ \((?<victim>.+)\)'
    ///     rule OutOfMemory by host { match Oom emit victim }")?;
    /// let found = cantab::Engine::new(&rules).push_text("Mar  3 04:10:00 db1 kernel: Killed process 812 (java)")?;
    /// assert!(found[0].json().ends_with(r#""host":"db1","victim":"java"}"#));
    /// # Ok::<(), cantab::Error>(())
    /// ```
    pub fn push_text(&mut self, records: &str) -> Result<Vec<Detection>, Error> {
        self.check_room()?;
        self.reader.read_text(records)?;
        self.apply()
    }

    /// Moves the clock on, and rings every timer that is due at or before `time`. This is how an absence is detected
    /// when no further event comes. The clock never goes back: an earlier time does nothing.
    pub fn advance_to(&mut self, time: SystemTime) -> Result<Vec<Detection>, Error> {
        self.advance(instants::to_nanos(time)?)
    }

    /// As [`Engine::advance_to`], counted from [`Engine::now`]. Before there is a time, it does nothing.
    ///
    /// ```
    /// # use std::time::Duration;
    /// let rules = cantab::Rules::compile("rule Unpaid by id { match Order -> not Paid for 1h }")?;
    /// let mut engine = cantab::Engine::new(&rules);
    /// engine.push(&serde_json::json!({"type": "Order", "time": "2025-01-06T09:00:00Z", "id": 7}))?;
    /// assert_eq!(engine.advance_by(Duration::from_secs(3599))?.len(), 0);
    /// assert_eq!(engine.advance_by(Duration::from_secs(1))?.len(), 1);
    /// # Ok::<(), cantab::Error>(())
    /// ```
    pub fn advance_by(&mut self, span: Duration) -> Result<Vec<Detection>, Error> {
        self.clock.map_or(Ok(Vec::new()), |now| self.advance(instants::later_by(now, span)?))
    }

    /// The clock, once an event or [`Engine::advance_to`] has set it.
    pub fn now(&self) -> Option<SystemTime> {
        self.clock.map(instants::from_nanos)
    }

    /// No timer is due before this, so a live program can sleep until then, or until its next event. Advancing to it
    /// may turn out to detect nothing.
    pub fn next_deadline(&self) -> Option<SystemTime> {
        self.stage.engine.next_deadline().map(instants::from_nanos)
    }

    /// What has kept a rule from using an event, for the first time since the last call: a key that is missing, or a limit
    /// that cannot be worked out. Each text has the cause and the remedy.
    ///
    /// ```
    /// let rules = cantab::Rules::compile("rule Late { match o: Order -> not Shipped until (o.due) }")?;
    /// let mut engine = cantab::Engine::new(&rules);
    /// engine.push(&serde_json::json!({"type": "Order", "time": 0, "due": "soon"}))?;
    /// assert!(engine.take_warnings()[0].contains("`soon` is not an instant"));
    /// # Ok::<(), cantab::Error>(())
    /// ```
    pub fn take_warnings(&mut self) -> Vec<String> {
        self.stage.warnings().take().into_iter().map(|warning| format!("{}; {}", warning.cause, warning.help)).collect()
    }

    /// Calls `callback` with each detection of the rules whose names fit `rules`, in which `*` stands for any
    /// characters and `?` for one. It runs inside the call that made the detection. A table's exact name gives its
    /// changes.
    ///
    /// ```
    /// # let mut engine = cantab::Engine::new(&cantab::Rules::compile("rule DiskFull { match Disk(used > 0.9) }")?);
    /// let (sender, receiver) = std::sync::mpsc::channel();
    /// engine.subscribe("Disk*", move |detection| sender.send(detection.rule().to_owned()).unwrap())?;
    /// engine.push(&serde_json::json!({"type": "Disk", "time": 0, "used": 0.97}))?;
    /// assert_eq!(receiver.recv().unwrap(), "DiskFull");
    /// # Ok::<(), cantab::Error>(())
    /// ```
    pub fn subscribe(
        &mut self,
        rules: &str,
        callback: impl FnMut(&Detection) + Send + 'static,
    ) -> Result<Subscription, Error> {
        self.add_subscriber(rules, Destination::Callback(Box::new(callback)))
    }

    fn add_subscriber(&mut self, rules: &str, destination: Destination) -> Result<Subscription, Error> {
        if let Some(table) = self.stage.engine.tables().named(rules) {
            self.stage.engine.watch(table.rule, true);
        }
        self.subscribers.add(&self.rules, rules, destination)
    }

    /// Drops a callback. It does nothing if that is already gone.
    pub fn unsubscribe(&mut self, subscription: Subscription) {
        self.subscribers.remove(subscription);
    }

    /// As [`Engine::subscribe`], for an async reader.
    ///
    /// No detection is ever dropped. While the stream holds `capacity` (at least 1) or more, every push and advance is
    /// refused with [`ErrorKind::Full`], and [`Engine::ready`] waits for the reader to catch up. So it never holds
    /// more than its capacity and the detections of one call.
    pub fn stream(&mut self, rules: &str, capacity: usize) -> Result<DetectionStream, Error> {
        let (sender, stream) = stream::channel(capacity);
        self.add_subscriber(rules, Destination::Stream(sender))?;
        Ok(stream)
    }

    /// Waits until every stream has room, after which the next push or advance cannot be [`ErrorKind::Full`].
    pub async fn ready(&mut self) {
        self.subscribers.wait_for_room().await;
    }

    /// The clock and all that the rules are waiting for, in a versioned form that later releases can restore.
    /// It holds the text of the rules, and fields of the events that are waiting. Subscriptions are not saved.
    pub fn save(&self) -> Vec<u8> {
        self.stage.engine.save().to_bytes()
    }

    /// An engine that carries on from [`Engine::save`]. The rules may have been edited since. An attempt then finishes
    /// under the rule that began it. A rule can have 8 such earlier versions, and one more is [`ErrorKind::BadState`].
    ///
    /// ```
    /// # use cantab::{Engine, Rules};
    /// # use serde_json::json;
    /// let rules = Rules::compile("rule Pair { match A -> B }")?;
    /// let mut engine = Engine::new(&rules);
    /// engine.push(&json!({"type": "A", "time": 1}))?;
    ///
    /// let (mut engine, changes) = Engine::restore(&rules, &engine.save())?;
    /// assert_eq!(changes.kept, ["Pair"]);
    /// assert_eq!(engine.push(&json!({"type": "B", "time": 2}))?.len(), 1);
    /// # Ok::<(), cantab::Error>(())
    /// ```
    pub fn restore(rules: &Rules, saved: &[u8]) -> Result<(Engine, RuleChanges), Error> {
        let bad_state = |error| Error::new(ErrorKind::BadState, error);
        let snapshot = Snapshot::from_bytes(saved).map_err(bad_state)?;
        let rules = if rules.drops_waiting { rules.clone() } else { with_versions_for(&snapshot, rules)? };
        let restored = engine::Engine::restore(Arc::clone(&rules.plan.program), rules.limits, &snapshot);
        let (core, Changes { kept, changed, added, removed, finishing, ended }) = restored.map_err(bad_state)?;
        let finishing =
            finishing.into_iter().map(|it| (it.rule, it.attempts, it.until.map(instants::from_nanos))).collect();
        let changes = RuleChanges { kept, changed, added, removed, finishing, ended };
        Ok((Engine::with_core(core, &rules, snapshot.clock()), changes))
    }

    fn check_room(&mut self) -> Result<(), Error> {
        if !self.subscribers.have_room() {
            return Err(Error::new(ErrorKind::Full, "a stream of detections is full; await `Engine::ready` first"));
        }
        Ok(())
    }

    /// Applies what the reader has just read, unless any of it is late.
    fn apply(&mut self) -> Result<Vec<Detection>, Error> {
        let batch = self.reader.batch();
        let mut clock = self.clock;
        for row in batch.rows.iter().filter(|row| row.copies > 0) {
            if let Some(clock) = clock
                && row.time < clock
                && !is_tick(row)
            {
                return Err(late(row.time, clock));
            }
            clock = clock.max(Some(row.time));
        }
        self.clock = clock;
        for index in 0..batch.len() {
            deliver_row(batch, index, self.rules.plan.field_count(), &mut self.stage);
        }
        Ok(self.announce())
    }

    fn advance(&mut self, time: Nanos) -> Result<Vec<Detection>, Error> {
        self.check_room()?;
        self.clock = self.clock.max(Some(time));
        self.stage.advance(time);
        Ok(self.announce())
    }

    /// Callbacks run only once matching is done, so one that panics cannot leave it half-way through an event.
    fn announce(&mut self) -> Vec<Detection> {
        let Found(mut found) = std::mem::take(&mut self.stage.output);
        found.retain(|detection| {
            let is_change = self.stage.engine.tables().named(detection.rule()).is_some();
            self.subscribers.tell(detection, is_change);
            !is_change
        });
        found
    }
}

fn with_versions_for(snapshot: &Snapshot, rules: &Rules) -> Result<Rules, Error> {
    let program = snapshot.program_for(&rules.plan.program).map_err(|error| match error {
        EditError::Snapshot(error) => Error::new(ErrorKind::BadState, error),
        _ => Error::new(ErrorKind::BadState, format!("{error}; end those attempts with `Options::drop_waiting`")),
    })?;
    let Some(program) = program else { return Ok(rules.clone()) };
    let plan = DecodePlan::new(Arc::new(program), rules.plan.options.clone());
    Ok(Rules { plan: Arc::new(plan.map_err(|error| Error::new(ErrorKind::InvalidRules, error))?), ..rules.clone() })
}

fn late(time: Nanos, clock: Nanos) -> Error {
    let behind = format_span(clock.saturating_sub(time));
    let time = format_time(time);
    Error::new(
        ErrorKind::Late,
        format!("the event at {time} is {behind} behind the clock; push events in order of time"),
    )
}

impl fmt::Debug for Engine {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let now = self.clock.map(format_time);
        out.debug_struct("Engine").field("rules", &self.rules).field("now", &now).finish_non_exhaustive()
    }
}
