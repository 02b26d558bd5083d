//! Why a rule fired, or did not. The real engine runs, and this only listens to it.

mod account;
mod funnel;
mod html;
mod listener;
mod steps;
mod story;
mod text;
mod timeline;
mod why;

pub use account::Explanation;
pub use html::STYLE;
use listener::Listener;
pub use timeline::Timeline;

use crate::compile::RuleId;
use crate::engine::Engine;
use crate::optimisations::{Optimisation, Optimisations};

/// What to explain.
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
}

impl Focus {
    /// Indexes skip tests that are bound to fail, and those are what a reader wants to hear of.
    /// The index of attempts stays on for a funnel, which may have very many in one key.
    pub fn optimisations(&self, wanted: Optimisations) -> Optimisations {
        let wanted = wanted.without(Optimisation::RuleIndex);
        if self.key.is_some() || self.sample_keys > 0 { wanted.without(Optimisation::AttemptIndex) } else { wanted }
    }
}

/// The observer that [`explain`] reads.
pub type Explainer = Listener;

/// Ends a run that `explainer` has observed. `inputs` names the inputs that events' origins count.
pub fn explain(explainer: Explainer, engine: &mut Engine, inputs: &[String]) -> Explanation {
    engine.observe_waiting(&explainer);
    explainer.finish(inputs)
}
