//! Makes a failing case as small as it can be while it still fails.

use super::Case;

pub fn shrink(mut case: Case, fails: impl Fn(&Case) -> bool) -> Case {
    let size = |case: &Case| (case.to_string().len(), case.events.len());
    loop {
        let before = size(&case);
        case.events =
            without_slices(case.events.clone(), |events| fails(&Case { events: events.into(), ..case.clone() }));
        let with_words = |words: &[&str]| Case { rules: words.concat(), ..case.clone() };
        let words = without_slices(words(&case.rules), |words| fails(&with_words(words)));
        case = with_words(&without_brackets(words, |words| fails(&with_words(words))));
        for index in 0..case.events.len() {
            let with_fields = |fields: &[_]| {
                let mut simpler = case.clone();
                simpler.events[index].fields = fields.into();
                simpler
            };
            case =
                with_fields(&without_slices(case.events[index].fields.clone(), |fields| fails(&with_fields(fields))));
        }
        if size(&case) == before {
            return case;
        }
    }
}

/// Removes every slice that the failure does not need, long ones first.
fn without_slices<T: Clone>(mut items: Vec<T>, fails: impl Fn(&[T]) -> bool) -> Vec<T> {
    for length in (1..=items.len().min(40)).rev() {
        let mut start = 0;
        while start + length <= items.len() {
            let fewer = [&items[..start], &items[start + length..]].concat();
            if fails(&fewer) {
                items = fewer;
            } else {
                start += 1;
            }
        }
    }
    items
}

/// Removes every pair of brackets that the failure does not need.
fn without_brackets(words: Vec<&str>, fails: impl Fn(&[&str]) -> bool) -> Vec<&str> {
    let mut open = Vec::new();
    for (close, word) in words.iter().enumerate() {
        if word.starts_with('(') {
            open.push(close);
        } else if word.starts_with(')')
            && let Some(open) = open.pop()
        {
            let fewer = [&words[..open], &words[open + 1..close], &[" "], &words[close + 1..]].concat();
            if fails(&fewer) {
                return without_brackets(fewer, fails);
            }
        }
    }
    words
}

/// Words and brackets, each with the space that follows it.
fn words(text: &str) -> Vec<&str> {
    let is_sign = |character| "(){},".contains(character);
    let mut words = Vec::new();
    let mut start = 0;
    for (last, (at, next)) in text.chars().zip(text.char_indices().skip(1)) {
        if !next.is_whitespace() && (last.is_whitespace() || is_sign(last) || is_sign(next)) {
            words.push(&text[start..at]);
            start = at;
        }
    }
    words.push(&text[start..]);
    words
}
