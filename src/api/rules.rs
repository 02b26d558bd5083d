//! Compiled rules.

use std::fmt;
use std::sync::Arc;

use super::{Error, ErrorKind, reader};
use crate::codec::{DecodeOptions, DecodePlan, ProblemKind, reads_column};
use crate::compile::{CompileOptions, Program};
use crate::engine::EngineOptions;
use crate::pipeline::InputSummary;
use crate::replay::replay;
use crate::syntax::{self, Sources};

/// A compiled set of rules. It never changes and is cheap to clone, so any number of [`Engine`](super::Engine)s
/// on any threads can share it.
#[derive(Clone)]
pub struct Rules {
    pub(super) plan: Arc<DecodePlan>,
    pub(super) limits: EngineOptions,
    pub(super) drops_waiting: bool,
    /// Where the files of its tables are.
    #[cfg(feature = "cli")]
    pub(super) folder: std::path::PathBuf,
}

/// Settings for [`Rules::compile_with`].
#[derive(Clone, Debug, Default)]
pub struct Options {
    keep_events: bool,
    drops_waiting: bool,
    limits: EngineOptions,
}

impl Options {
    /// Gives each detection the field `events`, a list of the whole events behind it. It is off by default,
    /// since waiting attempts then keep every field of their events.
    #[must_use]
    pub fn keep_events(self, keep_events: bool) -> Options {
        Options { keep_events, ..self }
    }

    /// Makes [`Engine::restore`](super::Engine::restore) end the waiting attempts of edited rules. By default each
    /// finishes under the rule that began it.
    #[must_use]
    pub fn drop_waiting(self, drops_waiting: bool) -> Options {
        Options { drops_waiting, ..self }
    }

    /// The most attempts that one rule keeps waiting: 5,000,000 by default, and at least 1. Past it the oldest
    /// are dropped, and a detection named `sys.Overflow` says so.
    #[must_use]
    pub fn max_attempts(mut self, limit: usize) -> Options {
        self.limits.max_attempts = limit.max(1);
        self
    }

    /// The most rows, and held events, of one table: 10,000,000 by default, and at least 1. Past it the least
    /// recently changed are dropped, and a detection named `sys.Overflow` says so.
    #[must_use]
    pub fn max_rows(mut self, limit: usize) -> Options {
        self.limits.max_rows = limit.clamp(1, i32::MAX as usize);
        self
    }
}

impl Rules {
    /// Compiles the text of a `.cep` file.
    ///
    /// ```
    /// let error = cantab::Rules::compile("rule Slow { match Ask -> not Reply for 5min }").unwrap_err();
    /// assert!(error.to_string().contains("help: write `5m`"));
    /// ```
    pub fn compile(text: &str) -> Result<Rules, Error> {
        Rules::compile_with([("rules", text)], &Options::default())
    }

    /// Compiles several texts as one set. Each comes after the name by which errors refer to it.
    ///
    /// ```
    /// use cantab::{Options, Rules};
    ///
    /// let files = [("limits.cep", "let $hot = 30"), ("rooms.cep", "rule Hot { match Temp(celsius > $hot) }")];
    /// let rules = Rules::compile_with(files, &Options::default().keep_events(true))?;
    /// assert!(rules.names().eq(["Hot"]));
    /// # Ok::<(), cantab::Error>(())
    /// ```
    pub fn compile_with(
        files: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
        options: &Options,
    ) -> Result<Rules, Error> {
        let mut sources = Sources::default();
        for (name, text) in files {
            sources.add(name.as_ref(), text.as_ref());
        }
        Rules::of_sources(sources, options)
    }

    pub(super) fn of_sources(sources: Sources, options: &Options) -> Result<Rules, Error> {
        let program = Program::new(sources, &CompileOptions { keep_events: options.keep_events, ..Default::default() })
            .map_err(|refusal| Error::of_rules(&refusal))?;
        let plan = DecodePlan::new(Arc::new(program), DecodeOptions::default())
            .map_err(|error| Error::new(ErrorKind::InvalidRules, error))?;
        Ok(Rules {
            plan: Arc::new(plan),
            limits: options.limits,
            drops_waiting: options.drops_waiting,
            #[cfg(feature = "cli")]
            folder: Default::default(),
        })
    }

    /// Whether the rules or their `input` block read this column of a [`Frame`](crate::Frame), or this field of an event.
    pub fn reads(&self, column: &str) -> bool {
        reads_column(&self.plan, column)
    }

    /// The fields in which an event's time is looked for.
    pub fn time_fields(&self) -> impl Iterator<Item = String> {
        self.plan.time_slots.iter().map(|slot| self.plan.paths[*slot].to_string())
    }

    /// The names of the fields that detections can have, besides `type`, `began` and `time`: those of each rule's key and
    /// `emit`, in the order of the rules. A name may come more than once.
    pub fn detection_fields(&self) -> impl Iterator<Item = String> {
        let program = &self.plan.program;
        program.current_rules().filter(|rule| !rule.private).flat_map(|rule| {
            let key = rule.key.iter().filter_map(|part| part.path(&program.schema).first_name().map(String::from));
            key.chain(rule.emit.iter().map(|(name, _)| name.clone()))
        })
    }

    /// The names of the rules that are not `private`, in the order in which they run.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.plan.program.current_rules().filter(|rule| !rule.private).map(|rule| rule.name.as_str())
    }

    /// A message, with its line of the rules, for each part that is legal but probably a mistake.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let program = &self.plan.program;
        let render = |warning| syntax::render(std::slice::from_ref(warning), &program.sources, false).trim_end().into();
        program.warnings.iter().map(render)
    }

    /// Runs the rules over a sample and describes what was detected and what is still waiting, exactly as
    /// `cantab test` would in a `.snap` file.
    ///
    /// The sample is JSON Lines, unless the rules' `input` block gives another format. It is put in order as
    /// `cantab run` does a file, so up to 100,000 events may be in any order. A record that is unreadable or late is
    /// an error.
    ///
    /// ```
    /// let rules = cantab::Rules::compile("rule Unpaid by id { match Order -> not Paid for 1h }")?;
    /// let snapshot = rules.snapshot(r#"{"type":"Order","time":"2025-01-06T09:00:00Z","id":7}"#)?;
    /// insta::assert_snapshot!(snapshot, @r"
    /// ## cantab snapshot, format 1
    ///
    /// ### detections
    /// none
    ///
    /// ### still waiting at 2025-01-06T09:00:00Z
    /// Unpaid id=7: 1 attempt since 2025-01-06T09:00:00Z
    /// ");
    /// # Ok::<(), cantab::Error>(())
    /// ```
    pub fn snapshot(&self, sample: &str) -> Result<String, Error> {
        let summary = &mut InputSummary::new(Arc::clone(&self.plan));
        let replay = replay(&self.plan, self.limits, &[], "", sample.as_bytes(), summary).map_err(|unreadable| {
            let place = if unreadable.line > 0 { format!("line {}: ", unreadable.line) } else { String::new() };
            reader::bad_event(&(place + &unreadable.cause), unreadable.help)
        })?;
        match replay.problems.iter().find(|problem| !matches!(problem.kind, ProblemKind::Warning(_))) {
            Some(problem) => Err(reader::bad_event(
                &format!("line {}: {}", problem.origin.line, problem.cause),
                problem.help.clone(),
            )),
            None => Ok(replay.snapshot),
        }
    }
}

impl fmt::Debug for Rules {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Rules").field(&self.names().collect::<Vec<_>>()).finish()
    }
}
