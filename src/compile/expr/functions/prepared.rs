//! The functions that compile an argument: once if it is constant, and otherwise at each call.

use std::sync::Arc;

use super::times::{WorkingCalendar, holidays};
use super::{Body, Function};
use crate::compile::expr::text_patterns::{Place, TextPatterns};
use crate::compile::expr::{Expr, Regex, StepBudget};
use crate::event::time::{TimeFormat, WorkingHours};
use crate::event::{Nanos, Value};
use crate::syntax::quote;

pub enum Prepared {
    Regex(Regex),
    /// With the list that it was made of.
    Parts(TextPatterns, Value<'static>),
    TimeFormat(TimeFormat),
    Calendar(WorkingCalendar),
}

/// A constant argument that the function could never use.
pub struct BadArgument {
    pub index: usize,
    pub message: String,
    pub help: String,
}

impl Function {
    pub fn set_regex(&mut self, regex: Regex) {
        self.prepared = Some(Arc::new(Prepared::Regex(regex)));
    }

    /// Compiles the constant arguments, other than a regular expression.
    pub fn prepare(&mut self, arguments: &[Expr]) -> Result<(), BadArgument> {
        let prepared = match (&self.definition.body, arguments.get(1).and_then(Expr::constant)) {
            (Body::HasPart(place), Some(list @ Value::List(parts))) => {
                let patterns = TextPatterns::of_parts(parts.iter().filter_map(Value::text), *place);
                Some(Prepared::Parts(patterns, list.clone()))
            }
            (Body::Time, Some(format)) => Some(Prepared::TimeFormat(time_format(format)?)),
            (Body::AddWorkingTime, _) => calendar(arguments)?.map(Prepared::Calendar),
            _ => return Ok(()),
        };
        self.prepared = prepared.map(Arc::new);
        Ok(())
    }

    /// Whether the argument has been compiled, so that a call need not copy it.
    #[inline]
    pub fn is_prepared(&self, index: usize) -> bool {
        match self.prepared.as_deref() {
            Some(Prepared::Parts(..)) => index == 1,
            Some(Prepared::Calendar(_)) => index >= 2,
            _ => false,
        }
    }

    /// About how many bytes its compiled arguments take, without a regular expression.
    pub fn memory(&self) -> usize {
        match self.prepared.as_deref() {
            Some(Prepared::Parts(patterns, list)) => patterns.memory() + list.heap_size(),
            _ => 0,
        }
    }

    /// A list has a part `Anywhere` if that is one of its items.
    #[inline]
    pub(super) fn has_part(
        &self,
        place: Place,
        whole: &Value<'_>,
        part: &Value<'_>,
        budget: Option<&StepBudget>,
    ) -> bool {
        let spend = |steps| budget.is_none_or(|budget| budget.spend(steps));
        match (whole.text(), part.text(), self.prepared.as_deref()) {
            (Some(whole), Some(part), _) => place.has(&whole, &part),
            (Some(whole), None, Some(Prepared::Parts(patterns, _))) => patterns.any_fits(&whole, budget),
            (Some(whole), None, _) => part.items().is_some_and(|parts| {
                let mut parts = parts.iter().filter_map(Value::text);
                parts.any(|part| spend(whole.len() / 16) && place.has(&whole, &part))
            }),
            (None, _, prepared) if place == Place::Anywhere => {
                let wanted = if let Some(Prepared::Parts(_, list)) = prepared { list } else { part };
                let mut has_item = |item: &Value<'_>| spend(whole.heap_size() / 2) && whole.has_item(item);
                has_item(wanted) || wanted.items().is_some_and(|items| items.iter().any(&mut has_item))
            }
            (None, ..) => false,
        }
    }

    /// `None` if the budget does not cover the search.
    pub(super) fn regex_to_run(&self, arguments: &[Value<'_>], budget: Option<&StepBudget>) -> Option<&Regex> {
        let Prepared::Regex(regex) = self.prepared.as_deref()? else { return None };
        let Some(budget) = budget else { return Some(regex) };
        let text = arguments[0].text()?;
        // Finding groups is slower than finding a match, and each further match may read the rest of the text again.
        let searches = if arguments.len() == 2 { 8 } else { 1 + text.len() / 16 };
        budget.spend(regex.steps_to_search(&text).saturating_mul(searches)).then_some(regex)
    }

    pub(super) fn time(&self, arguments: &[Value<'_>]) -> Option<Nanos> {
        match (self.prepared.as_deref(), arguments) {
            (Some(Prepared::TimeFormat(format)), _) => self.times.time(&arguments[0], Some(format)),
            (_, [value, format]) => self.times.time(value, Some(&time_format(format).ok()?)),
            _ => self.times.time(&arguments[0], None),
        }
    }

    pub(super) fn add_working_time(&self, arguments: &[Value<'_>], budget: Option<&StepBudget>) -> Option<Nanos> {
        let add = |calendar: &WorkingCalendar| calendar.add(&arguments[0], &arguments[1], &self.times.zone, budget);
        if let Some(Prepared::Calendar(calendar)) = self.prepared.as_deref() {
            return add(calendar);
        }
        let hours = WorkingHours::parse(&arguments[2].text()?).ok()?;
        add(&WorkingCalendar { hours, holidays: arguments.get(3).map_or(Ok(Vec::new()), holidays).ok()? })
    }
}

fn time_format(format: &Value<'_>) -> Result<TimeFormat, BadArgument> {
    let text = format.identity();
    TimeFormat::new(&text).map_err(|error| BadArgument {
        index: 1,
        message: format!("{} is not a time format", quote(&text)),
        help: error.to_string(),
    })
}

/// `None` if the hours or the holidays are not constant.
fn calendar(arguments: &[Expr]) -> Result<Option<WorkingCalendar>, BadArgument> {
    let hours = arguments[2].constant().map(|hours| WorkingHours::parse(&hours.identity())).transpose();
    let hours = hours.map_err(|error| BadArgument {
        index: 2,
        message: format!("these are not working hours: {error}"),
        help: "write them as in \"Mon-Fri 09:00-12:00 13:00-17:00, Sat 10:00-14:00\"".into(),
    })?;
    let holidays = arguments.get(3).map_or(Some(Ok(Vec::new())), |list| list.constant().map(holidays)).transpose();
    let holidays = holidays.map_err(|item| BadArgument {
        index: 3,
        message: format!("{} is not a date", quote(&item)),
        help: "list the holidays as in [\"2025-12-25\", \"2025-12-26\"]".into(),
    })?;
    Ok(hours.zip(holidays).map(|(hours, holidays)| WorkingCalendar { hours, holidays }))
}
