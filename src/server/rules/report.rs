//! What clients are told about rules.

use serde::Serialize;
use utoipa::ToSchema;

use crate::compile::Program;
use crate::engine::{Finishing, Tally};
use crate::event::time::format_time;
use crate::syntax::{Diagnostic, Sources};

#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Diagnostic)]
pub struct RuleDiagnostic {
    column: u64,
    file: String,
    help: Option<String>,
    /// In characters.
    length: usize,
    line: u64,
    message: String,
    #[schema(inline)]
    severity: Severity,
}

impl RuleDiagnostic {
    pub fn list(diagnostics: &[Diagnostic], sources: &Sources) -> Vec<RuleDiagnostic> {
        diagnostics.iter().map(|diagnostic| RuleDiagnostic::new(diagnostic, sources)).collect()
    }

    pub fn warnings_of(program: &Program) -> Vec<RuleDiagnostic> {
        RuleDiagnostic::list(&program.warnings, &program.sources)
    }

    fn new(diagnostic: &Diagnostic, sources: &Sources) -> RuleDiagnostic {
        let (file, line, column) = sources.place(diagnostic.span);
        RuleDiagnostic {
            column: column as u64,
            file: file.into(),
            help: diagnostic.help.as_ref().map(ToString::to_string),
            length: sources.snippet(diagnostic.span).chars().count(),
            line: line as u64,
            message: diagnostic.message.clone(),
            severity: if diagnostic.is_error() { Severity::Error } else { Severity::Warning },
        }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = Rule)]
pub struct RuleCounts {
    /// Those that are waiting.
    attempts: u64,
    /// Times that an attempt could not work out a limit.
    bad_limits: u64,
    detections: u64,
    /// Attempts given up at the limit.
    dropped: u64,
    /// Events that fitted but lacked a key field.
    keyless: u64,
    name: String,
    private: bool,
    /// Present for a table, whose `detections` are its changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    rows: Option<u64>,
    /// Detections that `suppress` dropped.
    suppressed: u64,
}

impl RuleCounts {
    /// `tallies` are in the order of the program's current rules.
    pub fn list<'t>(program: &Program, tallies: impl IntoIterator<Item = &'t Tally>) -> Vec<RuleCounts> {
        let mut counts = Vec::new();
        for (rule, tally) in program.current_rules().zip(tallies) {
            counts.push(RuleCounts {
                attempts: tally.waiting,
                bad_limits: tally.bad_limits,
                detections: tally.detections,
                dropped: tally.dropped,
                keyless: tally.keyless,
                suppressed: tally.suppressed,
                name: rule.name.clone(),
                private: rule.private,
                rows: rule.is_table().then_some(tally.rows),
            });
        }
        counts
    }
}

/// An earlier version of a rule, whose attempts are still waiting.
#[derive(Serialize, ToSchema)]
pub struct EarlierVersion {
    attempts: u64,
    rule: String,
    /// The last of them has ended by then. It is null if the rule sets no limit.
    #[schema(format = DateTime)]
    until: Option<String>,
}

impl EarlierVersion {
    pub fn list(finishing: &[Finishing]) -> Vec<EarlierVersion> {
        let describe = |Finishing { rule, attempts, until, .. }: &Finishing| EarlierVersion {
            attempts: *attempts,
            rule: rule.clone(),
            until: until.map(format_time),
        };
        finishing.iter().map(describe).collect()
    }
}
