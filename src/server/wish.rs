//! What a subscriber asks for, and the checking of it against the token and the limits.

use std::sync::Arc;

use serde_json::{Value, json};

use super::config::Config;
use super::error::{Error, Result};
use super::handle::{Handle, off_thread};
use super::permitted_rules::check_pattern;
use crate::broker::{Filter, Globs, NoRoom, Pattern, PatternText, Reservation, Viewer};
use crate::compile::expr::RegexMemory;
use crate::help::format_size;

/// Compiling takes memory before its result can be counted, so only this many go on at once.
pub const COMPILES_AT_ONCE: usize = 2;
/// Shorter conditions are compiled on the spot, unless they can make more than their text shows.
const QUICK_CONDITION: usize = 1024;
const COSTLY_WORDS: [&str; 3] = ["matches", "text", "concat"];

/// What a subscriber asks for, in its own words.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wish {
    pub types: Option<String>,
    pub condition: Option<String>,
    pub pattern: Option<String>,
    pub by: Option<String>,
    pub with_events: bool,
    pub best_effort: bool,
    /// A stream's alone.
    pub only_detections: bool,
}

/// A [`Wish`] that has been checked.
pub struct Wanted {
    pub wish: Wish,
    pub filter: Arc<Filter>,
    pub pattern: Option<Pattern>,
    /// For the filter. A pattern's is its detector's.
    pub memory: Arc<Reservation>,
}

impl Wish {
    /// For a new subscription, which needs room.
    fn compile(self, viewer: &Viewer, config: &Config) -> Result<Wanted> {
        let pool = &config.broker.memory;
        // One subscription's regular expressions may take a quarter of the pool once they are in use.
        let mut regex_memory = RegexMemory { used: 0, limit: pool.limit() / 8 };
        let compiled = self.compile_parts(viewer, config, &mut regex_memory);
        if regex_memory.is_past_limit() {
            let limit = format_size(pool.limit() / 4);
            return Err(Error::too_many(format!(
                "its regular expressions take more than the {limit} that one subscription's may; \
                 use smaller counts in `{{…}}`, or have the operator raise --max-subscription-memory"
            )));
        }
        let (filter, pattern, bytes) = compiled?;
        let memory = pool.try_reserve(bytes).ok_or_else(|| no_room(NoRoom::Memory, config))?;
        Ok(Wanted { wish: self, filter: Arc::new(filter), pattern, memory: Arc::new(memory) })
    }

    /// For a stored subscription, which is kept whether or not there is room.
    pub fn compile_stored(self, viewer: &Viewer, config: &Config) -> Result<Wanted> {
        let (filter, pattern, bytes) = self.compile_parts(viewer, config, &mut RegexMemory::default())?;
        let memory = config.broker.memory.reserve(bytes);
        Ok(Wanted { wish: self, filter: Arc::new(filter), pattern, memory: Arc::new(memory) })
    }

    /// With how many bytes the filter and the texts take.
    fn compile_parts(
        &self,
        viewer: &Viewer,
        config: &Config,
        regex_memory: &mut RegexMemory,
    ) -> Result<(Filter, Option<Pattern>, usize)> {
        let pattern = self.compile_pattern(viewer, config, regex_memory)?;
        let of_pattern = regex_memory.in_use();
        let mut filter = match &pattern {
            Some(pattern) => Filter::of_pattern(Arc::clone(&pattern.key), viewer.clone()),
            None => Filter::of_types(self.checked_types(&viewer.types)?, viewer.clone(), self.only_detections),
        };
        if let Some(condition) = &self.condition {
            filter = filter.with_condition(condition, regex_memory).map_err(Error::invalid)?;
        }
        let texts = [&self.types, &self.condition, &self.pattern, &self.by].into_iter().flatten().map(String::len);
        let bytes = filter.memory() + regex_memory.in_use() - of_pattern + texts.sum::<usize>();
        Ok((filter, pattern, bytes))
    }

    fn compile_pattern(
        &self,
        viewer: &Viewer,
        config: &Config,
        regex_memory: &mut RegexMemory,
    ) -> Result<Option<Pattern>> {
        let Some(pattern) = &self.pattern else {
            if self.by.is_some() || self.with_events {
                return Err(Error::invalid("`by` and `events` need a `match`"));
            }
            return Ok(None);
        };
        if self.types.is_some() {
            return Err(Error::invalid("`type` and `match` do not go together, since a pattern names its own types"));
        }
        let text = PatternText { pattern, by: self.by.as_deref(), with_events: self.with_events };
        let pattern = Pattern::compile(text, config.compile.optimisations, regex_memory).map_err(Error::invalid)?;
        check_pattern(&pattern.program, &viewer.types)?;
        Ok(Some(pattern.seen_by(viewer, config.compile.keep_events)))
    }

    fn checked_types(&self, permitted: &Globs) -> Result<Globs> {
        let wanted = Globs::parse(self.types.as_deref().unwrap_or("*")).map_err(Error::invalid)?;
        if let Some(glob) = wanted.iter().find(|glob| !permitted.may_overlap(glob)) {
            let cause = format!("the token may subscribe to `{}`, and not to `{glob}`", permitted.as_str());
            return Err(Error::forbidden(cause));
        }
        Ok(wanted)
    }

    /// With the names that requests use.
    pub fn to_json(&self) -> Value {
        let qos = if self.best_effort { "best-effort" } else { "reliable" };
        let Wish { types, condition, pattern, by, with_events, .. } = self;
        let events = with_events.then_some(true);
        let mut all =
            json!({"type": types, "where": condition, "match": pattern, "by": by, "events": events, "qos": qos});
        all["detections"] = self.only_detections.then_some(true).into();
        all.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
        all
    }
}

pub fn no_room(limit: NoRoom, config: &Config) -> Error {
    Error::too_many(match limit {
        NoRoom::Patterns => {
            let limit = config.broker.max_patterns;
            format!("the limit of {limit} patterns is reached; the operator can raise --max-patterns")
        }
        NoRoom::Memory => format!(
            "there is no room for this in the {} that subscriptions share; acknowledge what has been pulled, \
             remove a subscription, or have the operator raise --max-subscription-memory",
            format_size(config.broker.memory.limit())
        ),
    })
}

impl Handle {
    pub(super) async fn check(&self, wish: Wish, viewer: &Viewer) -> Result<Wanted> {
        let is_slow =
            |text: &String| text.len() > QUICK_CONDITION || COSTLY_WORDS.iter().any(|word| text.contains(word));
        if wish.pattern.is_none() && !wish.condition.as_ref().is_some_and(is_slow) {
            return wish.compile(viewer, &self.config);
        }
        let room = Arc::clone(&self.compile_room).acquire_owned().await;
        let (handle, viewer) = (self.clone(), viewer.clone());
        off_thread(move || {
            let _room = room;
            wish.compile(&viewer, &handle.config)
        })
        .await?
    }
}
