//! Which of the log's events a subscription wants.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::broker::access::globs::Globs;
use crate::broker::access::viewer::Viewer;
use crate::broker::log::segment::{Class, Kind};
use crate::broker::tables::mirror::Mirror;
use crate::compile::check::check_filter;
use crate::compile::expr::{Expr, RegexMemory};
use crate::compile::index::Routes;
use crate::compile::table::OtherTables;
use crate::event::{FieldId, Path, Schema, Value};
use crate::syntax::{Sources, render};

const MAX_CONDITION: usize = 1 << 20;
const MAX_FIELDS: usize = 64;

/// The part of a filter that looks only at an event's kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Selector {
    pub selection: Selection,
    pub viewer: Viewer,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Selection {
    Types {
        globs: Globs,
        classes: Classes,
    },
    /// The detections of the subscribers' pattern with this key.
    Pattern(Arc<str>),
}

/// Which of the events that fit the globs are wanted, by where they came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Classes {
    #[default]
    All,
    /// Those of linked brokers too.
    Detections,
    OwnDetections,
    /// Its own detections and reports, and any other event whose type is named with no wildcard.
    DetectionsAndNamed,
}

impl Classes {
    pub fn are_only_detections(self) -> bool {
        matches!(self, Classes::Detections | Classes::OwnDetections)
    }
}

impl Selector {
    pub fn admits(&self, kind: &Kind) -> bool {
        let Kind { name, class, .. } = kind;
        match (&self.selection, class) {
            (Selection::Pattern(key), Class::Match(own)) => key == own,
            (Selection::Pattern(_), _) | (_, Class::Match(_)) => false,
            (Selection::Types { globs, classes }, _) => {
                let is_named = || globs.iter().any(|glob| glob == name);
                let fits = match (classes, class) {
                    (_, Class::Derived) => globs.select(name),
                    (Classes::Detections, _) => kind.is_detection() && globs.select(name),
                    (Classes::OwnDetections, _) => false,
                    (_, Class::Change) | (Classes::DetectionsAndNamed, Class::Input) => is_named(),
                    _ => globs.select(name),
                };
                fits && self.viewer.types.permit(name)
            }
        }
    }
}

#[derive(Debug)]
pub struct Filter {
    pub(in crate::broker) selector: Selector,
    pub(in crate::broker) condition: Option<Expr>,
    /// What the condition's field ids stand for.
    pub(in crate::broker) paths: Vec<Path>,
    /// Those of the tables that the condition looks up, by name.
    pub mirrors: Vec<(String, Arc<Mirror>)>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConditionError {
    #[error("the condition is longer than the limit of 1 MiB")]
    TooLong,
    /// The compiler's diagnostics, rendered.
    #[error("{0}")]
    Invalid(String),
    #[error("the condition reads more than the limit of {MAX_FIELDS} fields")]
    TooManyFields,
}

impl Filter {
    pub fn of_types(globs: Globs, viewer: Viewer, classes: Classes) -> Filter {
        let selector = Selector { selection: Selection::Types { globs, classes }, viewer };
        Filter { selector, condition: None, paths: Vec::new(), mirrors: Vec::new() }
    }

    pub fn of_pattern(key: Arc<str>, viewer: Viewer) -> Filter {
        let selector = Selector { selection: Selection::Pattern(key), viewer };
        Filter { selector, condition: None, paths: Vec::new(), mirrors: Vec::new() }
    }

    pub fn with_condition(
        self,
        text: &str,
        tables: &OtherTables,
        regex_memory: &mut RegexMemory,
    ) -> Result<Filter, ConditionError> {
        if text.len() > MAX_CONDITION {
            return Err(ConditionError::TooLong);
        }
        let sources = Sources::one("where", text);
        let mut schema = Schema::default();
        let condition = check_filter(&sources, &mut schema, tables, regex_memory).map_err(|diagnostics| {
            ConditionError::Invalid(render(&diagnostics, &sources, false).trim_end().to_owned())
        })?;
        if schema.paths().len() > MAX_FIELDS {
            return Err(ConditionError::TooManyFields);
        }
        Ok(Filter { condition: Some(condition), paths: schema.paths().to_vec(), ..self })
    }

    /// The names of the tables that its condition looks up.
    pub fn tables_looked_up(&self) -> BTreeSet<String> {
        self.condition.iter().flat_map(Expr::lookups).map(|(table, _)| table.name.clone()).collect()
    }

    /// The types that it names with no wildcard.
    pub fn named_types(&self) -> impl Iterator<Item = &str> {
        let globs = match &self.selector.selection {
            Selection::Types { globs, classes } if !classes.are_only_detections() => Some(globs.iter()),
            _ => None,
        };
        globs.into_iter().flatten().filter(|glob| !glob.contains(['*', '?']))
    }

    /// The fields that its condition reads.
    pub fn paths(&self) -> &[Path] {
        &self.paths
    }

    /// An event that fits has all the values of one of these lists. `None` if its condition does not say so.
    pub fn equalities(&self) -> Option<Vec<Vec<(Path, Value<'static>)>>> {
        let routes = Routes::of(self.condition.as_ref()?, None);
        let with_path = |(field, value): (FieldId, _)| (self.paths[field.index()].clone(), value);
        let lists = routes.equalities().into_iter().map(|list| list.into_iter().map(with_path).collect());
        routes.require_equality().then(|| lists.collect())
    }

    /// Whether it is plain that no event fits which lacks these fields.
    pub fn fails_without(&self, missing: &[&Path]) -> bool {
        let is_missing = |field: FieldId| missing.contains(&&self.paths[field.index()]);
        self.condition.as_ref().is_some_and(|condition| condition.fails_without(&is_missing))
    }

    /// Whether it wants such events, if they satisfy its condition.
    pub fn admits(&self, kind: &Kind) -> bool {
        self.selector.admits(kind)
    }

    /// Whether it wants linked brokers' detections, and none of their other events.
    pub fn takes_only_detections(&self) -> bool {
        matches!(self.selector.selection, Selection::Types { classes: Classes::Detections, .. })
    }

    pub fn viewer(&self) -> &Viewer {
        &self.selector.viewer
    }

    /// About how many bytes it takes, in the dispatcher's indexes too, but for compiled regular expressions.
    pub fn memory(&self) -> usize {
        let of_types = match &self.selector.selection {
            Selection::Types { globs, .. } => Routes::of_wildcards(FieldId(0), globs.iter()).memory(),
            Selection::Pattern(_) => 0,
        };
        let of_condition = self.condition.as_ref().map_or(0, |it| it.memory() + Routes::of(it, None).memory());
        let of_paths: usize = self.paths.iter().map(|path| 200 * path.0.len()).sum();
        of_types + of_condition + of_paths
    }
}
