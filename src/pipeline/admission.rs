//! What a broker does to a publisher's batch before it takes it. Except in [`refuse_rule_names`], which a run uses too,
//! the plans here have cells for the type and for the whole event.

use crate::codec::{Batch, DecodePlan, Problem, ProblemKind, Reason, Row, excerpt};
use crate::event::time::format_time;
use crate::event::{Cell, Nanos, TextRange};

/// Why a record is rejected, and the remedy.
pub struct Refusal {
    pub cause: String,
    pub help: &'static str,
}

/// Drops the records of an input's first `lines`, and their problems.
pub fn drop_first_lines(batch: &mut Batch, lines: u64) {
    if lines > 0 {
        let kept: Vec<u32> = (0..batch.len() as u32).filter(|row| batch.rows[*row as usize].line > lines).collect();
        batch.reorder(&kept);
        batch.problems.retain(|problem| problem.origin.line > lines);
    }
}

/// Writes the time of arrival into JSON records that had no time, so that subscribers can see it.
pub fn write_arrival_times(batch: &mut Batch, plan: &DecodePlan) {
    let (Some(whole_cell), true) = (plan.whole_cell, batch.from_json) else { return };
    let mut ending = String::new();
    let mut time_of_ending = Nanos::MIN;
    for (index, row) in batch.rows.iter().enumerate().filter(|(_, row)| row.stamped) {
        let whole = &mut batch.cells[index * batch.width + whole_cell];
        let Cell::Json(range) = *whole else { continue };
        if time_of_ending != row.time {
            time_of_ending = row.time;
            ending = format!(r#""time":"{}"}}"#, format_time(row.time));
        }
        let unclosed_length = range.of(&batch.text).trim_end().strip_suffix('}').unwrap_or("{").trim_end().len();
        let start = batch.text.len() as u32;
        batch.text.extend_from_within(range.start as usize..range.start as usize + unclosed_length);
        if unclosed_length > "{".len() {
            batch.text.push(',');
        }
        batch.text.push_str(&ending);
        *whole = Cell::Json(TextRange { start, end: batch.text.len() as u32 });
    }
}

/// Only a rule makes events of its own type. In a run, so may a declaration of the same name.
pub fn refuse_rule_names(batch: &mut Batch, plan: &DecodePlan) {
    if !batch.rows.iter().any(|row| plan.is_derived[row.kind.index()]) {
        return;
    }
    let program = &plan.program;
    let tables: Vec<_> = program.tables().map(|(_, table)| table.kind).collect();
    refuse_rows(batch, plan, Reason::Other, |batch, index| {
        let kind = batch.rows[index].kind;
        if !plan.is_derived[kind.index()]
            || plan.options.refuses_rule_names && program.declarations.iter().any(|it| it.kind == kind)
        {
            return None;
        }
        let name = excerpt(program.schema.type_name(kind)?);
        Some(if tables.contains(&kind) {
            Refusal { cause: format!("its type {name} is the name of a table"), help: "rename the type or the table" }
        } else {
            Refusal { cause: format!("its type {name} is the name of a rule"), help: "rename the type or the rule" }
        })
    });
}

/// Rejects the records whose types the publisher may not send. `refusal` is given each row and its type.
pub fn refuse_forbidden_types(batch: &mut Batch, plan: &DecodePlan, refusal: impl Fn(&Row, &str) -> Option<Refusal>) {
    refuse_rows(batch, plan, Reason::NotPermitted, |batch, index| {
        let (name, _) = plan.name_and_json(&batch.event(index, batch.width));
        refusal(&batch.rows[index], &name)
    });
}

/// Rejects the repeated messages whose copies would take more than `room` bytes, with those before them.
pub fn refuse_repeats_beyond(batch: &mut Batch, plan: &DecodePlan, mut room: usize) {
    if batch.rows.iter().all(|row| row.copies <= 1) {
        return;
    }
    refuse_rows(batch, plan, Reason::OverLimit, |batch, index| {
        let size = size_of_repeats(batch, index, plan);
        if size <= room {
            room -= size;
            return None;
        }
        Some(Refusal {
            cause: "`message repeated` stands for more events than can be taken at once".into(),
            help: "turn off the logger's reduction of repeated messages",
        })
    });
}

/// `refusal` is given each row's index.
fn refuse_rows(
    batch: &mut Batch,
    plan: &DecodePlan,
    reason: Reason,
    mut refusal: impl FnMut(&Batch, usize) -> Option<Refusal>,
) {
    let mut kept = Vec::with_capacity(batch.len());
    for index in 0..batch.len() {
        let Some(Refusal { cause, help }) = refusal(batch, index) else {
            kept.push(index as u32);
            continue;
        };
        let problem = Problem::new(batch.rows[index].line, ProblemKind::Rejected, cause, help);
        batch.problems.push(Problem {
            record: batch.record(index, plan.record_cell.or(plan.whole_cell)),
            reason,
            ..problem
        });
    }
    if kept.len() < batch.len() {
        batch.reorder(&kept);
        batch.problems.sort_by_key(|problem| problem.origin.line);
    }
}

/// The bytes that its events take, and that the copies of the repeated ones will take in a log.
pub fn size_with_repeats(batch: &Batch, plan: &DecodePlan) -> usize {
    batch.size() + (0..batch.len()).map(|index| size_of_repeats(batch, index, plan)).sum::<usize>()
}

fn size_of_repeats(batch: &Batch, index: usize, plan: &DecodePlan) -> usize {
    let copies = batch.rows[index].copies as usize;
    if copies <= 1 {
        return 0;
    }
    let (_, json) = plan.name_and_json(&batch.event(index, batch.width));
    (copies - 1) * (size_of::<Row>() + json.len())
}

/// Keeps as many rejections as there is `room` for, and says how many others there were.
pub fn limit_rejections(batch: &mut Batch, room: &mut usize) -> u64 {
    let before = batch.problems.len();
    batch.problems.retain(|problem| {
        if problem.kind != ProblemKind::Rejected {
            return true;
        }
        let has_room = *room > 0;
        *room = room.saturating_sub(1);
        has_room
    });
    batch.problems.shrink_to_fit();
    (before - batch.problems.len()) as u64
}
