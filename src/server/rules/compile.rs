//! Compiles rule text for the broker.

use std::fmt::Display;
use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::report::RuleDiagnostic;
use crate::broker;
use crate::codec::DecodePlan;
use crate::compile::Program;
use crate::server::config::Config;
use crate::syntax::{Diagnostic, Sources, render};

/// Rules that cannot run.
#[derive(Debug, thiserror::Error, Serialize, ToSchema)]
#[error("{error}")]
pub struct InvalidRules {
    #[schema(required = false)]
    pub diagnostics: Vec<RuleDiagnostic>,
    /// As `cantab check` prints it.
    pub error: String,
}

impl InvalidRules {
    pub fn new(diagnostics: &[Diagnostic], sources: &Sources) -> InvalidRules {
        InvalidRules {
            diagnostics: RuleDiagnostic::list(diagnostics, sources),
            error: render(diagnostics, sources, false).trim_end().into(),
        }
    }

    /// For a fault that is at no one place in the text.
    pub fn with_no_place(cause: impl Display) -> InvalidRules {
        InvalidRules { diagnostics: Vec::new(), error: cause.to_string() }
    }
}

pub fn compile(sources: Sources, config: &Config) -> Result<Arc<DecodePlan>, InvalidRules> {
    let program = Program::new(sources, &config.compile)
        .map_err(|refusal| InvalidRules::new(&refusal.diagnostics, &refusal.sources))?;
    broker::plan(program, config.decode.clone()).map_err(InvalidRules::with_no_place)
}

/// Covers the texts and not their paths, so that moving the files changes nothing.
pub fn checksum(sources: &Sources) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    for (_, text) in sources.files() {
        hasher.update(text.as_bytes());
    }
    hasher.finalize()
}
