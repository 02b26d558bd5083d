//! The English names of months and weekdays, whole or abbreviated.

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// From 1 for January.
pub fn month_named(word: &[u8]) -> Option<u8> {
    position_among(&MONTHS, word).map(|position| position as u8 + 1)
}

pub fn is_weekday(word: &[u8]) -> bool {
    position_among(&WEEKDAYS, word).is_some()
}

/// The first name that starts with `word`, which needs at least three letters.
fn position_among(names: &[&str], word: &[u8]) -> Option<usize> {
    if word.len() < 3 {
        return None;
    }
    names
        .iter()
        .position(|name| name.as_bytes().get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word)))
}
