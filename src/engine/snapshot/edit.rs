//! Compares the rules of a snapshot with those of a program, and works out which earlier versions have to go on.

use foldhash::{HashMap, HashSet};
use jiff::tz::TimeZone;

use super::format::{SavedRule, SavedSources, Snapshot, SnapshotError};
use crate::compile::check::check;
use crate::compile::rule::{Rule, RuleSet};
use crate::compile::settings::parse_time_zone;
use crate::compile::{EarlierRules, Edition, Program, RuleId, fingerprint};
use crate::event::Schema;
use crate::syntax::Sources;

/// How many earlier versions one rule may have, and how many earlier texts all of them.
const MAX_VERSIONS: usize = 8;
const MAX_TEXTS: usize = 64;

/// Why rules cannot take over a snapshot's attempts.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EditError {
    #[error(transparent)]
    Snapshot(#[from] SnapshotError),
    #[error("`{0}` already has the limit of {MAX_VERSIONS} earlier versions whose attempts are waiting")]
    TooManyVersions(String),
    #[error("attempts are already waiting under the limit of {MAX_TEXTS} earlier texts of the rules")]
    TooManyTexts,
    #[error("the rules are past the size limit, together with the earlier versions whose attempts are waiting")]
    TooLarge,
}

pub(super) struct Edit<'a> {
    program: &'a Program,
    snapshot: &'a Snapshot,
    /// The snapshot's current rules, and their places by name. `None` if the text is the same.
    old: Option<(RuleSet, HashMap<String, usize>)>,
    /// The types that a rule or a declaration made, and that nothing makes now.
    gone: HashSet<String>,
    versions: HashMap<(&'a str, Option<Edition>), RuleId>,
    /// The program's earlier editions that have the text which the snapshot has under that number.
    same_editions: HashSet<Edition>,
}

impl<'a> Edit<'a> {
    pub fn new(program: &'a Program, snapshot: &'a Snapshot) -> Result<Edit<'a>, SnapshotError> {
        let mut old = None;
        let mut gone = HashSet::default();
        let zone = snapshot.zone(snapshot.earlier.len());
        let own_zone = program.input.timezone.clone().unwrap_or(TimeZone::UTC);
        if !has_text(&program.sources, &snapshot.sources) || zone.as_ref().is_some_and(|zone| *zone != own_zone) {
            let (set, _) = check(&to_sources(&snapshot.sources), &program.overrides.in_zone(zone));
            let set = set.ok_or(SnapshotError::Damaged("its rules do not compile"))?;
            gone.extend(set.defined_names().map(String::from));
            let rules = program.rules.iter().map(|rule| &rule.name);
            for name in rules.chain(program.declarations.iter().map(|declaration| &declaration.name)) {
                gone.remove(name);
            }
            let places = set.rules.iter().map(|rule| rule.name.clone()).zip(0..).collect();
            old = Some((set, places));
        }
        let is_same = |earlier: &&EarlierRules| {
            snapshot.texts().any(|(edition, text)| edition == earlier.edition && has_text(&earlier.sources, text))
        };
        Ok(Edit {
            program,
            snapshot,
            old,
            gone,
            versions: program.rules.iter().map(|rule| (&*rule.name, rule.edition)).zip(RuleId::all()).collect(),
            same_editions: program.earlier.iter().filter(is_same).map(|earlier| earlier.edition).collect(),
        })
    }

    pub fn current(&self, name: &str) -> Option<RuleId> {
        self.versions.get(&(name, None)).copied()
    }

    /// The rule of this name as the snapshot's current text has it.
    pub fn old_rule(&self, name: &str) -> Option<(&Rule, &Schema)> {
        match &self.old {
            Some((set, places)) => Some((&set.rules[*places.get(name)?], &set.schema)),
            None => Some((&self.program.rules[self.current(name)?], &self.program.schema)),
        }
    }

    pub fn is_unchanged(&self, name: &str) -> bool {
        let (Some((old, schema)), Some(current)) = (self.old_rule(name), self.current(name)) else { return false };
        self.old.is_none()
            || fingerprint(old, schema) == fingerprint(&self.program.rules[current], &self.program.schema)
    }

    /// The version under which the saved rule's attempts go on, if they do.
    pub fn successor(&self, saved: &SavedRule) -> Option<RuleId> {
        if saved.edition.is_none() && self.is_unchanged(&saved.name) {
            let current = self.current(&saved.name)?;
            let mut types = self.program.rules[current].types_read(&self.program.schema);
            return (!types.any(|name| self.gone.contains(name))).then_some(current);
        }
        let edition = saved.edition.unwrap_or(self.snapshot.edition());
        self.versions.get(&(&*saved.name, Some(edition))).copied().filter(|_| self.same_editions.contains(&edition))
    }
}

impl Snapshot {
    /// `program`, which has no earlier versions, with those that the waiting attempts need. `None` if they need none.
    pub fn program_for(&self, program: &Program) -> Result<Option<Program>, EditError> {
        let earlier = self.versions_where(program, |saved| !saved.attempts.is_empty())?;
        if earlier.is_empty() {
            return Ok(None);
        }
        program.with_earlier(&earlier).map(Some).map_err(|_| EditError::TooLarge)
    }

    /// The versions that attempts which are elsewhere need. `may_wait` is given a rule's name and, if it is earlier, its edition.
    #[cfg(feature = "nats")]
    pub fn versions_if(
        &self,
        program: &Program,
        may_wait: impl Fn(&str, Option<Edition>) -> bool,
    ) -> Result<Vec<EarlierRules>, EditError> {
        self.versions_where(program, |saved| may_wait(&saved.name, saved.edition))
    }

    fn versions_where(
        &self,
        program: &Program,
        may_wait: impl Fn(&SavedRule) -> bool,
    ) -> Result<Vec<EarlierRules>, EditError> {
        if !self.rules.iter().any(&may_wait) {
            return Ok(Vec::new());
        }
        let edit = Edit::new(program, self)?;
        let mut names: HashMap<Edition, Vec<String>> = HashMap::default();
        let mut counts: HashMap<&str, usize> = HashMap::default();
        for saved in self.rules.iter().filter(|saved| may_wait(saved) && edit.current(&saved.name).is_some()) {
            if saved.edition.is_none() && edit.is_unchanged(&saved.name) {
                continue;
            }
            let count = counts.entry(&saved.name).or_default();
            *count += 1;
            if *count > MAX_VERSIONS {
                return Err(EditError::TooManyVersions(saved.name.clone()));
            }
            names.entry(saved.edition.unwrap_or(self.edition())).or_default().push(saved.name.clone());
        }
        if names.len() > MAX_TEXTS {
            return Err(EditError::TooManyTexts);
        }
        let needed = |(index, (edition, text))| {
            let names = names.remove(&edition)?;
            Some(EarlierRules { edition, names, sources: to_sources(text), zone: self.zone(index) })
        };
        Ok(self.texts().enumerate().filter_map(needed).collect())
    }

    /// That of one of [`Snapshot::texts`], if it was stored.
    fn zone(&self, index: usize) -> Option<TimeZone> {
        parse_time_zone(self.zones.get(index)?.as_ref()?).ok()
    }

    /// That of its current text.
    fn edition(&self) -> Edition {
        self.earlier.last().map_or(0, |(edition, _)| edition.saturating_add(1))
    }

    /// The oldest first.
    fn texts(&self) -> impl Iterator<Item = (Edition, &SavedSources)> {
        self.earlier.iter().map(|(edition, text)| (*edition, text)).chain([(self.edition(), &self.sources)])
    }
}

fn has_text(sources: &Sources, saved: &SavedSources) -> bool {
    sources.files().map(|(_, text)| text).eq(saved.iter().map(|(_, text)| text))
}

fn to_sources(saved: &SavedSources) -> Sources {
    let mut sources = Sources::default();
    for (name, text) in saved {
        sources.add(name, text);
    }
    sources
}
