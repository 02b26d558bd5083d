//! Counts the years through the rotated files of a log whose stamps have none, as if they were one file.

use super::options::InputSpec;
use super::pool::Pool;
use super::pulled::PulledOptions;
use crate::clock::wall_clock;
use crate::connectors::Reporter;
use crate::connectors::file::Start;
use crate::pipeline::{DateScan, DateState, year_chosen};

/// What each file of a log starts with. `log` has their numbers among `specs`, oldest first. It gives none if their
/// stamps have years, run backwards, or were counted by an earlier run.
pub fn dates_of_files(
    log: &[usize],
    specs: &[(InputSpec, Option<Start>)],
    pool: &mut Pool,
    reporter: &Reporter,
) -> Option<Vec<DateState>> {
    if log.iter().any(|input| specs[*input].1.as_ref().is_some_and(|start| start.bookmark.dates.first_year.is_some())) {
        return None;
    }
    let mut scan = DateScan::default();
    let mut years_before = Vec::new();
    for &input in log {
        years_before.push(scan.years());
        let path = specs[input].0.file_path().map(Into::into);
        let file = PulledOptions {
            input: input as u32,
            path,
            is_file: true,
            sorts: false,
            sort_budget: 0,
            start: None,
            dates: None,
        };
        let mut own = DateScan::default();
        let mut has_records = false;
        file.scan(pool, &mut |batch| {
            scan.observe(batch);
            own.observe(batch);
            has_records |= !batch.is_empty();
            !has_records || scan.lacks_years()
        });
        if has_records && !scan.lacks_years() || own.runs_backwards() {
            return None;
        }
    }
    let name = pool.plan().input_name(log[0] as u32);
    let plan = pool.plan().for_input(name);
    let first_year = scan.first_year(plan, wall_clock())?;
    if plan.settings.year.is_none() {
        let note = year_chosen(0, first_year);
        reporter.note(&format!("{name}: {}", note.cause), &note.help.to_string());
    }
    Some(
        years_before
            .into_iter()
            .map(|years| DateState { first_year: Some(first_year), years, ..DateState::default() })
            .collect(),
    )
}
