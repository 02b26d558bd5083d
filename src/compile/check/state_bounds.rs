//! Works out how long a rule's attempts can last, which is what bounds its state.

use super::pattern_properties::may_be_empty;
use crate::compile::rule::{AtomId, Duration, Length, Pattern, Report, Rule, Select};
use crate::compile::table::Table;
use crate::event::Nanos;
use crate::event::time::format_span;
use crate::syntax::{Diagnostic, Diagnostics, quote};

/// From the tightest bound to the loosest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lifetime {
    AtMost(Nanos),
    /// Until a limit that events set.
    UntilLimit,
    /// For as long as repetitions keep coming.
    WhileRepeating,
    /// Waiting for this atom.
    Endless(AtomId),
}

impl Lifetime {
    const ZERO: Lifetime = Lifetime::AtMost(0);

    fn of(duration: Duration, rule: &Rule) -> Lifetime {
        rule.longest(duration).map_or(Lifetime::UntilLimit, Lifetime::AtMost)
    }

    fn followed_by(self, next: Lifetime) -> Lifetime {
        match (self, next) {
            (Lifetime::AtMost(a), Lifetime::AtMost(b)) => Lifetime::AtMost(a.saturating_add(b)),
            (Lifetime::Endless(_), _) => self,
            _ => self.max(next),
        }
    }

    fn times(self, count: u32) -> Lifetime {
        if count == 0 {
            return Lifetime::ZERO;
        }
        match self {
            Lifetime::AtMost(each) => Lifetime::AtMost(each.saturating_mul(count.into())),
            Lifetime::UntilLimit | Lifetime::WhileRepeating | Lifetime::Endless(_) => self,
        }
    }
}

#[derive(Clone, Copy)]
struct Context<'r> {
    rule: &'r Rule,
    /// The attempt begins with this part's first event, so it does not wait for that.
    opening: bool,
    /// Once this part is complete, something is sure to end the runs that are still inside it.
    ends_when_complete: bool,
    /// Taking one arm of a choice ends the others. Under `select any` it does not.
    exclusive_choices: bool,
}

fn attempt_lifetime(rule: &Rule) -> Lifetime {
    let ends_when_complete = rule.report != Report::All;
    lifetime(
        &rule.pattern,
        Context { rule, opening: true, ends_when_complete, exclusive_choices: rule.select != Select::Any },
    )
}

/// `None` if nothing limits how long an attempt lasts.
pub fn longest_attempt(rule: &Rule) -> Option<Nanos> {
    if let Lifetime::AtMost(longest) = attempt_lifetime(rule) { Some(longest) } else { None }
}

fn lifetime(pattern: &Pattern, at: Context<'_>) -> Lifetime {
    let later = Context { opening: false, ..at };
    match pattern {
        Pattern::Atom(id) if !at.opening => Lifetime::Endless(*id),
        Pattern::Atom(_) | Pattern::Not(_) => Lifetime::ZERO,
        Pattern::Wait(timer) => Lifetime::of(*timer, at.rule),
        Pattern::Within(body, limit) => lifetime(body, at).min(Lifetime::of(*limit, at.rule)),
        Pattern::Unless(body, _) => lifetime(body, at),
        Pattern::Where(body, _) => lifetime(body, Context { ends_when_complete: false, ..at }),
        Pattern::Chain(links) => {
            let mut total = Lifetime::ZERO;
            let mut ends_when_complete = at.ends_when_complete;
            for (index, link) in links.iter().enumerate().rev() {
                total = lifetime(&link.step, Context { opening: at.opening && index == 0, ends_when_complete, ..at })
                    .followed_by(total);
                ends_when_complete = (at.exclusive_choices && completes_by_timers(&link.step).is_some())
                    || (ends_when_complete && may_be_empty(&link.step));
            }
            total
        }
        Pattern::Either(parts) => {
            let longest = parts.iter().map(|part| lifetime(part, at)).max().unwrap_or(Lifetime::ZERO);
            match completes_by_timers(pattern) {
                Some(end) if at.exclusive_choices => longest.min(Lifetime::AtMost(end)),
                _ => longest,
            }
        }
        Pattern::Both(sides) => sides.iter().map(|side| lifetime(side, later)).max().unwrap_or(Lifetime::ZERO),
        Pattern::Repeat { body, least, most } => {
            let first = lifetime(body, Context { ends_when_complete: at.ends_when_complete && *least <= 1, ..at });
            // Derived from `first`, because a second recursive call would double the work at each level of nesting.
            let again = if at.opening { wait_to_begin(body, at.rule).followed_by(first) } else { first };
            let required = if *least > 0 || at.opening {
                first.followed_by(again.times(least.saturating_sub(1)))
            } else {
                Lifetime::ZERO
            };
            required.followed_by(match most.map(|most| most - least) {
                Some(0) => Lifetime::ZERO,
                _ if at.ends_when_complete => Lifetime::WhileRepeating,
                Some(more) => again.times(more),
                None => again.max(Lifetime::WhileRepeating),
            })
        }
    }
}

/// How long a pattern can wait for its first event.
fn wait_to_begin(pattern: &Pattern, rule: &Rule) -> Lifetime {
    let of_part = |part| wait_to_begin(part, rule);
    match pattern {
        Pattern::Atom(id) => Lifetime::Endless(*id),
        Pattern::Within(body, limit) => of_part(body).min(Lifetime::of(*limit, rule)),
        Pattern::Chain(_) => {
            pattern.parts().find(|step| !matches!(step, Pattern::Not(_))).map_or(Lifetime::ZERO, of_part)
        }
        _ => pattern.parts().map(of_part).max().unwrap_or(Lifetime::ZERO),
    }
}

/// The time by which timers alone complete it, whatever events come.
fn completes_by_timers(pattern: &Pattern) -> Option<Nanos> {
    let mut parts = pattern.parts().map(completes_by_timers);
    match pattern {
        Pattern::Wait(Duration { length: Length::Fixed(nanos), .. }) => Some(*nanos),
        Pattern::Either(_) => parts.flatten().min(),
        Pattern::Chain(_) => parts.try_fold(0, |total: Nanos, step| Some(total.saturating_add(step?))),
        _ => None,
    }
}

/// One line that says what bounds the rule's state.
pub fn describe_bound(rule: &Rule) -> String {
    if let Some(table) = &rule.table {
        return describe_table_bound(table, !rule.key.is_empty());
    }
    let mut parts = vec![match attempt_lifetime(rule) {
        Lifetime::AtMost(0) => "keeps no attempts".to_owned(),
        Lifetime::AtMost(longest) => format!("an attempt lasts at most {}", format_span(longest)),
        Lifetime::UntilLimit => "an attempt lasts until the limit that its events set".to_owned(),
        Lifetime::WhileRepeating if rule.reminds => "an attempt lasts until the event that it reminds of".to_owned(),
        Lifetime::WhileRepeating if ends_at_once(rule) => "keeps no attempts".to_owned(),
        Lifetime::WhileRepeating => "an attempt lasts as long as its repetition goes on".to_owned(),
        Lifetime::Endless(_) => "an attempt can wait for ever".to_owned(),
    }];
    if rule.look_behinds.iter().any(|behind| behind.reach.is_none()) {
        parts.push("looks back for ever".to_owned());
    } else if let Some(reach) = rule.look_behinds.iter().filter_map(|behind| behind.reach).max() {
        parts.push(format!("looks back {}", format_span(reach)));
    }
    if let Some(suppress) = rule.suppress {
        parts.push(match suppress.nanos {
            Some(nanos) => format!("remembers a detection for {}", format_span(nanos)),
            None => "remembers a detection until its key is re-armed".to_owned(),
        });
    }
    parts.join("; ")
}

fn describe_table_bound(table: &Table, has_key: bool) -> String {
    let plan = match table {
        Table::File(file) => return format!("a table with the rows of {}", quote(&file.path)),
        Table::Events(plan) => plan,
    };
    let lasting = match plan.within {
        _ if !has_key => "a table with one row".into(),
        Some(within) => format!("a table whose rows last {} after their last event", format_span(within)),
        None if plan.removing.count > 0 => "a table whose rows last until their `unless`".into(),
        None => "a table whose rows last for ever".into(),
    };
    let holding = match (plan.keep, plan.within) {
        (Some(keep), _) => format!("at most {keep} of its events"),
        (None, Some(within)) => format!("its events of {}", format_span(within)),
        (None, None) if plan.has_growing_total() => "totals that grow with its values".into(),
        (None, None) => "totals, and no events".into(),
    };
    format!("{lasting}; a row holds {holding}")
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
        let span = |atom: AtomId| rule.atoms[atom].span;
        if let Lifetime::Endless(atom) = attempt_lifetime(rule) {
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
