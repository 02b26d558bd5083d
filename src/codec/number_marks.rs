//! Numbers as people write them, with a decimal comma, with marks between thousands, or with an accountant's signs.

use compact_str::CompactString;

use super::raw_field::is_plain_number;
use crate::compile::settings::DecimalMark;

/// As JSON spells it, if `text` is a number with this decimal mark.
pub fn without_marks(text: &str, mark: DecimalMark) -> Option<CompactString> {
    if has_unusual_signs(text) {
        return without_marks(&with_usual_signs(text)?, mark);
    }
    let (decimal, thousands) = match mark {
        DecimalMark::Point => ('.', ','),
        DecimalMark::Comma => (',', '.'),
    };
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once(decimal).map_or((unsigned, None), |(whole, rest)| (whole, Some(rest)));
    // With no fraction, three points are those of an address, and spaces those of a telephone number.
    if fraction.is_none() && (whole.matches('.').count() == 3 || whole.contains(' ')) {
        return None;
    }
    let mut groups = whole.split([thousands, ' ', '\u{a0}', '\u{202f}', '\'', '’']).peekable();
    let first = groups.next()?;
    let mut plain = CompactString::from(&text[..text.len() - unsigned.len() + first.len()]);
    while let Some(group) = groups.next() {
        let is_indian_pair = group.len() == 2 && mark == DecimalMark::Point && groups.peek().is_some();
        if !(1..=3).contains(&first.len()) || (group.len() != 3 && !is_indian_pair) {
            return None;
        }
        plain += group;
    }
    if let Some(fraction) = fraction {
        plain.push('.');
        plain += fraction;
    }
    is_plain_number(&plain).then_some(plain)
}

/// As in `(12)`, `12-`, `+12`, `−12` and `１２`.
#[inline]
pub fn has_unusual_signs(text: &str) -> bool {
    text.starts_with(['(', '+', '−', '－'])
        || text.starts_with(is_wide)
        || text.ends_with('-')
        || text.ends_with(is_wide)
}

/// Whether it is the wide form of a digit or a mark, as East Asian keyboards type it.
fn is_wide(letter: char) -> bool {
    matches!(letter, '，'..='．' | '０'..='９')
}

/// `None` if it would still have unusual ones.
fn with_usual_signs(text: &str) -> Option<String> {
    const WIDE_OFFSET: u32 = '０' as u32 - '0' as u32;
    let narrow =
        |letter: char| if is_wide(letter) { char::from_u32(letter as u32 - WIDE_OFFSET) } else { Some(letter) };
    let text: String = text.chars().map(narrow).collect::<Option<_>>()?;
    let in_brackets = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let usual = match in_brackets.or(text.strip_suffix('-')).or(text.strip_prefix('−')) {
        Some(size) => format!("-{size}"),
        None => text.strip_prefix('+').unwrap_or(&text).into(),
    };
    Some(usual).filter(|usual| !has_unusual_signs(usual))
}
