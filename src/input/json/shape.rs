//! Checks a JSON object and picks out the wanted fields in one pass.
//!
//! Records of one input mostly have the same keys in the same order. So each key remembers the bytes that followed
//! its value last time, such as `,"user":`, and one comparison replaces scanning and looking up the next key.

use compact_str::{CompactString, format_compact};
use foldhash::HashMap;

use super::scan::{Expected, MAX_NESTING, Next, Scanned, Scanner, flaw};
use super::walk;
use crate::event::{Path, PathStep};
use crate::input::plan::Slot;
use crate::input::raw::Raw;
use crate::input::simd::{Block, LANES, find};

/// Beyond this many, keys that no rule reads are not remembered.
const MAX_KEYS: usize = 4096;
const MAX_KEY_LENGTH: usize = 256;
const ROOT: usize = 0;
const UNKNOWN: usize = 1;

#[derive(Clone, Copy)]
struct Guess {
    bytes: [Block; 2],
    /// The bytes that must agree.
    mask: u32,
    length: u32,
    key: u32,
}

impl Guess {
    fn new(lead: &[u8], key: usize) -> Guess {
        let bytes = [Block::at(lead, 0), Block::at(lead, LANES)];
        Guess { bytes, mask: u32::MAX >> (2 * LANES - lead.len()), length: lead.len() as u32, key: key as u32 }
    }

    /// No UTF-8 text holds this byte.
    fn never() -> Guess {
        Guess::new(&[0xff], UNKNOWN)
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
    /// A path of one step ends here, and no other passes through.
    Field(u32),
    Steps,
}

/// The part of a key that every record touches.
#[derive(Clone, Copy)]
struct Key {
    next: Guess,
    used: Use,
}

struct Details {
    first_inside: Guess,
    inside: HashMap<CompactString, usize>,
    name: CompactString,
    /// The paths that lead here, each with the number of its steps that are behind.
    paths: Vec<(Slot, usize)>,
    /// Some path goes on with a name.
    opens: bool,
    last_record: u64,
}

pub struct Shape {
    keys: Vec<Key>,
    details: Vec<Details>,
    paths: Vec<Path>,
    record: u64,
    /// A longer path was met twice in this record, so the order of precedence must decide.
    tangled: bool,
    /// Dotted names met for the first time.
    pub new_names: Vec<CompactString>,
}

impl Shape {
    pub fn new(paths: &[Path]) -> Shape {
        let (keys, details, new_names) = Default::default();
        let mut shape = Shape { keys, details, paths: paths.to_vec(), record: 0, tangled: false, new_names };
        shape.add_key("".into(), (0..paths.len()).map(|slot| (slot, 0)).collect());
        shape.add_key("".into(), Vec::new());
        shape
    }

    /// Reads the object at `at` into `found`, which starts out all missing, and says where it ends.
    #[inline(always)]
    pub fn read<'t>(&mut self, scanner: Scanner<'t>, at: usize, found: &mut [Raw<'t>]) -> Scanned {
        self.record += 1;
        self.tangled = false;
        let end = self.object(scanner, at, ROOT, 1, found)?;
        if self.tangled {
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
        found: &mut [Raw<'t>],
    ) -> Scanned {
        let (text, mut previous) = (scanner.text, None);
        loop {
            let guess = previous.map_or(&self.details[parent].first_inside, |key: usize| &self.keys[key].next);
            let (end, last) = self.expected_members(text, at, guess, found);
            (at, previous) = (end, last.or(previous));
            if previous.is_some() && scanner.byte(at) == b'}' {
                return Ok(at + 1);
            }
            match self.other_member(scanner, at, parent, previous, depth, found)? {
                (end, None) => return Ok(end),
                next => (at, previous) = next,
            }
        }
    }

    /// Reads members for as long as each has the expected key, and plain text or a whole number for its value.
    /// It says where it stopped, and after which key.
    #[inline(never)]
    fn expected_members<'t, 's>(
        &'s self,
        text: &'t str,
        mut at: usize,
        mut guess: &'s Guess,
        found: &mut [Raw<'t>],
    ) -> (usize, Option<usize>) {
        let (bytes, mut last) = (text.as_bytes(), None);
        // One check of the bounds serves the whole member.
        while let Some(window) = bytes.get(at..).and_then(<[u8]>::first_chunk::<{ 4 * LANES + 1 }>)
            && guess.fits(window, 0)
        {
            let (lead, key) = (guess.length as usize % (2 * LANES), &self.keys[guess.key as usize]);
            at = if window[lead] == b'"' {
                let stops = |from: usize| Block::at(window, lead + 1 + from).string_stops() << from;
                let (start, length) = (at + lead + 1, (stops(0) | stops(LANES)).trailing_zeros() as usize);
                let end = if length < 2 * LANES { start + length } else { find(bytes, start, Block::string_stops) };
                match (bytes.get(end), key.used) {
                    (Some(b'"'), Use::None) => {}
                    (Some(b'"'), Use::Field(slot)) => found[slot as usize] = Raw::Text(&text[start..end]),
                    _ => break,
                }
                end + 1
            } else {
                let length = (Block::at(window, lead).non_digits() | 1 << LANES).trailing_zeros() as usize;
                let is_padded = window[lead] == b'0' && length > 1;
                if length == 0 || is_padded || !matches!(window[lead + length], b',' | b'}') {
                    break;
                }
                match key.used {
                    Use::None => {}
                    Use::Field(slot) => found[slot as usize] = Raw::Int(Block::at(window, lead).integer(length)),
                    Use::Steps => break,
                }
                at + lead + length
            };
            (last, guess) = (Some(guess.key as usize), &key.next);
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
        found: &mut [Raw<'t>],
    ) -> Scanned<(usize, Option<usize>)> {
        let text = scanner.text;
        let guess = previous.map_or(&self.details[parent].first_inside, |key| &self.keys[key].next);
        let (key, value) = if guess.fits(text.as_bytes(), at) {
            (guess.key as usize, scanner.space(at + guess.length as usize))
        } else {
            match scanner.member(at, previous.is_none())? {
                Next::End(end) => return Ok((end, None)),
                Next::Member { key, escaped, value } => {
                    let name = walk::key_text(&text[key.0..key.1], escaped);
                    (self.learn(&name, &text.as_bytes()[at..value], parent, previous), value)
                }
            }
        };
        Ok((self.value(scanner, value, key, depth, found)?, Some(key)))
    }

    #[inline(always)]
    fn value<'t>(&mut self, scanner: Scanner<'t>, at: usize, key: usize, depth: u32, found: &mut [Raw<'t>]) -> Scanned {
        let end = match scanner.byte(at) {
            b'{' if depth >= MAX_NESTING => return flaw(at, Expected::LessNesting),
            b'{' if key != UNKNOWN && self.details[key].opens => self.object(scanner, at, key, depth + 1, found)?,
            b'-' | b'0'..=b'9' => scanner.number(at)?,
            _ => scanner.value(at, depth)?,
        };
        match self.keys[key].used {
            Use::None => {}
            Use::Field(slot) => found[slot as usize] = Raw::of_json(&scanner.text[at..end]),
            Use::Steps => {
                let details = &mut self.details[key];
                self.tangled |= std::mem::replace(&mut details.last_record, self.record) == self.record;
                for &(slot, behind) in &details.paths {
                    let rest = &self.paths[slot].0[behind..];
                    if !matches!(rest, [PathStep::Name(_), ..])
                        && let Some(value) = walk::find(&scanner.text[at..end], rest)
                    {
                        self.tangled |= !found[slot].is_missing();
                        found[slot] = Raw::of_json(value);
                    }
                }
            }
        }
        Ok(end)
    }

    /// Looks a key up, and expects `lead` in the same place next time.
    #[inline(never)]
    fn learn(&mut self, name: &str, lead: &[u8], parent: usize, previous: Option<usize>) -> usize {
        let key = self.details[parent].inside.get(name).copied().unwrap_or_else(|| self.meet(name, parent));
        // What follows an unknown key is not kept, since those stand in any object.
        if lead.len() < 2 * LANES && previous != Some(UNKNOWN) {
            let place = match previous {
                Some(previous) => &mut self.keys[previous].next,
                None => &mut self.details[parent].first_inside,
            };
            *place = Guess::new(lead, key);
        }
        key
    }

    fn meet(&mut self, name: &str, parent: usize) -> usize {
        let onward = |&(slot, behind): &(Slot, usize)| {
            Some((slot, behind + walk::steps_spelling(name, &self.paths[slot].0[behind..])?))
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
        let opens =
            paths.iter().any(|&(slot, behind)| matches!(self.paths[slot].0.get(behind), Some(PathStep::Name(_))));
        self.keys.push(Key { next: Guess::never(), used });
        let inside = HashMap::default();
        self.details.push(Details { first_inside: Guess::never(), inside, name, paths, opens, last_record: 0 });
        self.keys.len() - 1
    }
}

/// The plain way: one search of a checked object for each path.
pub fn find_each<'t>(object: &'t str, paths: &[Path], found: &mut [Raw<'t>]) {
    for (path, found) in paths.iter().zip(found).filter(|(path, _)| !path.0.is_empty()) {
        *found = walk::find(object, &path.0).map_or(Raw::Missing, Raw::of_json);
    }
}
