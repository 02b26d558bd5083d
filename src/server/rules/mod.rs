//! The rules of a running broker: compiling them, replacing them, and describing them to clients.

mod compile;
mod files;
mod last_edited;
mod report;
mod table_files;
mod update;
mod warming;
mod widening;

pub use self::compile::{InvalidRules, checksum, compile};
pub use self::files::RuleFileLoader;
pub use self::report::{EarlierVersion, RuleCounts, RuleDiagnostic, Severity};
pub use self::table_files::TableFileLoader;
pub use self::update::{Origin, Replaced, Replacement, RuleUpdater};
pub use self::warming::WarmingReport;
