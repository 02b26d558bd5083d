//! Makes many terms few. Merging and covering keep what they accept as it is, and widening adds to it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::choice::Choice;
use super::term::{TYPE, Term};

/// As many as one subscription's condition may read, with the type.
const MAX_FIELDS: usize = 64;
/// After this many comparisons the other terms are kept, covered or not.
const MAX_COMPARISONS: usize = 5_000_000;
const BETWEEN_TERMS: &str = " or ";

/// The result takes at most `max_bytes` as a condition. Also says whether that needed widening.
pub fn reduce(mut terms: Vec<Term>, max_bytes: usize) -> (Vec<Term>, bool) {
    let mut is_widened = drop_rarest_fields(&mut terms);
    loop {
        // Covering comes first too, since a merged term is covered less often than its parts.
        terms = drop_covered(merge(drop_covered(terms)));
        if terms.iter().map(|term| term.to_string().len() + BETWEEN_TERMS.len()).sum::<usize>() <= max_bytes
            || terms.iter().all(Term::accepts_all)
        {
            return (terms, is_widened);
        }
        drop_longest_tests(&mut terms);
        is_widened = true;
    }
}

/// Joins the terms that differ in one field alone. Ranges go first, so that `symbol and price` is grouped by symbol.
fn merge(mut terms: Vec<Term>) -> Vec<Term> {
    let order = |(field, choice): (&String, &Choice)| (!choice.has_only_ranges(), field == TYPE, field.clone());
    let fields: BTreeSet<_> = terms.iter().flat_map(|term| term.fields.iter().map(order)).collect();
    for (.., field) in fields {
        let mut groups: BTreeMap<Term, Choice> = BTreeMap::new();
        for mut term in terms.extract_if(.., |term| term.fields.contains_key(&field)) {
            let choice = term.fields.remove(&field).expect("it has the field");
            groups.entry(term).or_default().add(choice);
        }
        for (mut term, mut choice) in groups {
            choice.tidy();
            term.fields.insert(field.clone(), choice);
            terms.push(term);
        }
    }
    terms
}

/// The result is in order, whatever that of `terms` was.
fn drop_covered(mut terms: Vec<Term>) -> Vec<Term> {
    terms.sort_unstable();
    terms.dedup();
    // A term that lists a field's texts can cover only those that have one of them, so it is filed under each.
    let mut by_text: HashMap<(&str, &str), Vec<usize>> = HashMap::new();
    let mut unfiled = Vec::new();
    for (index, term) in terms.iter().enumerate() {
        let listing = term.fields.iter().filter(|(_, choice)| choice.has_only_texts());
        match listing.min_by_key(|(field, _)| *field == TYPE) {
            Some((field, choice)) => {
                choice.texts.iter().for_each(|text| by_text.entry((field, text)).or_default().push(index))
            }
            None => unfiled.push(index),
        }
    }
    let mut is_kept = vec![true; terms.len()];
    let mut comparisons = 0;
    for (index, term) in terms.iter().enumerate() {
        let keys =
            term.fields.iter().filter_map(|(field, choice)| Some((field.as_str(), choice.texts.first()?.as_str())));
        let mut candidates = unfiled.iter().chain(keys.filter_map(|key| by_text.get(&key)).flatten());
        is_kept[index] = !candidates.any(|&other| {
            comparisons += 1;
            other != index && is_kept[other] && terms[other].covers(term)
        });
        if comparisons > MAX_COMPARISONS {
            break;
        }
    }
    terms.into_iter().zip(is_kept).filter_map(|(term, is_kept)| is_kept.then_some(term)).collect()
}

/// Says whether there were too many.
fn drop_rarest_fields(terms: &mut [Term]) -> bool {
    let mut uses: BTreeMap<&String, usize> = BTreeMap::new();
    for term in terms.iter() {
        for field in term.fields.keys().chain(term.others.iter().flat_map(|other| &other.fields)) {
            *uses.entry(field).or_default() += 1;
        }
    }
    let mut fields = Vec::from_iter(uses);
    fields.sort_by_key(|(field, uses)| (*field != TYPE, std::cmp::Reverse(*uses)));
    let dropped: BTreeSet<String> = fields.into_iter().skip(MAX_FIELDS).map(|(field, _)| field.clone()).collect();
    for term in terms {
        term.fields.retain(|field, _| !dropped.contains(field));
        term.others.retain(|other| other.fields.is_disjoint(&dropped));
    }
    !dropped.is_empty()
}

/// Drops all tests of the field whose tests are the longest together, or else all the other tests. The type goes last.
fn drop_longest_tests(terms: &mut [Term]) {
    let mut bytes: BTreeMap<Option<String>, usize> = BTreeMap::new();
    for term in terms.iter() {
        for (field, choice) in &term.fields {
            *bytes.entry(Some(field.clone())).or_default() += choice.to_condition(field).len();
        }
        for other in &term.others {
            *bytes.entry(None).or_default() += other.text.len();
        }
    }
    let longest = bytes.into_iter().max_by_key(|(field, bytes)| (field.as_deref() != Some(TYPE), *bytes));
    for term in terms {
        match &longest {
            Some((Some(field), _)) => _ = term.fields.remove(field),
            _ => term.others.clear(),
        }
    }
}
