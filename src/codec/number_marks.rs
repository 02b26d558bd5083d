//! Numbers as people write them, with a decimal comma or with marks between thousands.

use compact_str::CompactString;

use super::raw_field::is_plain_number;
use crate::compile::settings::DecimalMark;

/// As JSON spells it, if `text` is a number with this decimal mark.
pub fn without_marks(text: &str, mark: DecimalMark) -> Option<CompactString> {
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
