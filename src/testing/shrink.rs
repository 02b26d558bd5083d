//! Makes a failing case as small as it can be while it still fails.

use super::Case;

pub fn shrink(mut case: Case, fails: impl Fn(&Case) -> bool) -> Case {
    let size = |case: &Case| (case.to_string().len(), case.events.len());
    loop {
        let before = size(&case);
        case.events =
            without_runs(case.events.clone(), |events| fails(&Case { events: events.into(), ..case.clone() }));
        let with_words = |words: &[&str]| Case { rules: words.concat(), ..case.clone() };
        let words = without_runs(words(&case.rules), |words| fails(&with_words(words)));
        case = with_words(&without_brackets(words, |words| fails(&with_words(words))));
        for index in 0..case.events.len() {
            let with_fields = |fields: &[_]| {
                let mut simpler = case.clone();
                simpler.events[index].fields = fields.into();
                simpler
            };
            case = with_fields(&without_runs(case.events[index].fields.clone(), |fields| fails(&with_fields(fields))));
        }
        if size(&case) == before {
            return case;
        }
    }
}

/// Removes every run of neighbours that the failure does not need, long runs first.
fn without_runs<T: Clone>(mut items: Vec<T>, fails: impl Fn(&[T]) -> bool) -> Vec<T> {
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

fn without_brackets(words: Vec<&str>, fails: impl Fn(&[&str]) -> bool) -> Vec<&str> {
    let mut open = Vec::new();
    for (close, word) in words.iter().enumerate() {
        if word.starts_with('(') {
            open.push(close);
        } else if let Some(open) = open.pop_if(|_| word.starts_with(')')) {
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
    let pairs = text.chars().zip(text.char_indices().skip(1));
    let breaks = pairs
        .filter(|&(last, (_, next))| !next.is_whitespace() && (last.is_whitespace() || is_sign(last) || is_sign(next)));
    let bounds: Vec<usize> = [0].into_iter().chain(breaks.map(|(_, (at, _))| at)).chain([text.len()]).collect();
    bounds.windows(2).map(|pair| &text[pair[0]..pair[1]]).collect()
}
