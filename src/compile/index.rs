//! Finds the conditions that an event may satisfy without testing them all.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use smallvec::SmallVec;

use super::expr::{Attribute, Expr, ExprKind, Subject};
use super::plan::conjuncts;
use super::rule::LabelId;
use crate::event::{Comparison, Event, FieldId};

/// Items, each filed under one test for equality with a constant that its condition requires.
#[derive(Debug)]
pub struct PredicateIndex<T> {
    unindexed: Vec<T>,
    fields: Vec<FieldId>,
    by_value: HashMap<(FieldId, u64), SmallVec<[T; 2]>>,
    seed: RandomState,
}

impl<T> Default for PredicateIndex<T> {
    fn default() -> Self {
        PredicateIndex { unindexed: vec![], fields: vec![], by_value: HashMap::default(), seed: RandomState::default() }
    }
}

impl<T: Copy + PartialEq> PredicateIndex<T> {
    /// `own` is the label, if any, by which the condition may name the event under test.
    pub fn insert(&mut self, condition: Option<&Expr>, own: Option<LabelId>, item: T) {
        let tests = condition.map(conjuncts).unwrap_or_default().into_iter().filter_map(|part| self.test(part, own));
        let rarest = tests.min_by_key(|test| self.by_value.get(test).map_or(0, SmallVec::len));
        let Some(test) = rarest else {
            return self.unindexed.extend(Some(item).filter(|item| self.unindexed.last() != Some(item)));
        };
        if let Err(position) = self.fields.binary_search(&test.0) {
            self.fields.insert(position, test.0);
        }
        self.by_value.entry(test).or_default().push(item);
    }

    /// Every item, in order of insertion, if none is indexed.
    #[inline]
    pub fn without_tests(&self) -> Option<&[T]> {
        self.fields.is_empty().then_some(&self.unindexed)
    }

    /// Adds at least the items whose conditions hold, some perhaps twice.
    #[inline]
    pub fn candidates(&self, event: &Event<'_>, found: &mut Vec<T>) {
        found.extend_from_slice(&self.unindexed);
        for &field in &self.fields {
            let hash = event.field(field).equality_hash(&self.seed);
            if let Some(items) = hash.and_then(|hash| self.by_value.get(&(field, hash))) {
                found.extend_from_slice(items);
            }
        }
    }

    fn test(&self, part: &Expr, own: Option<LabelId>) -> Option<(FieldId, u64)> {
        let ExprKind::Compare(Comparison::Equal, left, right) = &part.kind else { return None };
        [(left, right), (right, left)].into_iter().find_map(|(read, constant)| match read.kind {
            ExprKind::Read(subject, Attribute::Field(field))
                if subject == Subject::This || Some(subject) == own.map(Subject::Label) =>
            {
                Some((field, constant.constant()?.equality_hash(&self.seed)?))
            }
            _ => None,
        })
    }
}
