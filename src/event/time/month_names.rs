//! The names of months and weekdays, whole or abbreviated.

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

/// German, French, Spanish, Italian, Portuguese, Dutch and the Scandinavian languages, where those differ from English.
const OTHER_MONTHS: [&[&str]; 12] = [
    &["januari", "jänner", "janvier", "enero", "gennaio", "janeiro"],
    &["februari", "février", "fevrier", "febrero", "febbraio", "fevereiro"],
    &["märz", "maerz", "mrz", "mars", "marzo", "março", "maart", "mrt", "marts"],
    &["avril", "abril", "aprile"],
    &["mayo", "maggio", "maio", "mei", "maj"],
    &["juni", "juin", "junio", "giugno", "junho"],
    &["juli", "juillet", "julio", "luglio", "julho"],
    &["août", "aout", "agosto", "augustus", "augusti"],
    &["septembre", "septiembre", "settembre", "setembro"],
    &["oktober", "octobre", "octubre", "ottobre", "outubro"],
    &["novembre", "noviembre", "novembro"],
    &["dezember", "décembre", "decembre", "diciembre", "dicembre", "dezembro", "desember"],
];

/// From 1 for January.
pub fn english_month(word: &[u8]) -> Option<u8> {
    position_among(&MONTHS, word).map(|position| position as u8 + 1)
}

/// The same in any of the languages. An abbreviation has to fit just one month.
pub fn month_named(word: &str) -> Option<u8> {
    english_month(word.as_bytes()).or_else(|| {
        let word = Some(word).filter(|word| word.len() >= 3)?.to_lowercase();
        let mut fitting = (1..).zip(OTHER_MONTHS).filter(|(_, names)| names.iter().any(|name| name.starts_with(&word)));
        let (month, _) = fitting.next()?;
        fitting.next().is_none().then_some(month)
    })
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
