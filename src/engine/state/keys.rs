//! The keys that have something waiting. A key with nothing waiting has no record.

use std::hash::{BuildHasher, Hasher};
use std::ops::{Index, IndexMut};

use compact_str::CompactString;
use foldhash::fast::RandomState;
use smallvec::SmallVec;

use super::ids::{KeyId, LoopSetId, RunId};
use super::loops::LoopIndex;
use super::slab::Slab;
use super::wait_state::WaitState;
use crate::compile::RuleId;
use crate::hash_table::HashTable;

/// The rule of a freed key.
const NO_RULE: RuleId = RuleId::END;

/// The matchers' entries are in the record itself, so that one read from memory finds them.
#[derive(Debug, Default)]
pub struct Key {
    pub text: CompactString,
    rule: RuleId,
    pub hash: u32,
    /// The events of its shared loops, or `NONE`.
    pub loops: LoopSetId,
    pub buckets: SmallVec<[Bucket; 2]>,
}

/// The ends of a linked list of the key's runs that wait for the same thing.
#[derive(Debug)]
pub struct Bucket {
    pub waiting: WaitState,
    pub first: RunId,
    pub last: RunId,
    /// In a shared loop, all these runs have taken the loop's events up to here, even if their records do not say so.
    pub carried_to: Option<LoopIndex>,
}

impl Key {
    #[inline]
    pub fn bucket(&self, waiting: WaitState) -> Option<&Bucket> {
        self.buckets.iter().find(|bucket| bucket.waiting == waiting)
    }

    #[inline]
    pub fn bucket_mut(&mut self, waiting: WaitState) -> Option<&mut Bucket> {
        self.buckets.iter_mut().find(|bucket| bucket.waiting == waiting)
    }
}

#[derive(Debug, Default)]
pub struct Keys {
    pub table: HashTable,
    pub records: Slab<KeyId, Key>,
    seed: RandomState,
}

impl Keys {
    #[inline]
    pub fn hash(&self, rule: RuleId, text: &str) -> u32 {
        let mut hasher = self.seed.build_hasher();
        hasher.write(text.as_bytes());
        hasher.write_u32(rule.0);
        hasher.finish() as u32
    }

    #[inline]
    pub fn find(&self, rule: RuleId, text: &str, hash: u32) -> Option<KeyId> {
        // Some processors are very slow to compare no bytes at the dangling address of an empty text.
        let has_text = |key: &Key| if text.is_empty() { key.text.is_empty() } else { key.text.as_str() == text };
        let found = self.table.find(hash, |id| {
            let key = &self[KeyId(id)];
            key.rule == rule && has_text(key)
        });
        found.map(KeyId)
    }

    /// False too if the key has been freed.
    #[inline]
    pub fn belongs_to(&self, id: KeyId, rule: RuleId) -> bool {
        self.records.get(id).is_some_and(|key| key.rule == rule)
    }

    #[inline]
    pub fn insert(&mut self, rule: RuleId, text: &str, hash: u32) -> KeyId {
        let id = self.records.claim();
        let key = &mut self.records[id];
        key.rule = rule;
        key.text = text.into();
        key.hash = hash;
        key.loops = LoopSetId::NONE;
        self.table.insert(hash, id.0);
        id
    }

    /// Does nothing if the key has gone already.
    #[inline]
    pub fn remove(&mut self, id: KeyId) {
        let key = &mut self.records[id];
        if self.table.remove(key.hash, id.0) {
            key.rule = NO_RULE;
            key.text = CompactString::default();
            self.records.free(id);
        }
    }
}

impl Index<KeyId> for Keys {
    type Output = Key;

    #[inline]
    fn index(&self, id: KeyId) -> &Key {
        &self.records[id]
    }
}

impl IndexMut<KeyId> for Keys {
    #[inline]
    fn index_mut(&mut self, id: KeyId) -> &mut Key {
        &mut self.records[id]
    }
}
