//! Gives edited rules the state that another engine has built up for them from past events.

use foldhash::HashMap;

use super::format::{SavedRule, Snapshot, SnapshotError};
use super::restore::{INCONSISTENT, add_counts, add_remembered, add_waiting, merge_key_times, set_table};
use crate::compile::{Program, RuleId};
use crate::engine::cascade::Cascade;

/// Which part of a rule's state is taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Adopted {
    /// For a rule that has no state yet.
    Everything,
    LookBehinds,
}

/// `snapshot` is of the same rule text, at the same clock. `parts` has the rules' names.
pub fn adopt(
    cascade: &mut Cascade,
    program: &Program,
    snapshot: Snapshot,
    parts: &HashMap<&str, Adopted>,
) -> Result<(), SnapshotError> {
    let current = RuleId::all().zip(&program.rules).filter(|(_, rule)| rule.is_current());
    let ids: HashMap<&str, RuleId> = current.map(|(id, rule)| (&*rule.name, id)).collect();
    for saved in snapshot.rules {
        let (Some(part), Some(&rule)) = (parts.get(&*saved.name), ids.get(&*saved.name)) else { continue };
        match part {
            Adopted::Everything => adopt_everything(cascade, program, rule, saved).ok_or(INCONSISTENT)?,
            Adopted::LookBehinds => {
                for (own, past) in cascade.rules[rule].look_behinds.iter_mut().zip(&saved.look_behinds) {
                    merge_key_times(own, past);
                }
            }
        }
    }
    Ok(())
}

fn adopt_everything(cascade: &mut Cascade, program: &Program, rule: RuleId, mut saved: SavedRule) -> Option<()> {
    // The past was not reported, so it is not counted. What a limit dropped is still missing, so that is.
    let [.., dropped] = saved.counts;
    (saved.counts, saved.bad_limits, saved.last_overflow) = ([0, 0, 0, 0, dropped], 0, None);
    add_counts(cascade, rule, &saved);
    add_remembered(cascade, program, &saved, (&program.rules[rule], &program.schema), rule, None);
    add_waiting(cascade, program, rule, &saved)?;
    saved.table.as_ref().map_or(Some(()), |table| set_table(cascade, program, rule, table))
}
