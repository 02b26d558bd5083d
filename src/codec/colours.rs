//! The codes with which programs colour their output on a terminal, and which often end up in their logs.

const ESCAPE: char = '\x1b';

pub fn has_codes(text: &str) -> bool {
    memchr::memchr(ESCAPE as u8, text.as_bytes()).is_some()
}

/// Other escape sequences stay.
pub fn without_codes(text: &str) -> String {
    let mut pieces = text.split(ESCAPE);
    let mut plain = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let is_parameter = |letter: char| letter.is_ascii_digit() || letter == ';';
        match piece.strip_prefix('[').and_then(|code| code.trim_start_matches(is_parameter).strip_prefix('m')) {
            Some(rest) => plain += rest,
            None => plain.extend([ESCAPE].into_iter().chain(piece.chars())),
        }
    }
    plain
}

/// Whether a rule file or a regular expression spells the escape character, and so expects to find it.
pub fn is_expected_by(text: &str) -> bool {
    let lower = text.to_ascii_lowercase();
    ["\x1b", r"\x1b", r"\x{1b}", r"\u{1b}", r"\u001b"].iter().any(|spelling| lower.contains(spelling))
}
