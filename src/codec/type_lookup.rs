//! Finds the id of a record's type, through a small cache of recent names.

use compact_str::CompactString;
use foldhash::HashSet;

use super::batch::Role;
use super::plan::HEARTBEAT;
use crate::event::{Schema, TypeId};

/// Beyond this many, names that no rule has are not remembered.
const MAX_NAMES: usize = 4096;
const CACHE_BITS: u32 = 8;

#[derive(Clone, Copy)]
pub enum FoundType {
    Allowed(TypeId, Role),
    /// One of Cantab's own, which input may not have.
    Reserved,
}

/// All the bytes of a name of up to 32, which compare without a loop or a call.
#[derive(Clone, Copy, Default)]
struct PackedName {
    words: [u64; 4],
    length: usize,
}

impl PackedName {
    #[inline(always)]
    fn new(name: &[u8]) -> Option<PackedName> {
        let length = name.len();
        let mut words = [0; 4];
        let half = |at: usize| u64::from(name[at..].first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes)));
        let word = |at: usize| name[at..].first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes));
        match length {
            // Four overlapping pieces cover any length in this range, so the length causes no branch.
            4..=16 => {
                let inner = length / 8 * 4;
                words[0] = half(0) | half(inner) << 32;
                words[1] = half(length - 4) | half(length - 4 - inner) << 32;
            }
            1..4 => words[0] = u64::from_le_bytes([name[0], name[length / 2], name[length - 1], 0, 0, 0, 0, 0]),
            17..=32 => words = [word(0), word(8), word(length - 16), word(length - 8)],
            _ => return None,
        }
        Some(PackedName { words, length })
    }

    /// Word by word, since the words are in registers.
    #[inline(always)]
    fn differs_from(&self, other: &PackedName) -> bool {
        let [a, b, c, d] = self.words;
        a != other.words[0]
            || b != other.words[1]
            || self.length != other.length
            || (self.length > 16 && [c, d] != other.words[2..])
    }

    #[inline(always)]
    fn slot(&self) -> usize {
        let [a, b, c, d] = self.words;
        let mixed = a ^ b.rotate_left(23) ^ c.rotate_left(41) ^ d.rotate_left(11) ^ self.length as u64;
        (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - CACHE_BITS)) as usize
    }
}

pub struct TypeLookup {
    recent: Box<[(PackedName, FoundType); 1 << CACHE_BITS]>,
    seen: HashSet<CompactString>,
}

impl TypeLookup {
    pub fn new() -> TypeLookup {
        TypeLookup { recent: Box::new([(PackedName::default(), FoundType::Reserved); _]), seen: HashSet::default() }
    }

    /// A name that it has not met before is added to `new_names`.
    #[inline(always)]
    pub fn find(&mut self, name: &str, schema: &Schema, new_names: &mut Vec<CompactString>) -> FoundType {
        let Some(packed) = PackedName::new(name.as_bytes()) else {
            return self.find_in_schema(name, schema, new_names);
        };
        let slot = packed.slot();
        if self.recent[slot].0.differs_from(&packed) {
            self.recent[slot] = (packed, self.find_in_schema(name, schema, new_names));
        }
        self.recent[slot].1
    }

    #[inline(never)]
    fn find_in_schema(&mut self, name: &str, schema: &Schema, new_names: &mut Vec<CompactString>) -> FoundType {
        if self.seen.len() < MAX_NAMES && name.len() <= 256 && !self.seen.contains(name) {
            self.seen.insert(name.into());
            new_names.push(name.into());
        }
        match name {
            HEARTBEAT => FoundType::Allowed(schema.type_id(name), Role::Heartbeat),
            _ if name.starts_with("sys.") => FoundType::Reserved,
            _ => FoundType::Allowed(schema.type_id(name), Role::Typed),
        }
    }
}
