//! What a client is told of a trial that ran.

use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::help::Help;
use crate::server::rules::{RuleCounts, RuleDiagnostic, Severity};

/// It follows a remedy that names one of the command's flags.
pub const WITHOUT_FLAGS: &str = "here, with the rules' `input` block";

#[derive(Serialize, ToSchema)]
pub struct TrialReport {
    #[schema(inline)]
    pub detections: Vec<TrialDetection>,
    /// SVG for people to look at. Its structure may change.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub automaton: Option<String>,
    pub diagnostics: Vec<RuleDiagnostic>,
    /// HTML for people to look at. Its structure may change.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub explanation: Option<String>,
    /// How many of the records were unreadable or late.
    pub left_out: u64,
    pub more_detections: usize,
    #[schema(inline)]
    pub problems: Vec<SampleProblem>,
    pub records: u64,
    /// The one that is drawn and explained.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub rule: Option<String>,
    pub rules: Vec<RuleCounts>,
}

#[derive(Serialize, ToSchema)]
pub struct TrialDetection {
    pub key: String,
    // It stays text, so that its fields keep their order and its numbers every digit.
    #[schema(value_type = Object)]
    pub event: Box<RawValue>,
}

#[derive(Serialize, ToSchema)]
pub struct SampleProblem {
    /// Null if it concerns all the samples.
    file: Option<String>,
    help: Option<String>,
    /// Null if it concerns the whole sample.
    line: Option<u64>,
    message: String,
    #[schema(inline)]
    severity: Severity,
}

impl SampleProblem {
    /// `place` is the sample's name and the line, of which 0 stands for the whole sample.
    pub fn new(severity: Severity, place: Option<(&str, u64)>, cause: &str, help: &Help) -> SampleProblem {
        SampleProblem {
            file: place.map(|(name, _)| name.into()),
            help: if help.is_empty() { None } else { Some(help.without_flags(WITHOUT_FLAGS)) },
            line: place.map(|(_, line)| line).filter(|line| *line > 0),
            message: cause.into(),
            severity,
        }
    }
}
