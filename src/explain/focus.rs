//! Which rules and keys to explain.

use crate::compile::RuleId;
use crate::event::Nanos;
use crate::optimisations::{Optimisation, Optimisations};

#[derive(Clone, Debug, Default)]
pub struct Focus {
    /// Just this rule.
    pub rule: Option<RuleId>,
    /// Just this key, with its story. The parts of a key are joined by commas.
    pub key: Option<String>,
    /// With no key: tell the stories of this many of each rule's keys, the first that it meets.
    pub sample_keys: usize,
    /// The most entries of one story to keep. The middle of a longer one is left out.
    pub story_length: usize,
    /// A story that is too long keeps the part around this time, in place of its end.
    pub around: Option<Nanos>,
}

impl Focus {
    /// A page has room for longer stories than a screen, and with no key it tells a few keys'.
    pub fn for_page(key: Option<String>) -> Focus {
        Focus { rule: None, key, sample_keys: 4, story_length: 200, around: None }
    }

    pub fn for_screen(key: Option<String>) -> Focus {
        Focus { rule: None, key, sample_keys: 0, story_length: 40, around: None }
    }

    /// Turns the indexes off: they skip tests that are bound to fail, and those are what a reader wants to see.
    /// The index of attempts stays on if there are no stories, since one key may have very many attempts.
    pub fn optimisations(&self, wanted: Optimisations) -> Optimisations {
        let wanted = wanted.without(Optimisation::RuleIndex);
        if self.key.is_some() || self.sample_keys > 0 { wanted.without(Optimisation::AttemptIndex) } else { wanted }
    }
}
