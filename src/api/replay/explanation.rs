//! A replay that says why rules fired, or did not.

use std::fmt;
use std::sync::Arc;

use super::results::Results;
use super::{Input, Replay};
use crate::api::{Error, ErrorKind};
use crate::compile::{CompileOptions, Program, RuleId};
use crate::engine::Engine;
use crate::explain::{self, Explainer, Focus};
use crate::pipeline::MatchStage;
use crate::syntax::{did_you_mean, quote};

/// What [`Replay::explain`] gives. It prints as the text of `cantab explain`.
#[derive(Clone, Debug)]
pub struct Explanation {
    text: String,
    html: String,
}

impl Explanation {
    /// One self-contained page, with timelines, as `cantab explain --html` writes. It has no script.
    pub fn html(&self) -> &str {
        &self.html
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)
    }
}

impl Replay {
    /// How far the attempts got, and what ended them: of one rule or of all, and for one key or for all. The parts of a
    /// key are joined by commas.
    pub fn explain(&self, input: Input<'_>, rule: Option<&str>, key: Option<&str>) -> Result<Explanation, Error> {
        let mut focus = Focus::for_page(key.map(String::from));
        let options = CompileOptions { optimisations: focus.optimisations(Default::default()), ..Default::default() };
        let sources = self.rules.plan.program.sources.clone();
        let mut program = Program::new(sources, &options).map_err(|refusal| Error::of_rules(&refusal))?;
        if let Some(name) = rule {
            program = program.subprogram_for(&[find_rule(&program, name)?]).unwrap_or(program);
            focus.rule = Some(find_rule(&program, name)?);
        }
        let program = Arc::new(program);
        let engine = Engine::new(Arc::clone(&program), self.rules.limits);
        let explainer = Explainer::new(Arc::clone(&program), focus);
        let mut stage = MatchStage::observed(engine, explainer, Results::new(self, &program));
        let warnings = self.run(input, &program, &mut stage)?;
        let mut explanation = explain::explain(stage.observer, &mut stage.engine, &stage.output.account.names);
        explanation.warnings.extend(warnings);
        Ok(Explanation { text: explanation.to_text(false), html: explanation.to_html() })
    }
}

fn find_rule(program: &Program, name: &str) -> Result<RuleId, Error> {
    program.rule_named(name).filter(|id| !program.rules[*id].is_table()).ok_or_else(|| {
        let names = program.rules.iter().filter(|rule| !rule.is_table()).map(|rule| rule.name.as_str());
        let listed = || format!("the rules are {}", Vec::from_iter(names.clone().take(20).map(quote)).join(", "));
        let help = did_you_mean(name, names.clone()).unwrap_or_else(listed);
        Error::new(ErrorKind::UnknownRule, format!("there is no rule {}; {help}", quote(name)))
    })
}
