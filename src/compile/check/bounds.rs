//! What bounds each rule's state: how long an attempt can go on.

use super::shape::may_be_empty;
use crate::compile::rule::{AtomId, Pattern, Report, Rule, Select};
use crate::event::Nanos;
use crate::event::time::format_span;
use crate::syntax::{Diagnostic, Diagnostics, quote};

/// From the tightest bound to the loosest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Life {
    AtMost(Nanos),
    /// For as long as repetitions keep coming.
    WhileFed,
    /// Waiting for this atom.
    Endless(AtomId),
}

impl Life {
    const NONE: Life = Life::AtMost(0);

    fn then(self, next: Life) -> Life {
        match (self, next) {
            (Life::AtMost(a), Life::AtMost(b)) => Life::AtMost(a.saturating_add(b)),
            (Life::Endless(_), _) => self,
            _ => self.max(next),
        }
    }

    fn times(self, count: u32) -> Life {
        match self {
            _ if count == 0 => Life::NONE,
            Life::AtMost(each) => Life::AtMost(each.saturating_mul(count.into())),
            _ => self,
        }
    }
}

#[derive(Clone, Copy)]
struct Position {
    /// The attempt begins with this part's first event, so it does not wait for that.
    opening: bool,
    /// Once this part is complete, something is sure to end its other ways on.
    closed: bool,
    /// Choices are races, as they are unless `select any` lets the losers go on.
    races: bool,
}

fn life_of_attempts(rule: &Rule) -> Life {
    let closed = rule.report != Report::All;
    life(&rule.pattern, Position { opening: true, closed, races: rule.select != Select::Any })
}

fn life(pattern: &Pattern, at: Position) -> Life {
    let later = Position { opening: false, ..at };
    match pattern {
        Pattern::Atom(id) if !at.opening => Life::Endless(*id),
        Pattern::Atom(_) | Pattern::Not(_) => Life::NONE,
        Pattern::Wait(timer) => Life::AtMost(timer.nanos),
        Pattern::Within(body, limit) => life(body, at).min(Life::AtMost(limit.nanos)),
        Pattern::Unless(body, _) => life(body, at),
        Pattern::Where(body, _) => life(body, Position { closed: false, ..at }),
        Pattern::Chain(links) => {
            let (mut total, mut closed) = (Life::NONE, at.closed);
            for (index, link) in links.iter().enumerate().rev() {
                total = life(&link.step, Position { opening: at.opening && index == 0, closed, ..at }).then(total);
                closed = at.races && sure_to_end(&link.step).is_some() || closed && may_be_empty(&link.step);
            }
            total
        }
        Pattern::Either(parts) => {
            let longest = parts.iter().map(|part| life(part, at)).max().unwrap_or(Life::NONE);
            sure_to_end(pattern).filter(|_| at.races).map_or(longest, |end| longest.min(Life::AtMost(end)))
        }
        Pattern::Both(sides) => sides.iter().map(|side| life(side, later)).max().unwrap_or(Life::NONE),
        Pattern::Repeat { body, least, most } => {
            let first = life(body, Position { closed: at.closed && *least <= 1, ..at });
            // Not worked out again as a later part, since nested repetitions would double the work at each level.
            let again = if at.opening { wait_to_begin(body).then(first) } else { first };
            let required =
                if *least > 0 || at.opening { first.then(again.times(least.saturating_sub(1))) } else { Life::NONE };
            required.then(match most.map(|most| most - least) {
                Some(0) => Life::NONE,
                _ if at.closed => Life::WhileFed,
                Some(more) => again.times(more),
                None => again.max(Life::WhileFed),
            })
        }
    }
}

/// How long a pattern can wait for its first event.
fn wait_to_begin(pattern: &Pattern) -> Life {
    match pattern {
        Pattern::Atom(id) => Life::Endless(*id),
        Pattern::Within(body, limit) => wait_to_begin(body).min(Life::AtMost(limit.nanos)),
        Pattern::Chain(_) => {
            pattern.parts().find(|step| !matches!(step, Pattern::Not(_))).map_or(Life::NONE, wait_to_begin)
        }
        _ => pattern.parts().map(wait_to_begin).max().unwrap_or(Life::NONE),
    }
}

/// The time by which timers alone complete it, whatever events come.
fn sure_to_end(pattern: &Pattern) -> Option<Nanos> {
    let mut parts = pattern.parts().map(sure_to_end);
    match pattern {
        Pattern::Wait(timer) => Some(timer.nanos),
        Pattern::Either(_) => parts.flatten().min(),
        Pattern::Chain(_) => parts.try_fold(0, |total: Nanos, step| Some(total.saturating_add(step?))),
        _ => None,
    }
}

/// One line that says what bounds the rule's state.
pub fn describe_bound(rule: &Rule) -> String {
    let mut parts = vec![match life_of_attempts(rule) {
        Life::AtMost(0) => "keeps no attempts".to_owned(),
        Life::AtMost(longest) => format!("an attempt lasts at most {}", format_span(longest)),
        Life::WhileFed if ends_at_once(rule) => "keeps no attempts".to_owned(),
        Life::WhileFed => "an attempt lasts as long as its repetition goes on".to_owned(),
        Life::Endless(_) => "an attempt can wait for ever".to_owned(),
    }];
    match rule.look_behinds.iter().map(|behind| behind.reach.ok_or(())).collect::<Result<Vec<_>, ()>>() {
        Ok(reaches) => {
            parts.extend(reaches.into_iter().max().map(|reach| format!("looks back {}", format_span(reach))))
        }
        Err(()) => parts.push("looks back for ever".to_owned()),
    }
    parts.extend(rule.suppress.map(|suppress| format!("remembers a detection for {}", format_span(suppress.nanos))));
    parts.join("; ")
}

/// `match A+` is reported, and so ended, at its first event.
fn ends_at_once(rule: &Rule) -> bool {
    let is_one_event = |pattern: &Pattern| matches!(pattern, Pattern::Atom(_));
    rule.report != Report::All && matches!(&rule.pattern, Pattern::Repeat { body, least: 1, .. } if is_one_event(body))
}

/// Warnings for the attempts and look-behinds that can wait for ever.
pub fn unbounded_state(rules: &[Rule]) -> Vec<Diagnostic> {
    let mut warnings = Diagnostics::default();
    for rule in rules {
        let span = |atom: AtomId| rule.atoms[atom as usize].span;
        if let Life::Endless(atom) = life_of_attempts(rule) {
            let message = format!("attempts of {} can wait for ever, so its state has no bound", quote(&rule.name));
            let warning = Diagnostic::warning(message, span(atom)).label("nothing limits the wait for this");
            warnings.push(warning.help("add a limit to the end of the pattern, as in `within 1h`"));
        }
        for behind in rule.look_behinds.iter().filter(|behind| behind.reach.is_none()) {
            let message = format!("{} looks back for ever, so it can forget no key", quote(&rule.name));
            warnings.push(Diagnostic::warning(message, span(behind.atom)).help("say how far back, as in `for 30d`"));
        }
    }
    warnings.finish()
}
