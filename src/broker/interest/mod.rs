//! A broker's interest: one filter that accepts every event which its rules or its subscribers could take. It may be
//! too wide, and is never too narrow.
//!
//! ```text
//! rules, filters -> derive -> Terms -> reduce (merge, cover, widen) -> Interest, as globs and a condition
//! ```

mod choice;
mod derive;
mod reduce;
mod term;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use self::derive::{terms_of_declarations, terms_of_filter, terms_of_rules};
pub use self::term::Term;
use super::access::globs::Globs;

/// Within what one subscription's condition may have.
const MAX_CONDITION_BYTES: usize = 1_000_000;

/// It is in the form of a subscription's terms.
#[derive(Clone, Debug, PartialEq)]
pub struct Interest {
    /// Globs. There are none if nothing is wanted.
    pub types: Vec<String>,
    pub condition: Option<String>,
    /// Some tests were left out to keep it within its limits.
    pub is_widened: bool,
}

impl Interest {
    pub fn of(terms: Vec<Term>) -> Interest {
        Interest::within(terms, MAX_CONDITION_BYTES)
    }

    fn within(terms: Vec<Term>, max_bytes: usize) -> Interest {
        let (terms, is_widened) = reduce::reduce(terms, max_bytes);
        let types = listed_types(&terms);
        let is_said_by_types =
            terms.iter().any(Term::accepts_all) || types.is_some() && terms.iter().all(Term::tests_only_type);
        let condition = (!is_said_by_types).then(|| Vec::from_iter(terms.iter().map(Term::to_string)).join(" or "));
        Interest { types: types.unwrap_or_else(|| vec!["*".into()]), condition, is_widened }
    }
}

/// `None` if a list of globs cannot say just those.
fn listed_types(terms: &[Term]) -> Option<Vec<String>> {
    let mut globs = BTreeSet::new();
    for term in terms {
        globs.extend(term.types()?.globs());
    }
    let globs = Vec::from_iter(globs);
    let is_spelt_right = |list: Globs| list.iter().eq(globs.iter().map(String::as_str));
    (globs.is_empty() || Globs::parse(&globs.join(",")).is_ok_and(is_spelt_right)).then_some(globs)
}
