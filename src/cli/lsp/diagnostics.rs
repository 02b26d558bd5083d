//! The diagnostics that the editor is shown.

use std::collections::BTreeMap;

use lsp_types::{DiagnosticRelatedInformation, DiagnosticSeverity, PublishDiagnosticsParams, Url};

use super::documents::Documents;
use super::rule_set::RuleSet;
use crate::syntax::{Diagnostic, Severity};

/// What the editor was last sent for each file.
#[derive(Default)]
pub struct Published(BTreeMap<Url, PublishDiagnosticsParams>);

impl Published {
    /// What to send for each file whose text or diagnostics have changed, or that is no longer in any open set.
    pub fn update(&mut self, documents: &mut Documents) -> Vec<PublishDiagnosticsParams> {
        let mut current = BTreeMap::new();
        for set in documents.rule_sets() {
            for (number, file) in (0..).zip(&set.files) {
                let own = set.analysis.diagnostics.iter().filter(|diagnostic| diagnostic.span.file == number);
                let diagnostics = own.map(|diagnostic| converted(&set, diagnostic)).collect();
                current.insert(
                    file.uri.clone(),
                    PublishDiagnosticsParams::new(file.uri.clone(), diagnostics, file.version),
                );
            }
        }
        let gone = self.0.keys().filter(|uri| !current.contains_key(uri));
        let mut changes: Vec<_> =
            gone.map(|uri| PublishDiagnosticsParams::new(uri.clone(), Vec::new(), None)).collect();
        changes.extend(current.values().filter(|params| self.0.get(&params.uri) != Some(params)).cloned());
        self.0 = current;
        changes
    }
}

pub fn converted(set: &RuleSet, diagnostic: &Diagnostic) -> lsp_types::Diagnostic {
    let related = diagnostic
        .related
        .iter()
        .map(|(span, label)| DiagnosticRelatedInformation { location: set.location(*span), message: label.clone() });
    lsp_types::Diagnostic {
        range: set.range(diagnostic.span),
        severity: Some(match diagnostic.severity {
            Severity::Error => DiagnosticSeverity::ERROR,
            Severity::Warning => DiagnosticSeverity::WARNING,
            Severity::Note => DiagnosticSeverity::INFORMATION,
        }),
        source: Some("cantab".into()),
        message: match &diagnostic.help {
            Some(help) => format!("{}\nhelp: {help}", diagnostic.message),
            None => diagnostic.message.clone(),
        },
        related_information: Some(related.collect()),
        ..lsp_types::Diagnostic::default()
    }
}
