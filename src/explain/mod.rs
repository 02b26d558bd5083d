//! Why a rule fired, or did not. The real engine runs, and this only observes it.
//!
//! `explainer` gets the engine's notes, and `record` sorts each rule's into a `funnel` and each chosen key's `story`.
//! `describe` puts those into words, as a `report`, which `text` and `html` lay out.

mod describe;
mod explainer;
mod focus;
mod format;
mod funnel;
mod html;
mod input_account;
mod record;
mod report;
mod steps;
mod story;
mod text;
mod timeline;
mod why_false;
mod wording;

pub use explainer::Explainer;
pub use focus::Focus;
pub use html::STYLE;
pub use input_account::InputAccount;
pub use report::Explanation;
pub use timeline::{Timeline, absent_types};

use crate::engine::Engine;

/// Ends a run that `explainer` has observed. `inputs` has the name of each input that an event can come from.
pub fn explain(explainer: Explainer, engine: &mut Engine, inputs: &[String]) -> Explanation {
    engine.observe_waiting(&explainer);
    explainer.finish(inputs)
}
