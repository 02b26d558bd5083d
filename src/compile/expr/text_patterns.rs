//! A list of wildcards, or of parts of a text, arranged so that a test costs about the same however long it is.
//!
//! Each pattern is filed under one piece of literal text that it needs. One scan finds all those pieces, and only their
//! patterns are tried.

use std::borrow::Cow;

use aho_corasick::AhoCorasick;
use foldhash::{HashMap, HashSet};

use super::StepBudget;
use super::wildcard::{self, Case};

/// Up to this many, trying each costs less than a scan.
const FEW: usize = 6;

/// Where in a text a part has to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Anywhere,
    Start,
    End,
}

impl Place {
    #[inline]
    pub fn has(self, text: &str, part: &str) -> bool {
        match self {
            Place::Anywhere => text.contains(part),
            Place::Start => text.starts_with(part),
            Place::End => text.ends_with(part),
        }
    }
}

#[derive(Debug)]
pub struct TextPatterns {
    /// As written, but in lower case if case is ignored.
    patterns: Vec<String>,
    /// `None` if they are wildcards.
    place: Option<Place>,
    case: Case,
    /// The wildcards that have no `*` or `?`.
    whole_texts: HashSet<String>,
    /// The indexes of those that are tried on every text.
    always_tried: Vec<usize>,
    /// Finds the pieces. With it come the indexes of the patterns that are filed under each.
    pieces: Option<(AhoCorasick, Vec<Vec<usize>>)>,
}

impl TextPatterns {
    pub fn of_wildcards<'p>(wildcards: impl Iterator<Item = Cow<'p, str>>, case: Case) -> TextPatterns {
        TextPatterns::new(wildcards.map(|wildcard| case.fold(&wildcard).into_owned()).collect(), None, case)
    }

    pub fn of_parts<'p>(parts: impl Iterator<Item = Cow<'p, str>>, place: Place) -> TextPatterns {
        TextPatterns::new(parts.map(Cow::into_owned).collect(), Some(place), Case::Matters)
    }

    fn new(patterns: Vec<String>, place: Option<Place>, case: Case) -> TextPatterns {
        let is_whole_text = |index: &usize| place.is_none() && !patterns[*index].contains(['*', '?']);
        let (whole_texts, others): (Vec<usize>, Vec<usize>) = (0..patterns.len()).partition(is_whole_text);
        let whole_texts = whole_texts.into_iter().map(|index| patterns[index].clone()).collect();
        let mut made = TextPatterns { patterns, place, case, whole_texts, always_tried: others, pieces: None };
        if made.always_tried.len() > FEW {
            made.file_under_pieces();
        }
        made
    }

    fn pieces_of(&self, index: usize) -> impl Iterator<Item = &str> {
        let is_wild = |character| self.place.is_none() && matches!(character, '*' | '?');
        self.patterns[index].split(is_wild).filter(|piece| !piece.is_empty())
    }

    /// A pattern goes under a piece that few texts have, so long ones count most, and then one that few patterns share.
    fn file_under_pieces(&mut self) {
        const LONG_ENOUGH: usize = 3;
        let mut uses: HashMap<&str, usize> = HashMap::default();
        for piece in self.always_tried.iter().flat_map(|index| self.pieces_of(*index)) {
            *uses.entry(piece).or_default() += 1;
        }
        let mut by_piece: HashMap<&str, Vec<usize>> = HashMap::default();
        let mut unfiled = Vec::new();
        for &index in &self.always_tried {
            let rank = |piece: &&str| (piece.len() < LONG_ENOUGH, uses[piece], std::cmp::Reverse(piece.len()));
            match self.pieces_of(index).min_by_key(rank) {
                Some(piece) => by_piece.entry(piece).or_default().push(index),
                None => unfiled.push(index),
            }
        }
        let (pieces, filed): (Vec<&str>, Vec<Vec<usize>>) = by_piece.into_iter().unzip();
        let scanner = AhoCorasick::new(pieces).expect("rule text is far below its limits");
        self.pieces = Some((scanner, filed));
        self.always_tried = unfiled;
    }

    pub fn any_fits(&self, text: &str, budget: Option<&StepBudget>) -> bool {
        let text = self.case.fold(text);
        let spend = |steps: &dyn Fn() -> usize| budget.is_none_or(|budget| budget.spend(steps()));
        let fits = |index: &usize| {
            let pattern = &self.patterns[*index];
            spend(&|| 1 + wildcard::steps_to_fit(&text, pattern))
                && self.place.map_or_else(|| wildcard::fits(&text, pattern), |place| place.has(&text, pattern))
        };
        if self.whole_texts.contains(&*text) || self.always_tried.iter().any(fits) {
            return true;
        }
        let Some((scanner, filed)) = &self.pieces else { return false };
        let mut tried = HashSet::default();
        let mut found = scanner.find_overlapping_iter(&*text).map(|found| found.pattern()).take_while(|_| spend(&|| 1));
        found.any(|piece| tried.insert(piece) && filed[piece].iter().any(fits))
    }

    /// The wildcards, if case matters.
    pub fn exact_wildcards(&self) -> Option<&[String]> {
        (self.case == Case::Matters && self.place.is_none()).then_some(&self.patterns)
    }

    /// Each, in lower case.
    pub fn folded(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let still_to_fold = if self.case == Case::Ignored { Case::Matters } else { Case::Ignored };
        self.patterns.iter().map(move |pattern| still_to_fold.fold(pattern))
    }

    /// Equal for two that were made alike.
    pub fn identity(&self) -> impl std::fmt::Debug {
        (&self.patterns, self.place, self.case)
    }

    /// About how many bytes it takes.
    pub fn memory(&self) -> usize {
        let of_patterns: usize = self.patterns.iter().map(|pattern| 64 + 2 * pattern.len()).sum();
        of_patterns + self.pieces.as_ref().map_or(0, |(scanner, _)| scanner.memory_usage())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_agrees_with_trying_each_of_its_patterns() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut draw = |from: &str, least: usize| -> String {
            let from: Vec<char> = from.chars().collect();
            (0..random.usize(least..9)).map(|_| from[random.usize(..from.len())]).collect()
        };
        let mut fitted = 0;
        for round in 0..400 {
            let patterns: Vec<String> = (0..round % 20).map(|_| draw("abBéÉ*?", round % 5)).collect();
            let all = || patterns.iter().map(Cow::from);
            let wildcards = [Case::Matters, Case::Ignored].map(|case| (case, TextPatterns::of_wildcards(all(), case)));
            let parts = [Place::Anywhere, Place::Start, Place::End].map(|at| (at, TextPatterns::of_parts(all(), at)));
            for text in (0..20).map(|_| draw("abBéÉ*", 0)) {
                for (case, list) in &wildcards {
                    let wanted = patterns.iter().any(|pattern| wildcard::fits(&case.fold(&text), &case.fold(pattern)));
                    assert_eq!(list.any_fits(&text, None), wanted, "{text:?} {case:?} {patterns:?}");
                    fitted += usize::from(wanted);
                }
                for (place, list) in &parts {
                    let wanted = patterns.iter().any(|part| place.has(&text, part));
                    assert_eq!(list.any_fits(&text, None), wanted, "{text:?} {place:?} {patterns:?}");
                }
            }
        }
        assert!((2_000..14_000).contains(&fitted), "{fitted} fitted");
    }
}
