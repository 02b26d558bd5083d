//! From a record's type name to its id.

use compact_str::CompactString;
use foldhash::HashSet;

use super::batch::Role;
use super::plan::HEARTBEAT;
use crate::event::{Schema, TypeId};

/// Beyond this many, names that no rule has are not remembered.
const MAX_NAMES: usize = 4096;
const CACHE_BITS: u32 = 8;

#[derive(Clone, Copy)]
pub enum Kind {
    Allowed(TypeId, Role),
    /// One of Cantab's own.
    Forged,
}

/// All the bytes of a name of up to 32, which compare without a loop or a call.
#[derive(Clone, Copy, Default)]
struct Packed {
    words: [u64; 4],
    length: usize,
}

impl Packed {
    #[inline(always)]
    fn new(name: &[u8]) -> Option<Packed> {
        let (length, mut words) = (name.len(), [0; 4]);
        let half = |at: usize| u64::from(name[at..].first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes)));
        let word = |at: usize| name[at..].first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes));
        match length {
            // Four pieces that overlap cover every length in the range, so its names do not differ in their branches.
            4..=16 => {
                let inner = length / 8 * 4;
                words[0] = half(0) | half(inner) << 32;
                words[1] = half(length - 4) | half(length - 4 - inner) << 32;
            }
            1..4 => words[0] = u64::from_le_bytes([name[0], name[length / 2], name[length - 1], 0, 0, 0, 0, 0]),
            17..=32 => words = [word(0), word(8), word(length - 16), word(length - 8)],
            _ => return None,
        }
        Some(Packed { words, length })
    }

    /// Word by word, since the words are in registers.
    #[inline(always)]
    fn differs_from(&self, other: &Packed) -> bool {
        let [a, b, c, d] = self.words;
        a != other.words[0]
            || b != other.words[1]
            || self.length != other.length
            || (self.length > 16 && [c, d] != other.words[2..])
    }

    #[inline(always)]
    fn place(&self) -> usize {
        let [a, b, c, d] = self.words;
        let mixed = a ^ b.rotate_left(23) ^ c.rotate_left(41) ^ d.rotate_left(11) ^ self.length as u64;
        (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - CACHE_BITS)) as usize
    }
}

pub struct Kinds {
    recent: Box<[(Packed, Kind); 1 << CACHE_BITS]>,
    met: HashSet<CompactString>,
}

impl Kinds {
    pub fn new() -> Kinds {
        Kinds { recent: Box::new([(Packed::default(), Kind::Forged); _]), met: HashSet::default() }
    }

    /// A name that it has not met before is added to `new_names`.
    #[inline(always)]
    pub fn of(&mut self, name: &str, schema: &Schema, new_names: &mut Vec<CompactString>) -> Kind {
        let Some(packed) = Packed::new(name.as_bytes()) else { return self.look_up(name, schema, new_names) };
        let place = packed.place();
        if self.recent[place].0.differs_from(&packed) {
            self.recent[place] = (packed, self.look_up(name, schema, new_names));
        }
        self.recent[place].1
    }

    #[inline(never)]
    fn look_up(&mut self, name: &str, schema: &Schema, new_names: &mut Vec<CompactString>) -> Kind {
        if self.met.len() < MAX_NAMES && name.len() <= 256 && !self.met.contains(name) {
            self.met.insert(name.into());
            new_names.push(name.into());
        }
        match name {
            HEARTBEAT => Kind::Allowed(schema.type_id(name), Role::Heartbeat),
            _ if name.starts_with("sys.") => Kind::Forged,
            _ => Kind::Allowed(schema.type_id(name), Role::Typed),
        }
    }
}
