//! The values that one field may have: some texts, some patterns, and some ranges of numbers.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use crate::event::{Comparison, Value, json};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Choice {
    pub texts: BTreeSet<String>,
    /// Each stands for itself followed by `*`.
    prefixes: BTreeSet<String>,
    /// The other patterns of `like`.
    patterns: BTreeSet<String>,
    /// After `tidy` they are in order, and none touches the next.
    ranges: Vec<Range>,
}

/// From one cut in the line of numbers to a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Range {
    low: Cut,
    high: Cut,
}

/// Just before a number, or just after it.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Cut {
    number: f64,
    is_after: bool,
}

impl Eq for Cut {}

impl Ord for Cut {
    fn cmp(&self, other: &Cut) -> Ordering {
        self.number.total_cmp(&other.number).then(self.is_after.cmp(&other.is_after))
    }
}

impl PartialOrd for Cut {
    fn partial_cmp(&self, other: &Cut) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Choice {
    pub fn of_text(text: &str) -> Choice {
        Choice { texts: [text.into()].into(), ..Choice::default() }
    }

    pub fn of_pattern(pattern: &str) -> Choice {
        match pattern.strip_suffix('*').filter(|prefix| !prefix.contains(['*', '?'])) {
            Some(prefix) => Choice { prefixes: [prefix.into()].into(), ..Choice::default() },
            None => Choice { patterns: [pattern.into()].into(), ..Choice::default() },
        }
    }

    /// The numbers that compare so with `number`. `None` for `!=`, which holds for text too.
    pub fn of_comparison(comparison: Comparison, number: f64) -> Option<Choice> {
        // Adding zero makes one of the two zeros.
        let (before, after) =
            (Cut { number: number + 0.0, is_after: false }, Cut { number: number + 0.0, is_after: true });
        let lowest = Cut { number: f64::NEG_INFINITY, is_after: false };
        let highest = Cut { number: f64::INFINITY, is_after: true };
        let (low, high) = match comparison {
            Comparison::Equal => (before, after),
            Comparison::Less => (lowest, before),
            Comparison::LessOrEqual => (lowest, after),
            Comparison::Greater => (after, highest),
            Comparison::GreaterOrEqual => (before, highest),
            Comparison::NotEqual => return None,
        };
        Some(Choice { ranges: vec![Range { low, high }], ..Choice::default() })
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty() && self.has_only_ranges()
    }

    pub fn has_only_ranges(&self) -> bool {
        self.texts.is_empty() && self.prefixes.is_empty() && self.patterns.is_empty()
    }

    pub fn has_only_texts(&self) -> bool {
        self.ranges.is_empty() && self.prefixes.is_empty() && self.patterns.is_empty()
    }

    /// Call `tidy` after the last.
    pub fn add(&mut self, other: Choice) {
        self.texts.extend(other.texts);
        self.prefixes.extend(other.prefixes);
        self.patterns.extend(other.patterns);
        self.ranges.extend(other.ranges);
    }

    /// Joins the ranges that touch, and leaves out what a prefix covers.
    pub fn tidy(&mut self) {
        self.ranges.sort_unstable();
        self.ranges.dedup_by(|later, earlier| {
            let touches = later.low <= earlier.high;
            if touches {
                earlier.high = earlier.high.max(later.high);
            }
            touches
        });
        if self.prefixes.is_empty() {
            return;
        }
        let mut shortest: Vec<String> = std::mem::take(&mut self.prefixes).into_iter().collect();
        shortest.dedup_by(|later, earlier| later.starts_with(earlier.as_str()));
        self.prefixes = shortest.into_iter().collect();
        self.texts.retain(|text| !has_prefix_of_text(&self.prefixes, text));
        self.patterns.retain(|pattern| !has_prefix_of(&self.prefixes, stem_of(pattern)));
    }

    /// It has at least the values that both have.
    pub fn and(&self, other: &Choice) -> Choice {
        if !self.has_only_ranges() || !other.has_only_ranges() {
            return if self.covers(other) { other.clone() } else { self.clone() };
        }
        let mut both = Choice::default();
        for own in &self.ranges {
            let first = other.ranges.partition_point(|range| range.high <= own.low);
            let overlapping = other.ranges[first..].iter().take_while(|range| range.low < own.high);
            both.ranges
                .extend(overlapping.map(|range| Range { low: own.low.max(range.low), high: own.high.min(range.high) }));
        }
        both
    }

    /// True only if it has every value that `other` has.
    pub fn covers(&self, other: &Choice) -> bool {
        let has_range = |range: &Range| {
            let starting_before = &self.ranges[..self.ranges.partition_point(|own| own.low <= range.low)];
            starting_before.last().is_some_and(|own| own.high >= range.high)
        };
        other.ranges.iter().all(has_range)
            && other.texts.iter().all(|text| self.texts.contains(text) || has_prefix_of_text(&self.prefixes, text))
            && other.prefixes.iter().all(|prefix| has_prefix_of(&self.prefixes, prefix))
            && other.patterns.iter().all(|it| self.patterns.contains(it) || has_prefix_of(&self.prefixes, stem_of(it)))
    }

    /// Its texts and patterns, as globs for a type.
    pub fn globs(&self) -> impl Iterator<Item = String> {
        self.texts.iter().cloned().chain(self.like_patterns())
    }

    /// Whether `globs` accept just what it does.
    pub fn is_said_by_globs(&self) -> bool {
        self.ranges.is_empty() && !self.texts.iter().any(|text| text.contains(['*', '?']))
    }

    fn like_patterns(&self) -> impl Iterator<Item = String> {
        self.prefixes.iter().map(|prefix| format!("{prefix}*")).chain(self.patterns.iter().cloned())
    }

    /// As a condition on `field`, which can stand beside an `and`.
    pub fn to_condition(&self, field: &str) -> String {
        let quoted = |text: &str| json::to_string(&Value::Text(text.into()));
        let (points, spans): (Vec<&Range>, _) =
            self.ranges.iter().partition(|range| range.low.number == range.high.number);
        let values =
            self.texts.iter().map(|text| quoted(text)).chain(points.iter().map(|point| point.low.number.to_string()));
        let mut tests = Vec::new();
        tests.extend(one_or_list(field, ["==", "in"], values.collect()));
        tests.extend(one_or_list(
            field,
            ["like", "like"],
            self.like_patterns().map(|pattern| quoted(&pattern)).collect(),
        ));
        tests.extend(spans.iter().map(|range| range.to_condition(field)));
        if let [only] = &tests[..] { only.clone() } else { format!("({})", tests.join(" or ")) }
    }
}

impl Range {
    fn to_condition(self, field: &str) -> String {
        let above = format!("{field} {} {}", if self.low.is_after { ">" } else { ">=" }, self.low.number);
        let below = format!("{field} {} {}", if self.high.is_after { "<=" } else { "<" }, self.high.number);
        match (self.low.number.is_finite(), self.high.number.is_finite()) {
            (true, true) => format!("{above} and {below}"),
            (true, false) => above,
            (false, true) => below,
            (false, false) => format!("({field} < 0 or {field} >= 0)"),
        }
    }
}

fn one_or_list(field: &str, [for_one, for_list]: [&str; 2], values: Vec<String>) -> Option<String> {
    match &values[..] {
        [] => None,
        [only] => Some(format!("{field} {for_one} {only}")),
        _ => Some(format!("{field} {for_list} [{}]", values.join(", "))),
    }
}

fn stem_of(pattern: &str) -> &str {
    &pattern[..pattern.find(['*', '?']).unwrap_or(pattern.len())]
}

/// None of `prefixes` starts with another, so only the nearest can fit.
fn has_prefix_of(prefixes: &BTreeSet<String>, text: &str) -> bool {
    use std::ops::Bound::{Included, Unbounded};
    prefixes.range::<str, _>((Unbounded, Included(text))).next_back().is_some_and(|prefix| text.starts_with(prefix))
}

/// A text that spells a number also equals that number, in spellings that no prefix of it fits.
fn has_prefix_of_text(prefixes: &BTreeSet<String>, text: &str) -> bool {
    has_prefix_of(prefixes, text) && Value::Text(text.into()).number().is_none()
}
