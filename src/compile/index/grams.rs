//! Finds which of many short pieces of text are in a longer one.
//!
//! A gram is a piece of up to eight bytes, so it fits a machine word. Each position of the text is tested against a small
//! bit filter, and only what passes is looked up. No test waits for another, as each step of a large automaton would.

use foldhash::HashMap;

/// Each width in use costs one pass over the text.
const WIDTHS: [usize; 6] = [8, 6, 4, 3, 2, 1];
/// The bytes that must follow a text, so that a word can be read at each of its positions.
pub const PADDING: [u8; 7] = [0; 7];
const FILTER_BITS_PER_GRAM: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gram {
    width: usize,
    bytes: u64,
}

impl Gram {
    /// The widest that a literal has, from its start to its end.
    fn all_of(literal: &[u8]) -> impl Iterator<Item = Gram> {
        let width = WIDTHS.into_iter().find(|&width| width <= literal.len()).expect("no literal is empty");
        literal.windows(width).map(move |window| {
            let mut word = [0; 8];
            word[..width].copy_from_slice(window);
            Gram { width, bytes: u64::from_le_bytes(word) }
        })
    }

    /// For each literal, the gram of it that the others share least.
    pub fn rarest_of_each(literals: &[&str]) -> Vec<Gram> {
        let all = || literals.iter().flat_map(|literal| Gram::all_of(literal.as_bytes()));
        // Grams with one hash are counted together, which is close enough.
        let mut counts = vec![0_u16; (2 * all().count()).next_power_of_two()];
        let mask = counts.len() - 1;
        for gram in all() {
            let count = &mut counts[hash(gram.bytes) & mask];
            *count = count.saturating_add(1);
        }
        let rarest =
            |literal: &&str| Gram::all_of(literal.as_bytes()).min_by_key(|gram| counts[hash(gram.bytes) & mask]);
        literals.iter().filter_map(rarest).collect()
    }
}

#[inline(always)]
fn hash(bytes: u64) -> usize {
    ((bytes ^ (bytes >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize
}

#[derive(Debug)]
struct GramsOfWidth {
    /// Keeps that many bytes of a word.
    mask: u64,
    /// Its length is a power of two.
    filter: Vec<u64>,
    ids: HashMap<u64, u32>,
}

#[derive(Debug)]
pub struct GramSet(Vec<GramsOfWidth>);

impl GramSet {
    pub fn new(ids: &HashMap<Gram, u32>) -> GramSet {
        let of_width = |width: usize| {
            let own = ids.iter().filter(|(gram, _)| gram.width == width);
            let ids: HashMap<u64, u32> = own.map(|(gram, &id)| (gram.bytes, id)).collect();
            let mut filter = vec![0; (ids.len() * FILTER_BITS_PER_GRAM / 64).max(16).next_power_of_two()];
            for &bytes in ids.keys() {
                let (word, bit) = place_in(&filter, bytes);
                filter[word] |= bit;
            }
            GramsOfWidth { mask: u64::MAX >> (64 - 8 * width), filter, ids }
        };
        GramSet(WIDTHS.into_iter().map(of_width).filter(|grams| !grams.ids.is_empty()).collect())
    }

    /// Visits the id of each gram wherever it is in the text, which ends in [`PADDING`].
    #[inline]
    pub fn find_all(&self, padded: &[u8], mut visit: impl FnMut(u32)) {
        for grams in &self.0 {
            let (filter, mask) = (grams.filter.as_slice(), grams.mask);
            for &word in padded.array_windows::<8>() {
                let bytes = u64::from_le_bytes(word) & mask;
                let (word, bit) = place_in(filter, bytes);
                if filter[word] & bit != 0
                    && let Some(&id) = grams.ids.get(&bytes)
                {
                    visit(id);
                }
            }
        }
    }
}

#[inline(always)]
fn place_in(filter: &[u64], bytes: u64) -> (usize, u64) {
    let hash = hash(bytes);
    ((hash / 64) & (filter.len() - 1), 1 << (hash % 64))
}
