//! A name for a position in the pattern's own terms. Saved state uses it, so the spelling is part
//! of that format, and does not depend on how states or registers are numbered.

use super::Arm;
use super::term::{Frame, Mark, Term};

/// For example `then(window(repeat#(atom0)))`. Each `floor`, `window`, `timer` and `#` has a value,
/// in the order of [`super::Position::registers`]. A window or a timer that is worked out has `due_` in front, and its
/// value is when it ends.
pub fn stored_name(term: &Term) -> String {
    match term {
        Term::Done(marks) => format!("done[{}]", marks_name(marks)),
        Term::Awaiting(atom) => format!("atom{}", atom.0),
        Term::Timer(clock) if clock.is_worked_out() => format!("due_timer{}", clock.duration),
        Term::Timer(clock) => format!("timer{}", clock.duration),
        Term::Sides(sides) => format!("both({})", sides.iter().map(stored_name).collect::<Vec<_>>().join(" ")),
        Term::Inside(frame, inner) => format!("{}({})", frame_name(frame), stored_name(inner)),
    }
}

/// For each value of the position with this name, whether it is the end of a limit.
pub fn values_that_are_ends(name: &str) -> impl Iterator<Item = bool> {
    let has_value =
        |word: &&str| word.contains('#') || ["floor", "window", "timer"].iter().any(|kind| word.contains(kind));
    name.split(['(', ' ']).filter(has_value).map(|word| word.starts_with("due_"))
}

fn frame_name(frame: &Frame) -> String {
    match frame {
        Frame::Then { .. } => "then".into(),
        Frame::Floor(_) => "floor".into(),
        Frame::Deadline(clock) if clock.is_worked_out() => "due_window".into(),
        Frame::Deadline(_) => "window".into(),
        Frame::Unless(_) => "unless".into(),
        Frame::Where(_) => "where".into(),
        Frame::Alternative(arm) => format!("either[{}]", arm_name(*arm)),
        Frame::Marked(marks) => format!("until[{}]", marks_name(marks)),
        Frame::Repetition { optional, arm, .. } => {
            let mut name = String::from(if *optional { "more" } else { "repeat" });
            if frame.counter().is_some() {
                name.push('#');
            }
            if let Some(arm) = arm {
                name += &format!("[{}]", arm_name(*arm));
            }
            name
        }
    }
}

fn marks_name(marks: &[Mark]) -> String {
    let name = |mark: &Mark| match *mark {
        Mark::Veto(atom) => format!("not{}", atom.0),
        Mark::Arm(arm) => arm_name(arm),
    };
    marks.iter().map(name).collect::<Vec<_>>().join(" ")
}

fn arm_name(arm: Arm) -> String {
    format!("race{}.{}", arm.choice, arm.arm)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compile::ids::AtomId;

    #[test]
    fn the_spelling_is_that_of_saved_state() {
        let arm = Arm { choice: 0, arm: 1 };
        let waiting = Term::Inside(Frame::Alternative(arm), Box::new(Term::Awaiting(AtomId(2))));
        let done = Term::Done(vec![Mark::Veto(AtomId(3)), Mark::Arm(arm)]);
        assert_eq!(stored_name(&Term::Sides(vec![waiting, done])), "both(either[race0.1](atom2) done[not3 race0.1])");
    }
}
