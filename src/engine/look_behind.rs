//! A `not` at the start of a pattern: no attempt begins if its event was seen a short time before.

use super::observer::Note;
use super::reporter::Reporter;
use super::state::history::{History, TakenEvents};
use super::turn::Turn;
use crate::event::Event;

/// Remembers the event for later look-behinds. If it `opens` an attempt, this says whether they allow that.
pub fn check(
    turn: &Turn<'_>,
    event: &Event<'_>,
    key: &str,
    mut opens: bool,
    history: &History,
    reporter: &mut Reporter<'_>,
) -> bool {
    let began = event.header.began;
    if opens && began < turn.now {
        for seen in &mut reporter.state.look_behinds {
            seen.allow_for_interval(turn.now.saturating_sub(began));
        }
    }
    // A time that would have blocked the attempt may have been swept out.
    let mut is_unsure = false;
    for (index, behind) in turn.rule.definition.look_behinds.iter().enumerate() {
        let fits = turn.fits(behind.atom, &TakenEvents::default(), history);
        let seen = &mut reporter.state.look_behinds[index];
        match seen.expiry_for(key) {
            Some(expiry) if opens && began <= expiry => {
                turn.note(|| Note::Blocked { look_behind: index, seen: seen.times[key] });
                opens = false;
            }
            Some(_) => {}
            None => is_unsure |= began <= seen.forgotten_until,
        }
        if fits {
            let dropped = seen.remember(key, turn.now, reporter.max_attempts);
            reporter.count_dropped(turn.rule.id(), dropped);
        }
    }
    if opens && is_unsure {
        reporter.count_dropped(turn.rule.id(), 1);
    }
    opens
}
