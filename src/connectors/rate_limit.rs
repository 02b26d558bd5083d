//! Limits how many messages an output sends in a span of time, and counts the rest.

use std::collections::VecDeque;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use tokio::time::Instant;

use crate::event::Nanos;
use crate::event::time::format_span;
use crate::syntax::parse_duration;

const MAX_COUNT: usize = 1_000_000;

/// At most `count` in any stretch of time as long as `span`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    count: usize,
    span: Nanos,
}

impl FromStr for Rate {
    type Err = &'static str;

    /// `10/1m`, or `10/m`.
    fn from_str(text: &str) -> Result<Rate, &'static str> {
        let (count, span) = text.split_once('/').unwrap_or_default();
        let span = parse_duration(span.trim()).or_else(|_| parse_duration(&format!("1{}", span.trim())));
        match (count.trim().parse(), span) {
            (Ok(count @ 1..=MAX_COUNT), Ok(span @ 1..)) => Ok(Rate { count, span }),
            _ => Err("write a count from 1 to 1000000 and a span, such as 10/1m"),
        }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.count, format_span(self.span))
    }
}

pub struct RateLimit {
    pub rate: Rate,
    /// When the latest messages were let through, oldest first.
    admitted: VecDeque<Instant>,
    /// When the first of those that are still to be reported was left out, and how many there are.
    left_out: Option<(Instant, u64)>,
}

impl RateLimit {
    pub fn new(rate: Rate) -> RateLimit {
        RateLimit { rate, admitted: VecDeque::new(), left_out: None }
    }

    fn span(&self) -> Duration {
        Duration::from_nanos(self.rate.span.unsigned_abs())
    }

    /// Says whether a message may go.
    pub fn admit(&mut self, now: Instant) -> bool {
        let span = self.span();
        while self.admitted.pop_front_if(|admitted| now.duration_since(*admitted) >= span).is_some() {}
        if self.admitted.len() < self.rate.count {
            self.admitted.push_back(now);
            return true;
        }
        self.left_out.get_or_insert((now, 0)).1 += 1;
        false
    }

    /// Those that are left out are reported together, one span after the first.
    pub fn report_due(&self) -> Option<Instant> {
        self.left_out.map(|(since, _)| since + self.span())
    }

    /// How many have been left out since this was last called, if any have.
    pub fn take_left_out(&mut self) -> Option<u64> {
        self.left_out.take().map(|(_, count)| count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_stretch_of_the_span_has_more_than_the_count() {
        let mut limit = RateLimit::new("2/10s".parse().unwrap());
        let start = Instant::now();
        let seconds = [0, 8, 9, 10, 11, 17, 18, 40];
        let admitted = seconds.into_iter().filter(|second| limit.admit(start + Duration::from_secs(*second)));
        assert_eq!(admitted.collect::<Vec<_>>(), [0, 8, 10, 18, 40]);
        assert_eq!(limit.report_due(), Some(start + Duration::from_secs(19)));
        assert_eq!((limit.take_left_out(), limit.take_left_out()), (Some(3), None));
    }

    #[test]
    fn a_rate_needs_a_count_and_a_span() {
        assert_eq!("10 / m".parse::<Rate>().unwrap().to_string(), "10/1m");
        for text in ["10", "0/1m", "10/0s", "/1m", "10/", "ten/1m"] {
            assert!(text.parse::<Rate>().is_err(), "{text}");
        }
    }
}
