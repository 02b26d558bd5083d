//! A name for a position in the pattern's own terms. Saved state uses it, so the spelling is part
//! of that format, and does not depend on how states or registers are numbered.

use super::Lane;
use super::term::{Frame, Mark, Term};

/// For example `then(window(repeat#(atom0)))`. Each `floor`, `window`, `timer` and `#` has a value,
/// in the order of [`super::Position::registers`].
pub fn outline(term: &Term) -> String {
    let joined = |parts: &mut dyn Iterator<Item = String>| parts.collect::<Vec<_>>().join(" ");
    let lane = |Lane { race, lane }: Lane| format!("race{race}.{lane}");
    let marks = |marks: &[Mark]| {
        joined(&mut marks.iter().map(|mark| match *mark {
            Mark::Veto(atom) => format!("not{atom}"),
            Mark::Lane(own) => lane(own),
        }))
    };
    match term {
        Term::Done(pending) => format!("done[{}]", marks(pending)),
        Term::Awaiting(atom) => format!("atom{atom}"),
        Term::Timer(clock) => format!("timer{}", clock.duration),
        Term::Sides(sides) => format!("both({})", joined(&mut sides.iter().map(outline))),
        Term::Inside(frame, inner) => {
            let name = match frame {
                Frame::Then { .. } => "then".into(),
                Frame::Floor(_) => "floor".into(),
                Frame::Deadline(_) => "window".into(),
                Frame::Unless(_) => "unless".into(),
                Frame::Where(_) => "where".into(),
                Frame::Alternative(own) => format!("either[{}]", lane(*own)),
                Frame::Marked(pending) => format!("until[{}]", marks(pending)),
                Frame::Repetition { optional, lane: own, .. } => {
                    let counted = if frame.counter().is_some() { "#" } else { "" };
                    let own = own.map(|own| format!("[{}]", lane(own))).unwrap_or_default();
                    format!("{}{counted}{own}", if *optional { "more" } else { "repeat" })
                }
            };
            format!("{name}({})", outline(inner))
        }
    }
}
