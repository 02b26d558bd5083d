//! The literals that a text has to contain if a regular expression is to match it.

use regex_syntax::hir::{Class, Hir, HirKind};

use super::required_literals::{MAX_LITERALS, RequiredLiterals};
use crate::compile::expr::wildcard::Case;
use crate::event::FieldId;

/// The most characters in a class that is spelt out, and the most texts that a sequence is multiplied out to.
const MAX_CLASS: usize = 6;
const MAX_PRODUCT: usize = 16;

/// What is known of the texts that a part of an expression matches.
enum Known {
    /// All of them, folded.
    Texts(Vec<String>),
    Required(RequiredLiterals),
}

impl Known {
    fn required(self, field: FieldId) -> RequiredLiterals {
        match self {
            Known::Texts(texts) => RequiredLiterals::one_of(field, texts.iter().map(String::as_str)),
            Known::Required(required) => required,
        }
    }
}

pub fn of(hir: &Hir, field: FieldId) -> RequiredLiterals {
    known_of(hir, field).required(field)
}

fn known_of(hir: &Hir, field: FieldId) -> Known {
    let nothing = || Known::Required(RequiredLiterals::default());
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => Known::Texts(vec![String::new()]),
        HirKind::Literal(literal) => {
            str::from_utf8(&literal.0).map_or(nothing(), |text| Known::Texts(vec![Case::Ignored.fold(text).into()]))
        }
        HirKind::Class(class) => spell_out(class).map_or(nothing(), Known::Texts),
        HirKind::Capture(capture) => known_of(&capture.sub, field),
        HirKind::Repetition(repetition) if repetition.min == 0 => nothing(),
        HirKind::Repetition(repetition) => Known::Required(of(&repetition.sub, field)),
        HirKind::Concat(parts) => of_sequence(parts, field),
        HirKind::Alternation(parts) if parts.len() > MAX_LITERALS => nothing(),
        HirKind::Alternation(parts) => of_alternatives(parts, field),
    }
}

fn spell_out(class: &Class) -> Option<Vec<String>> {
    let characters: Vec<char> = match class {
        Class::Unicode(class) => class.iter().flat_map(|it| it.start()..=it.end()).take(MAX_CLASS + 1).collect(),
        Class::Bytes(class) => return spell_out(&Class::Unicode(class.to_unicode_class()?)),
    };
    let mut texts: Vec<String> =
        characters.iter().map(|it| Case::Ignored.fold(it.encode_utf8(&mut [0; 4])).into()).collect();
    texts.sort_unstable();
    texts.dedup();
    (characters.len() <= MAX_CLASS).then_some(texts)
}

fn of_sequence(parts: &[Hir], field: FieldId) -> Known {
    let mut finished = Vec::new();
    let mut so_far = vec![String::new()];
    for part in parts {
        match known_of(part, field) {
            Known::Texts(texts) if texts.len() == 1 => so_far.iter_mut().for_each(|start| *start += &texts[0]),
            Known::Texts(texts) if so_far.len() == 1 || so_far.len() * texts.len() <= MAX_PRODUCT => {
                so_far = so_far.iter().flat_map(|start| texts.iter().map(move |end| format!("{start}{end}"))).collect();
            }
            Known::Texts(texts) => finished.push(Known::Texts(std::mem::replace(&mut so_far, texts))),
            required => finished.extend([Known::Texts(std::mem::replace(&mut so_far, vec![String::new()])), required]),
        }
    }
    if finished.is_empty() {
        return Known::Texts(so_far);
    }
    finished.push(Known::Texts(so_far));
    Known::Required(RequiredLiterals::all(finished.into_iter().map(|known| known.required(field))))
}

fn of_alternatives(parts: &[Hir], field: FieldId) -> Known {
    let known: Vec<Known> = parts.iter().map(|part| known_of(part, field)).collect();
    let texts: Option<Vec<&[String]>> =
        known.iter().map(|known| if let Known::Texts(texts) = known { Some(&texts[..]) } else { None }).collect();
    match texts.map(|texts| texts.concat()) {
        Some(texts) if texts.len() <= MAX_LITERALS => Known::Texts(texts),
        _ => Known::Required(RequiredLiterals::any(known.into_iter().map(|known| known.required(field)))),
    }
}
