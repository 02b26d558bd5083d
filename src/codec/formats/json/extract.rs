//! Checks a JSON object and picks out the wanted fields in one pass.
//!
//! Records of one input mostly have the same keys in the same order. So each key remembers the bytes that followed
//! its value last time, such as `,"user":`, and one comparison replaces scanning and looking up the next key.

use compact_str::{CompactString, format_compact};
use foldhash::HashMap;

use super::lookup;
use super::scan::{Expected, MAX_NESTING, Next, Scanned, Scanner, syntax_error};
use crate::codec::plan::Slot;
use crate::codec::raw_field::RawField;
use crate::codec::simd::{Block, LANES, find};
use crate::event::{Path, PathStep};

/// Beyond this many, keys that no rule reads are not remembered.
const MAX_KEYS: usize = 4096;
const MAX_KEY_LENGTH: usize = 256;
const ROOT: usize = 0;
const UNKNOWN: usize = 1;

/// The bytes that are expected before the next value, and the key that they spell.
#[derive(Clone, Copy)]
struct Prediction {
    bytes: [Block; 2],
    /// The bytes that must agree.
    mask: u32,
    length: u32,
    key: u32,
}

impl Prediction {
    fn new(prefix: &[u8], key: usize) -> Prediction {
        let bytes = [Block::at(prefix, 0), Block::at(prefix, LANES)];
        Prediction { bytes, mask: u32::MAX >> (2 * LANES - prefix.len()), length: prefix.len() as u32, key: key as u32 }
    }

    /// One that never fits, since no UTF-8 text holds this byte.
    fn never() -> Prediction {
        Prediction::new(&[0xff], UNKNOWN)
    }

    #[inline(always)]
    fn fits(&self, bytes: &[u8], at: usize) -> bool {
        let mut same = Block::at(bytes, at).same_as(self.bytes[0]);
        if self.length as usize > LANES {
            same |= Block::at(bytes, at + LANES).same_as(self.bytes[1]) << LANES;
        }
        same & self.mask == self.mask
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    None,
    /// A path of one step ends here, and no other passes through. It fills this slot.
    Field(u32),
    /// Longer paths end here or pass through.
    Steps,
}

/// The part of a key that every record touches.
#[derive(Clone, Copy)]
struct Key {
    next: Prediction,
    used: Use,
}

struct KeyDetails {
    first_inside: Prediction,
    inside: HashMap<CompactString, usize>,
    name: CompactString,
    /// The paths that prefix here, each with how many of its steps that took.
    paths: Vec<(Slot, usize)>,
    /// Some path goes on with a name.
    has_wanted_members: bool,
    last_record: u64,
}

pub struct FieldExtractor {
    keys: Vec<Key>,
    details: Vec<KeyDetails>,
    pub paths: Vec<Path>,
    record: u64,
    /// A path has two values in this record, as in `{"a":{"b":1},"a.b":2}`, so [`lookup::find`] has to choose.
    has_rival_values: bool,
    /// Dotted names met for the first time.
    pub new_names: Vec<CompactString>,
}

impl FieldExtractor {
    pub fn new(paths: &[Path]) -> FieldExtractor {
        let mut extractor = FieldExtractor {
            keys: Vec::new(),
            details: Vec::new(),
            paths: paths.to_vec(),
            record: 0,
            has_rival_values: false,
            new_names: Vec::new(),
        };
        // These two are `ROOT` and `UNKNOWN`.
        extractor.add_key("".into(), (0..paths.len()).map(|slot| (slot, 0)).collect());
        extractor.add_key("".into(), Vec::new());
        extractor
    }

    /// Reads the object at `at` into `found`, which starts out all missing, and says where it ends.
    #[inline(always)]
    pub fn read<'t>(&mut self, scanner: Scanner<'t>, at: usize, found: &mut [RawField<'t>]) -> Scanned {
        self.record += 1;
        self.has_rival_values = false;
        let end = self.object(scanner, at, ROOT, 1, found)?;
        if self.has_rival_values {
            find_each(&scanner.text[at..end], &self.paths, found);
        }
        Ok(end)
    }

    #[inline(always)]
    fn object<'t>(
        &mut self,
        scanner: Scanner<'t>,
        mut at: usize,
        parent: usize,
        depth: u32,
        found: &mut [RawField<'t>],
    ) -> Scanned {
        let text = scanner.text;
        let mut previous = None;
        loop {
            let prediction = previous.map_or(&self.details[parent].first_inside, |key: usize| &self.keys[key].next);
            let (end, last) = self.expected_members(text, at, prediction, found);
            at = end;
            previous = last.or(previous);
            if previous.is_some() && scanner.byte(at) == b'}' {
                return Ok(at + 1);
            }
            let (end, key) = self.other_member(scanner, at, parent, previous, depth, found)?;
            if key.is_none() {
                return Ok(end);
            }
            at = end;
            previous = key;
        }
    }

    /// Reads members for as long as each has the expected key, and plain text or a whole number for its value.
    /// It says where it stopped, and after which key.
    #[inline(never)]
    fn expected_members<'t, 's>(
        &'s self,
        text: &'t str,
        mut at: usize,
        mut prediction: &'s Prediction,
        found: &mut [RawField<'t>],
    ) -> (usize, Option<usize>) {
        let bytes = text.as_bytes();
        let mut last = None;
        // One check of the bounds serves the whole member.
        while let Some(window) = bytes.get(at..).and_then(<[u8]>::first_chunk::<{ 3 * LANES + 1 }>)
            && prediction.fits(window, 0)
        {
            // The remainder changes nothing, and shows the compiler that the window is long enough.
            let prefix = prediction.length as usize % (2 * LANES);
            let key = &self.keys[prediction.key as usize];
            at = if window[prefix] == b'"' {
                let start = at + prefix + 1;
                let end = match Block::at(window, prefix + 1).string_stops() {
                    0 => find(bytes, start + LANES, Block::string_stops),
                    stops => start + stops.trailing_zeros() as usize,
                };
                match (bytes.get(end), key.used) {
                    (Some(b'"'), Use::None) => {}
                    (Some(b'"'), Use::Field(slot)) => found[slot as usize] = RawField::Text(&text[start..end]),
                    _ => break,
                }
                end + 1
            } else {
                let length = (Block::at(window, prefix).non_digits() | 1 << LANES).trailing_zeros() as usize;
                let is_padded = window[prefix] == b'0' && length > 1;
                if length == 0 || is_padded || !matches!(window[prefix + length], b',' | b'}') {
                    break;
                }
                match key.used {
                    Use::None => {}
                    Use::Field(slot) => found[slot as usize] = RawField::Int(Block::at(window, prefix).integer(length)),
                    Use::Steps => break,
                }
                at + prefix + length
            };
            last = Some(prediction.key as usize);
            prediction = &key.next;
        }
        (at, last)
    }

    /// Reads any one member, and says where it ends and what its key is, or reads the end of the object.
    #[inline(never)]
    fn other_member<'t>(
        &mut self,
        scanner: Scanner<'t>,
        at: usize,
        parent: usize,
        previous: Option<usize>,
        depth: u32,
        found: &mut [RawField<'t>],
    ) -> Scanned<(usize, Option<usize>)> {
        let text = scanner.text;
        let prediction = previous.map_or(&self.details[parent].first_inside, |key| &self.keys[key].next);
        let (key, value) = if prediction.fits(text.as_bytes(), at) {
            (prediction.key as usize, scanner.space(at + prediction.length as usize))
        } else {
            match scanner.member(at, previous.is_none())? {
                Next::End(end) => return Ok((end, None)),
                Next::Member { key, escaped, value } => {
                    let name = lookup::key_text(&text[key], escaped);
                    (self.learn(&name, &text.as_bytes()[at..value], parent, previous), value)
                }
            }
        };
        Ok((self.value(scanner, value, key, depth, found)?, Some(key)))
    }

    #[inline(always)]
    fn value<'t>(
        &mut self,
        scanner: Scanner<'t>,
        at: usize,
        key: usize,
        depth: u32,
        found: &mut [RawField<'t>],
    ) -> Scanned {
        let end = match scanner.byte(at) {
            b'{' if depth >= MAX_NESTING => return syntax_error(at, Expected::LessNesting),
            b'{' if key != UNKNOWN && self.details[key].has_wanted_members => {
                self.object(scanner, at, key, depth + 1, found)?
            }
            b'-' | b'0'..=b'9' => scanner.number(at)?,
            _ => scanner.value(at, depth)?,
        };
        match self.keys[key].used {
            Use::None => {}
            Use::Field(slot) => found[slot as usize] = RawField::of_json(&scanner.text[at..end]),
            Use::Steps => {
                let details = &mut self.details[key];
                self.has_rival_values |= details.last_record == self.record;
                details.last_record = self.record;
                for &(slot, steps_taken) in &details.paths {
                    let rest = &self.paths[slot].0[steps_taken..];
                    if !matches!(rest, [PathStep::Name(_), ..])
                        && let Some(value) = lookup::find(&scanner.text[at..end], rest)
                    {
                        self.has_rival_values |= !found[slot].is_missing();
                        found[slot] = RawField::of_json(value);
                    }
                }
            }
        }
        Ok(end)
    }

    /// Looks a key up, and expects `prefix` in the same place next time.
    #[inline(never)]
    fn learn(&mut self, name: &str, prefix: &[u8], parent: usize, previous: Option<usize>) -> usize {
        let key = self.details[parent].inside.get(name).copied().unwrap_or_else(|| self.add_new_key(name, parent));
        // All unknown keys share one entry, so nothing can be predicted from it.
        if prefix.len() < 2 * LANES && previous != Some(UNKNOWN) {
            let place = match previous {
                Some(previous) => &mut self.keys[previous].next,
                None => &mut self.details[parent].first_inside,
            };
            *place = Prediction::new(prefix, key);
        }
        key
    }

    fn add_new_key(&mut self, name: &str, parent: usize) -> usize {
        let onward = |&(slot, steps_taken): &(Slot, usize)| {
            Some((slot, steps_taken + lookup::steps_spelling(name, &self.paths[slot].0[steps_taken..])?))
        };
        let paths: Vec<_> = self.details[parent].paths.iter().filter_map(onward).collect();
        if paths.is_empty() && (self.keys.len() >= MAX_KEYS || name.len() > MAX_KEY_LENGTH) {
            return UNKNOWN;
        }
        let dotted = if parent == ROOT { name.into() } else { format_compact!("{}.{name}", self.details[parent].name) };
        self.new_names.push(dotted.clone());
        self.details[parent].inside.insert(name.into(), self.keys.len());
        self.add_key(dotted, paths)
    }

    fn add_key(&mut self, name: CompactString, paths: Vec<(Slot, usize)>) -> usize {
        let used = match paths[..] {
            [] => Use::None,
            [(slot, 1)] if self.paths[slot].0.len() == 1 => Use::Field(slot as u32),
            _ => Use::Steps,
        };
        let has_wanted_members = paths
            .iter()
            .any(|&(slot, steps_taken)| matches!(self.paths[slot].0.get(steps_taken), Some(PathStep::Name(_))));
        self.keys.push(Key { next: Prediction::never(), used });
        let inside = HashMap::default();
        self.details.push(KeyDetails {
            first_inside: Prediction::never(),
            inside,
            name,
            paths,
            has_wanted_members,
            last_record: 0,
        });
        self.keys.len() - 1
    }
}

/// The plain way: one search of a checked object for each path.
pub fn find_each<'t>(object: &'t str, paths: &[Path], found: &mut [RawField<'t>]) {
    for (path, found) in paths.iter().zip(found).filter(|(path, _)| !path.0.is_empty()) {
        *found = lookup::find(object, &path.0).map_or(RawField::Missing, RawField::of_json);
    }
}
